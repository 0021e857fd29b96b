"""One case, live."""

import threading

import ipywidgets as widgets

from workbench.gl import discovery
from workbench.lab.case import Case
from workbench.lab.evaluation import evaluate
from workbench.lab.result import Result
from workbench.views import display, plot
from workbench.views.calls import reproducing_call
from workbench.views.explorer import details
from workbench.views.explorer.case_form import CaseForm
from workbench.views.explorer.parts import code_block, column, styled
from workbench.views.explorer.pictures import Picture
from workbench.views.explorer.shelf import Shelf
from workbench.views.explorer.worker import WORKER, Steps

_PLOTS = {
    "error against input": plot.error_vs_input,
    "shader against reference": plot.output_vs_reference,
    "ULP histogram": plot.ulp_histogram,
    "error over the tensor": plot.error_map,
}
_SIZE = (5.6, 3.9)
_MARGINS = {"left": 0.135, "right": 0.97, "bottom": 0.225, "top": 0.83}
_PANELS = ("Worst elements", "Timing", "GLSL", "Python")


class CaseView:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self.result: Result | None = None
        self._asked: Case | None = None
        self._lock = threading.Lock()
        self.form = CaseForm(shelf, self._update)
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
        self._ask(None)
        with self.form.message.catching():
            self._ask(case := self.form.case())
            WORKER.submit(self, self._steps(case), self._fail)

    def _replot(self) -> None:
        if self._asked:
            WORKER.submit(self, self._steps(self._asked), self._fail)

    def _ask(self, case: Case | None) -> None:
        """What is on show stays, dimmed, until the answer to `case` replaces it."""
        with self._lock:
            self._asked, self.result = case, None
            self.outcome.add_class("wbx-stale")

    def _fail(self, error: Exception) -> None:
        self.form.message.report(error)

    def _steps(self, case: Case) -> Steps:
        """The verdict comes first. A newer change drops whatever has not begun."""
        result = self.result or evaluate(case, discovery.device(self._shelf.device))
        yield
        call = reproducing_call(result, name_device=self._shelf.device is not None)
        panels = (
            details.worst_elements(result),
            details.timing(result),
            details.glsl(result.sources),
            code_block(call),
        )
        with self._lock:
            if self._asked is not case:
                return
            self.result = result
            self.card.value = display.html(result)
            for panel, html in zip(self.panels.values(), panels, strict=True):
                panel.value = html
            self.outcome.remove_class("wbx-stale")
            for picture in self.pictures:
                styled(picture.widget, "stale")
        for picture in self.pictures:
            yield
            has_colour_bar = _PLOTS[picture.menu.value] is plot.error_map
            picture.draw(result, _SIZE, _MARGINS | {"right": 0.85} if has_colour_bar else _MARGINS)
            picture.widget.remove_class("wbx-stale")
