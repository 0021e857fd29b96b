"""A parameter sweep: run in the background, browsed while it runs, and exported."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from workbench.core.errors import ArgumentError, WorkbenchError
from workbench.core.record import COLUMNS, Record
from workbench.drivers import discovery
from workbench.drivers.commands import Stopped
from workbench.store.folders import new_run_folder
from workbench.studies.sweeps.grid import Grid
from workbench.studies.sweeps.sweeping import records
from workbench.views import plot, summary
from workbench.views.explorer.axes import Axes
from workbench.views.explorer.exports import Exports
from workbench.views.explorer.parts import Message, button, code_block, column, row, show, styled, watched
from workbench.views.explorer.pictures import Picture
from workbench.views.explorer.rows import RowBrowser, StageRecord
from workbench.views.explorer.shelf import Shelf
from workbench.views.explorer.starting import axes_behind
from workbench.views.explorer.sweep_form import SweepForm
from workbench.views.explorer.sweep_run import SweepRun
from workbench.views.explorer.worker import WORKER, Steps, StoppableDevices
from workbench.views.plot.heatmap import Heatmap
from workbench.views.tables import rows_of, tidy
from workbench.views.wording import counted

_PLOTS = {
    "accuracy heat map": plot.accuracy_heatmap,
    "error against row length": plot.error_vs_length,
    "time against size": plot.time_vs_size,
    "bandwidth against size": plot.bandwidth_vs_size,
    "speed against accuracy": plot.speed_vs_accuracy,
}
_SIZE = (8.0, 4.4)

_running: set["SweepView"] = set()


def running_sweeps() -> list[Any]:
    """A line for each sweep that is under way. Its own explorer is gone if its cell was run again."""
    return [
        styled(row(widgets.Label("An earlier sweep:"), view.status, view.cancel), "earlier") for view in _running.copy()
    ]


class _Paced:
    """Runs `action` no more often than `interval_s` allows, and never for more than a tenth of the time."""

    def __init__(self, action: Callable[[], None], interval_s: float) -> None:
        self._action, self._interval_s, self._due = action, interval_s, 0.0

    def __call__(self) -> None:
        if (start := time.monotonic()) >= self._due:
            self._action()
            self._due = (end := time.monotonic()) + max(self._interval_s, 9 * (end - start))


class SweepView:
    def __init__(self, shelf: Shelf, store: Path | None, open_row: Callable[[Record], None]) -> None:
        self._shelf, self._store = shelf, store
        self.run = SweepRun(0)
        self._axes: Axes | None = None  # as the controls stand, unless an entry is bad
        self._lock = threading.RLock()  # the worker and the user's clicks both update the status
        self.form = SweepForm(shelf, self._count)
        # A bad entry does not disable Run: the click that leaves the corrected box would be lost.
        self.start = button("Run", self._start, button_style="primary", icon="play")
        self.cancel = button("Cancel", self._cancel, "Stop, and keep the rows so far", icon="stop")
        self.show_call = watched(widgets.ToggleButton(description="Show Python", icon="code"), self._count)
        self.count = styled(widgets.Label(), "count")
        self.call = widgets.HTML()
        self.progress = styled(widgets.IntProgress(), "progress")
        self.status = styled(widgets.Label(), "status")
        self.advice = styled(widgets.Label(), "advice")
        self.headline = styled(widgets.HTML(), "headline")
        self.message = Message()
        self.exports = Exports(lambda: self.run, self.message)
        self.rows = RowBrowser(open_row)
        self.picture = Picture(_PLOTS, next(iter(_PLOTS)), self._replot)
        self.outcome = styled(
            column(
                styled(widgets.HBox([self.progress, self.status, self.advice]), "tracker"),
                styled(row(self.headline, *self.exports.buttons.values()), "summary"),
                self.exports.saved,
                self.message.widget,
                self.rows.widget,
                self.picture.widget,
            ),
            "outcome",
        )
        actions = styled(row(self.start, self.cancel, self.show_call, self.count), "actions")
        self.widget = column(self.form.widget, actions, self.form.message.widget, self.call, self.outcome)
        self._track()

    def browse(self, measured: pd.DataFrame, devices: list[str] | None) -> None:
        """Show a table that was made elsewhere, and set the controls to its sweep, on `devices` or else its own."""
        table = tidy(measured)
        rows = [
            StageRecord(**row, stage=stage) if stage else Record(**row)
            for row, stage in zip(rows_of(table[list(COLUMNS)]), table["stage"], strict=True)
        ]
        self._begin(SweepRun(len(rows), rows=rows, browsed=measured))
        self._conclude()
        if rows:
            own = list(filter(None, map(self._shelf.device_named, table["device"].unique())))
            with self.message.catching():
                self._load_controls(table, devices or own or self.form.devices.value)

    def _load_controls(self, table: pd.DataFrame, devices: list[str]) -> None:
        try:
            self.form.load(axes_behind(table, self._shelf, devices))
        except ArgumentError as error:
            self.form.ops.value = ()
            raise WorkbenchError(f"The controls cannot repeat this table: {str(error).rstrip('.')}.") from None
        if absent := [name for name in table["device"].unique() if not self._shelf.device_named(name)]:
            raise WorkbenchError(
                f"This table ran on {'; '.join(absent)}, which is not among the devices. Pass it as device=."
            )
        if self._axes and (count := len(self._axes.grid(self._shelf))) != table["case_id"].nunique():
            raise WorkbenchError(
                f"This table is not one whole sweep: it has {counted(table['case_id'].nunique(), 'different case')}, "
                f"and the controls, which combine its values, give {count:,}."
            )

    def _count(self) -> None:
        self._axes, self.count.value, self.call.value = None, "", ""
        with self.form.message.catching():
            axes = self.form.axes()
            self.count.value = counted(len(axes.grid(self._shelf)) * len(axes.devices), "case")
            self._axes = axes
            if self.show_call.value:
                self.call.value = code_block(axes.call(self._shelf))
        show(self.call, self.call.value)
        self._track()

    def _begin(self, run: SweepRun) -> None:
        self.run = run
        self.progress.value, self.progress.max = 0, max(run.total, 1)
        self.headline.value = "Rows appear below as they finish."
        show(self.exports.saved, False)
        self.message.clear()
        self.picture.clear()
        self.rows.browse(run.rows)
        self._track()

    def _start(self) -> None:
        with self._lock, self.form.message.catching():
            if self.run.running:
                return
            axes, last = self.form.axes(), self.run
            grid = axes.grid(self._shelf)
            run = SweepRun(len(grid) * len(axes.devices), axes=axes, grid=grid, running=True)
            if last.axes == axes and (last.left or self._store):
                run.store, run.store_is_shared = last.store, last.store_is_shared
            else:
                run.store = self._store or new_run_folder("explore")
                run.store_is_shared = any(run.store.glob("*.parquet"))
            self._begin(run)
            _running.add(self)
            devices = StoppableDevices()
            WORKER.submit(self, self._steps(run, axes, grid, devices), partial(self._end, devices), devices)

    def _cancel(self) -> None:
        with self._lock:
            self.run.cancelled |= self.run.running
            self._track()
        WORKER.cancel(self)

    def _steps(self, run: SweepRun, axes: Axes, grid: Grid, devices: StoppableDevices) -> Steps:
        track, draw = _Paced(self._track, 0.2), _Paced(self._draw, 2)
        run.devices = discovery.several(map(self._shelf.open_device, axes.devices))
        with closing(records(grid, store=run.store, device=list(map(devices.open, run.devices)))) as rows:
            for record in rows:
                run.rows.append(record)
                track()
                if len(run.rows) > 1 and not run.cancelled:
                    draw()
                yield
        self._end(devices)

    def _end(self, devices: StoppableDevices, error: BaseException | None = None) -> None:
        devices.stop()
        _running.discard(self)
        with self._lock:
            self.run.running, self.run.cancelled = False, isinstance(error, Stopped)
            self._conclude()
        if error and not isinstance(error, Stopped):
            self.message.report(error)

    def _track(self) -> None:
        with self._lock:
            run = self.run
            self.status.value, self.progress.value = run.status, len(run.rows)
            self.advice.value = run.advice(self._axes)
            self.rows.extend()
            self.start.disabled, self.cancel.disabled = run.running, run.cancelled or not run.running
            for export in self.exports.buttons.values():
                export.disabled = not run.rows
            show(self.outcome, run.total or run.browsed is not None)

    def _conclude(self) -> None:
        rows = tidy(self.run.finished_rows)
        more = " ".join(summary.scope(rows, unlisted=self.run.left) + summary.explanations(rows))
        self.headline.value = f"<b>{escape(summary.headline(rows, unlisted=self.run.left))}</b> {escape(more)}"
        self.rows.rearrange()
        self._track()
        self._replot()

    def _draw(self) -> None:
        if self.run.rows:
            rows, is_heat_map = self.run.finished_rows, _PLOTS[self.picture.menu.value] is plot.accuracy_heatmap
            self.picture.draw([rows], Heatmap.of(tidy(rows)).size if is_heat_map else _SIZE)

    def _replot(self) -> None:
        WORKER.run(self.picture, self._draw, self.message.report)
