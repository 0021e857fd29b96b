"""Joins the two views, and reads the arguments that they start from."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from workbench.core.errors import ArgumentError, unknown
from workbench.core.record import COLUMNS, Record
from workbench.core.spec import format_shapes
from workbench.gl import discovery
from workbench.lab.case import Case
from workbench.lab.checking import ARRAY_NAME
from workbench.lab.grid import Grid
from workbench.lab.result import Result
from workbench.views.explorer.case_form import starting_shapes
from workbench.views.explorer.case_view import CaseView
from workbench.views.explorer.parts import styled
from workbench.views.explorer.shelf import Shelf
from workbench.views.explorer.sweep_form import Axes
from workbench.views.explorer.sweep_view import SweepView
from workbench.views.explorer.worker import WORKER
from workbench.views.tables import rows_of, tidy

VIEWS = {"case": "One case", "sweep": "Sweep"}
_FIRST_OPERATORS = ("softmax", "l2_normalize", "gelu")


class Explorer(widgets.VBox):  # type: ignore[misc]
    """Both views. `result` is the live case's result, and `table` holds the sweep's rows so far."""

    def __init__(self, shelf: Shelf, store: Path | None) -> None:
        self._shelf = shelf
        self.case_view = CaseView(shelf)
        self.sweep_view = SweepView(shelf, store, self._open_row)
        self.tabs = styled(
            widgets.Tab([self.case_view.widget, self.sweep_view.widget], titles=[*VIEWS.values()]), "views"
        )
        self.tabs.observe(lambda _: self._share_shelf(), "selected_index")
        sheet = files("workbench.views.explorer").joinpath("explorer.css").read_text("utf-8")
        super().__init__([widgets.HTML(f"<style>{sheet}</style>", layout={"display": "none"}), self.tabs])
        # The last two keep MathJax away from the dollar signs in a user's text.
        for name in ("wbx", "tex2jax_ignore", "mathjax_ignore"):
            self.add_class(name)

    @property
    def result(self) -> Result | None:
        """None while a change is being computed, and after a bad entry."""
        return self.case_view.result

    @property
    def table(self) -> pd.DataFrame:
        return self.sweep_view.table

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the case is drawn and any sweep or export has ended. False if `timeout` seconds pass first."""
        sweep = self.sweep_view
        return WORKER.wait(self.case_view, sweep, sweep.picture, *sweep.exports.values(), timeout=timeout)

    def _share_shelf(self) -> None:
        """An array that was loaded in one view is offered in the other."""
        self.case_view.form.offer_inputs(self.case_view.form.input.value)
        self.sweep_view.form.offer_shelf()

    def _open_row(self, record: Record) -> None:
        with self.sweep_view.message.catching():
            self.case_view.form.load(self._shelf.case_of(record))
            self.tabs.selected_index = 0

    def __repr__(self) -> str:
        return f"Explorer (its controls need JupyterLab)\n{self.result!r}" if self.result is not None else "Explorer"


def _axes_of(grid: Grid, shelf: Shelf, shapes_given: bool) -> Axes:
    shaders, dtypes, modes = (list(dict.fromkeys(axis)) for axis in zip(*grid.kernels, strict=True))
    arrays = shelf.add_arrays({name: (given, "") for name, given in grid.inputs.items() if given})
    return Axes(
        ops=list(grid.shapes),
        shapes=[format_shapes(*shapes) for shapes in next(iter(grid.shapes.values()))] if shapes_given else [],
        dtypes=dtypes,
        inputs=arrays or list(grid.inputs),
        math=modes,
        shaders=[shelf.add_shader(shader) for shader in shaders],
        seeds=grid.seeds,
    )


def explore(
    op: Any = None,
    *arrays: Any,
    shape: Any = None,
    dtype: Any = None,
    math: Any = None,
    input: Any = None,
    seed: Any = 0,
    shader: Any = None,
    view: str | None = None,
    store: str | Path | None = None,
    device: discovery.DeviceChoice = None,
) -> Explorer:
    """Explore one case live, and sweep over many. Show the returned widget in a notebook cell.

    The arguments are those of `wb.check`, and each may be a list: the live view starts from the first value and
    the sweep from them all. `input` may be a dict of arrays by name. In place of `op`, give a result to open its
    case, or a results table to browse it. `view` is "case" or "sweep". Each sweep is kept in a new folder under
    results/, or else in `store`.
    """
    if view not in (None, *VIEWS):
        raise unknown("view", view, VIEWS)
    discovery.device(device)
    rows, opened = None, None
    if isinstance(op, pd.DataFrame):
        rows, op = [Record(**row) for row in rows_of(tidy(op)[list(COLUMNS)])], None
    elif isinstance(op, Result):
        opened = op.case
        op, dtype, math, seed = opened.op, opened.dtype, opened.math, opened.seed
        shader = None if opened.shader is op.shader else opened.shader
        input, arrays, shape = opened.input, *((opened.given.arrays, None) if opened.given else ((), [opened.shapes]))
    if arrays:
        if not isinstance(input, str | None):
            raise ArgumentError("With arrays, input= is their name. For several, give only input={'name': x, ...}.")
        input = {input or ARRAY_NAME: arrays}
    if isinstance(shape, tuple) or (isinstance(shape, list) and all(isinstance(n, int) for n in shape)):
        shape = [shape]
    grid = Grid.of(
        _FIRST_OPERATORS if op is None else op,
        shape,
        dtype,
        ("normal", "wide") if input is None else input,
        math,
        shader,
        seed,
    )
    shelf = Shelf(device)
    axes = _axes_of(grid, shelf, shape is not None)
    case = opened or _first_case(grid, axes, dtype is None)
    if math is None and shader is None and not case.shader:
        axes = replace(axes, math=["careful", "half"])

    explorer = Explorer(shelf, None if store is None else Path(store).expanduser())
    explorer.sweep_view.form.load(axes)
    explorer.case_view.form.load(case)
    if rows is not None:
        explorer.sweep_view.browse(rows)
    explorer.tabs.selected_index = list(VIEWS).index(view or ("case" if rows is None else "sweep"))
    # So that a notebook run from top to bottom, or exported, has the first answer in it.
    explorer.wait(timeout=10)
    return explorer


def _first_case(grid: Grid, axes: Axes, any_dtype: bool) -> Case:
    case = next(iter(grid))
    if case.given is None:
        return case if axes.shapes else replace(case, shapes=starting_shapes(case.op))
    own = case.given.arrays[0].dtype.name
    return replace(case, dtype=own) if any_dtype and own in axes.dtypes else case
