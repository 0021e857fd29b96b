"""One case, live."""

import threading
from collections.abc import Callable

import ipywidgets as widgets

from workbench.gl import discovery
from workbench.lab.case import Case
from workbench.lab.evaluation import evaluate
from workbench.lab.result import Result
from workbench.views import display, plot
from workbench.views.calls import reproducing_call
from workbench.views.explorer import details
from workbench.views.explorer.case_form import CaseForm
from workbench.views.explorer.parts import button, code_block, column, flag, row, styled
from workbench.views.explorer.pictures import Picture
from workbench.views.explorer.shelf import Shelf
from workbench.views.explorer.worker import WORKER, Steps

_PLOTS = {
    "error against input": plot.error_vs_input,
    "shader against reference": plot.output_vs_reference,
    "ULP histogram": plot.ulp_histogram,
    "error over the tensor": plot.error_map,
}
_SIZE = (5.0, 3.5)
_MARGINS = {"left": 0.15, "right": 0.97, "bottom": 0.25, "top": 0.83}
_PANELS = ("Worst elements", "Timing", "GLSL", "Python")


class CaseView:
    def __init__(self, shelf: Shelf, sweep_around: Callable[[Case], None]) -> None:
        self._shelf, self._sweep_around = shelf, sweep_around
        self.result: Result | None = None
        self._asked: Case | None = None
        self._lock = threading.Lock()
        self.again = button("Run again", self._update, "Time it anew, and reread a shader's file", icon="redo")
        self.to_sweep = button("To sweep", self._hand_over, "Start a sweep from this case", icon="th")
        self.form = CaseForm(shelf, self._update, styled(row(self.again, self.to_sweep), "aside"))
        self.card = styled(widgets.HTML(), "card")
        self.pictures = [Picture(_PLOTS, name, self._replot) for name in list(_PLOTS)[:2]]
        self.panels = {name: widgets.HTML() for name in _PANELS}
        self.outcome = styled(
            column(
                self.card,
                styled(widgets.HBox([picture.widget for picture in self.pictures]), "pictures"),
                styled(widgets.Tab(list(self.panels.values()), titles=_PANELS), "panels"),
            ),
            "outcome",
        )
        self.widget = column(self.form.widget, self.outcome)

    def _update(self) -> None:
        case = None
        with self.form.message.catching():
            case = self.form.case()
        self._ask(case)
        self._replot()

    def _replot(self) -> None:
        if case := self._asked:
            WORKER.submit(self, self._steps(case), self._fail)

    def _ask(self, case: Case | None) -> None:
        """What is on show stays, dimmed, until the answer to `case` replaces it."""
        with self._lock:
            self._asked, self.result = case, None
            self.to_sweep.disabled = case is None
            flag(self.outcome, stale=True, busy=case is not None)

    def _fail(self, error: BaseException) -> None:
        self.form.message.report(error)
        flag(self.outcome, busy=False)

    def _hand_over(self) -> None:
        if self._asked:
            self._sweep_around(self._asked)

    def _steps(self, case: Case) -> Steps:
        """The verdict comes first. A newer change drops whatever has not begun."""
        if (result := self.result) is None:
            result = evaluate(case, discovery.device(self._shelf.device))
            yield
            self._publish(case, result)
        for picture in self.pictures:
            yield
            has_colour_bar = _PLOTS[picture.menu.value] is plot.error_map
            picture.draw(result, _SIZE, _MARGINS | {"right": 0.83} if has_colour_bar else _MARGINS)
            flag(picture.widget, stale=False)

    def _publish(self, case: Case, result: Result) -> None:
        call = code_block(reproducing_call(result, name_device=self._shelf.device is not None))
        panels = (details.worst_elements(result), details.timing(result), details.glsl(result.sources), call)
        with self._lock:
            if self._asked is case:
                self.result = result
                self.card.value = display.html(result)
                for panel, html in zip(self.panels.values(), panels, strict=True):
                    panel.value = html
                flag(self.outcome, stale=False, busy=False)
                for picture in self.pictures:
                    flag(picture.widget, stale=True)
