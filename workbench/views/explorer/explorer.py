"""Joins the two views."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import ipywidgets as widgets
import numpy as np
import pandas as pd

from workbench.core.errors import ArgumentError, suggests_keywords, unknown
from workbench.core.record import Record
from workbench.core.spec import ShapesLike
from workbench.drivers import discovery
from workbench.glsl.shader import Shader
from workbench.lab.case import Case
from workbench.lab.result import Result
from workbench.ops.base import Operator
from workbench.views.explorer.case_view import CaseView
from workbench.views.explorer.parts import show, styled
from workbench.views.explorer.shelf import Shelf
from workbench.views.explorer.starting import axes_around, from_arguments
from workbench.views.explorer.sweep_view import SweepView, running_sweeps
from workbench.views.explorer.worker import WORKER, stop_on_interrupt

VIEWS = {"case": "One case", "sweep": "Sweep"}
_FIRST_ANSWER_S = 5


class Explorer(widgets.VBox):  # type: ignore[misc]
    """Both views. `result` is the live case's result, and `table` holds the sweep's rows."""

    def __init__(self, shelf: Shelf, store: Path | None) -> None:
        self._shelf = shelf
        self.case_view = CaseView(shelf, self._sweep_around)
        self.sweep_view = SweepView(shelf, store, self._open_row)
        self.tabs = widgets.Tab([self.case_view.widget, self.sweep_view.widget], titles=list(VIEWS.values()))
        self.tabs.observe(lambda _: self._view_switched(), "selected_index")
        sheet = files("workbench.views.explorer").joinpath("explorer.css").read_text("utf-8")
        style = widgets.HTML(f"<style>{sheet}</style>", layout={"display": "none"})
        super().__init__([style, *running_sweeps(), styled(widgets.VBox([self.case_view.buttons, self.tabs]), "views")])
        # The last two keep MathJax away from the dollar signs in a user's text.
        for name in ("wbx", "tex2jax_ignore", "mathjax_ignore"):
            self.add_class(name)

    @property
    def result(self) -> Result | None:
        """None while a change is being computed, and after a bad entry."""
        return self.case_view.result

    @property
    def table(self) -> pd.DataFrame:
        """A case that the sweep has not reached is an `error` row, so that an unfinished sweep cannot pass."""
        return self.sweep_view.run.table

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the case is drawn and any sweep or export has ended. False if `timeout` seconds pass first."""
        sweep = self.sweep_view
        owners = [self.case_view, self.case_view.tabs, sweep, sweep.picture, *sweep.exports.buttons.values()]
        try:
            return WORKER.wait(*owners, timeout=timeout)
        except KeyboardInterrupt:
            WORKER.cancel(self.case_view)
            WORKER.cancel(sweep)
            raise

    def _view_switched(self) -> None:
        show(self.case_view.buttons, self.tabs.selected_index == 0)
        # An array or a phone that was found in one view is offered in the other.
        self.case_view.form.offer_shelf()
        self.sweep_view.form.offer_shelf()

    def _open_row(self, record: Record) -> None:
        with self.sweep_view.message.catching():
            self.case_view.form.load(self._shelf.case_of(record), self._shelf.device_named(record.device))
            self.tabs.selected_index = 0

    def _sweep_around(self, case: Case) -> None:
        self.sweep_view.form.load(axes_around(case, self._shelf, [self.case_view.form.device.value]))
        self.tabs.selected_index = 1

    def __repr__(self) -> str:
        return f"Explorer (its controls need JupyterLab)\n{self.result!r}" if self.result is not None else "Explorer"


@suggests_keywords
def explore(
    op: Operator | str | Sequence[Operator | str] | Result | pd.DataFrame | None = None,
    *arrays: np.ndarray,
    shape: ShapesLike | Sequence[ShapesLike] | None = None,
    dtype: str | Sequence[str] | None = None,
    math: str | Sequence[str] | None = None,
    input: str | Sequence[str] | Mapping[str, np.ndarray] | None = None,
    seed: int | Sequence[int] = 0,
    shader: Shader | Sequence[Shader | None] | None = None,
    view: str | None = None,
    store: str | Path | None = None,
    device: discovery.DeviceChoice | Sequence[discovery.DeviceChoice] = None,
) -> Explorer:
    """Explore one case live, and sweep over many. Show the returned widget in a notebook cell.

    The arguments are those of `wb.check`, and each may be a list: the live view starts from the first value and
    the sweep from them all. `input` may be a dict of arrays by name. In place of `op`, give a result to open its
    case, or a results table to browse it. `view` is "case" or "sweep". Each sweep is kept in a new folder under
    results/, or else in `store`.

    For example, `wb.explore("softmax", shape=(8, 1000), dtype="float16", math=["careful", "half"])`.
    """
    if view not in (None, *VIEWS):
        raise unknown("view", view, VIEWS)
    shelf = Shelf()
    if isinstance(op, Result) and device is None:
        device = op.remote or next((each for each in discovery.devices() if each.name == op.device), None)
    # A missing driver or phone is the cell's error, not a message in the widget.
    devices = [shelf.add_device(each) for each in discovery.several(device)]
    table, op = (op, None) if isinstance(op, pd.DataFrame) else (None, op)
    if isinstance(op, Result):
        case, axes = op.case, axes_around(op.case, shelf, devices)
    else:
        case, axes = from_arguments(
            shelf, op, arrays, shape=shape, dtype=dtype, math=math, input=input, seed=seed, shader=shader
        )
    shelf.add_usual()

    stop_on_interrupt()
    explorer = Explorer(shelf, None if store is None else Path(store).expanduser())
    explorer.sweep_view.form.load(axes)
    if table is not None:
        explorer.sweep_view.browse(table, None if device is None else devices)
        # The live view opens on the worst row, unless that needs an array or a shader which is not here.
        with suppress(ArgumentError, IndexError):
            case = shelf.case_of(explorer.sweep_view.rows.visible[0])
    if isinstance(op, Result) and op.shader == "external":
        explorer.case_view.start_pinned(op)  # it cannot be run again, so it stands beside the built-in kernel
    explorer.case_view.form.load(case, devices[0])
    explorer.tabs.selected_index = list(VIEWS).index(view or ("case" if table is None else "sweep"))
    # So that a notebook that is run from top to bottom, or exported, has the first answer in it.
    explorer.wait(timeout=_FIRST_ANSWER_S)
    return explorer
