"""One case, live, alone or beside a pinned one."""

import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ipywidgets as widgets

from workbench.core.errors import WorkbenchError
from workbench.core.limits import require_memory
from workbench.drivers.commands import Stopped
from workbench.lab.case import Case
from workbench.lab.evaluation import evaluate
from workbench.lab.result import Result
from workbench.views import plot
from workbench.views.calls import reproducing_call
from workbench.views.cards import card
from workbench.views.explorer import details
from workbench.views.explorer.axes import with_imports
from workbench.views.explorer.case_form import CaseForm
from workbench.views.explorer.echoes import Echoes
from workbench.views.explorer.parts import button, code_block, column, flag, note, row, show, styled, watched
from workbench.views.explorer.pictures import Picture
from workbench.views.explorer.shelf import Shelf
from workbench.views.explorer.worker import WORKER, Steps, StoppableDevices

PLOTS = {
    "error against input": plot.error_vs_input,
    "shader against reference": plot.output_vs_reference,
    "ULP histogram": plot.ulp_histogram,
    "error over the tensor": plot.error_map,
}
SIZE = (5.4, 3.7)
_PLOT_BYTES = 128  # for each element, at the peak
_PANELS = ("Worst elements", "Timing", "GLSL", "Python")
_DEVICES = StoppableDevices()  # every explorer shares them, since only one case runs at a time


class _Request(NamedTuple):
    """The device and the shader are named as on the shelf."""

    case: Case
    device: str
    shader: str


class CaseView:
    def __init__(self, shelf: Shelf, sweep_around: Callable[[Case], None]) -> None:
        self._shelf, self._sweep_around = shelf, sweep_around
        self.result: Result | None = None
        self.pinned: Result | None = None
        self._asked: _Request | None = None
        self._lock = threading.Lock()
        self.stop = button("Stop", partial(WORKER.cancel, self), "Stop this case", icon="stop")
        self.again = button("Run again", self._update, "Time the same case anew", icon="redo")
        pin = widgets.ToggleButton(description="Pin", tooltip="Keep this case beside the next ones", icon="thumbtack")
        self.pin = watched(pin, self._pin_toggled)
        self.to_sweep = button("To sweep", self._hand_over, "Start a sweep from this case", icon="th")
        # The explorer places these beside its tabs.
        self.buttons = styled(row(self.stop, self.again, self.pin, self.to_sweep), "aside")
        self.form = CaseForm(shelf, self._update)
        self._echoes = Echoes()
        self.card, self.pinned_card = (styled(widgets.HTML(), "card") for _ in range(2))
        self.comparison = styled(widgets.HTML(), "comparison")
        self.pictures = [Picture(PLOTS, name, self._redraw) for name in list(PLOTS)[:2]]
        self.panels = {name: widgets.HTML() for name in _PANELS}
        self._worst, self._glsl = self.panels["Worst elements"], self.panels["GLSL"]
        self._plots = styled(widgets.HBox([picture.widget for picture in self.pictures]), "pictures")
        cards = styled(widgets.HBox([self.pinned_card, self.card]), "cards")
        self.tabs = widgets.Tab(list(self.panels.values()), titles=_PANELS)
        self.tabs.observe(lambda _: WORKER.run(self.tabs, self._list_glsl, self.form.message.report), "selected_index")
        self.outcome = styled(column(cards, self.comparison, self._plots, self.tabs), "outcome")
        self.widget = styled(column(self.form.widget, self.outcome, self._echoes.widget), "case")

    def _update(self) -> None:
        """What is on show stays, dimmed, until the answer to the new settings replaces it."""
        request = None
        with self.form.message.catching():
            request = _Request(self.form.case(), self.form.device.value, self.form.shader.value)
        with self._lock:
            self._asked, self.result = request, None
            flag(self.outcome, stale=True)
            self._set_busy(request is not None)
        self._echoes.follow(self.form.widget)
        if request:
            self._submit(request)
        else:
            WORKER.cancel(self)

    def _redraw(self) -> None:
        if self._asked and self.result is not None:
            self.form.message.clear()
            self._submit(self._asked)

    def _submit(self, request: _Request) -> None:
        WORKER.submit(self, self._steps(request), partial(self._fail, request), _DEVICES)

    def _set_busy(self, busy: bool) -> None:
        flag(self.outcome, busy=busy)
        self.stop.disabled = not busy

    def _fail(self, request: _Request, error: BaseException) -> None:
        with self._lock:
            if self._asked is request:
                stopped = WorkbenchError("Stopped. Change a control, or choose Run again.")
                self.form.message.report(stopped if isinstance(error, Stopped) else error)
                self._set_busy(False)

    def _hand_over(self) -> None:
        if self._asked:
            self._sweep_around(self._asked.case)

    def start_pinned(self, result: Result) -> None:
        self.pin.value = True
        self.pinned = result

    def _pin_toggled(self) -> None:
        """Pins the result on show, or else the one that is being computed."""
        with self._lock:
            self.pinned = self.result if self.pin.value else None
        self._redraw()

    def _steps(self, request: _Request) -> Steps:
        """The verdict comes first, since every element's bounds cost far more. A newer change drops the rest."""
        if (result := self.result) is None:
            result = evaluate(request.case, _DEVICES.open(self._shelf.open_device(request.device)))
            yield
        shown = self._publish(request, result)
        yield
        require_memory(_PLOT_BYTES * sum(y.size for each in shown for y in each.outputs[:1]), f"Plotting {result.dims}")
        self._worst.value = details.worst_elements(result)
        flag(self._worst, stale=False)
        self.comparison.value = details.comparison(shown[0], result) if self.pin.value else ""
        flag(self.comparison, stale=False)
        if any(each.outputs for each in shown):
            for picture in self.pictures:
                yield
                picture.draw(shown, SIZE)
                flag(picture.widget, stale=False)
        yield
        self._list_glsl()
        with self._lock:
            if self._asked is request:
                self._set_busy(False)

    def _list_glsl(self) -> None:
        """Only while its panel is open, since tidying a generated kernel takes as long as a plot."""
        if (result := self.result) is not None and _PANELS[self.tabs.selected_index] == "GLSL":
            self._glsl.value = details.glsl(result)
            flag(self._glsl, stale=False)

    def _call(self, request: _Request, result: Result) -> str:
        shelf = self._shelf
        row = result.as_row() | {"device": shelf.device_source(request.device)}
        arrays = shelf.array_source(request.case.input) if request.case.given else ""
        call = reproducing_call(row, name_device=True, arrays=arrays, own_shader=shelf.shader_source(request.shader))
        return with_imports(call)

    def _publish(self, request: _Request, result: Result) -> list[Result]:
        """Shows all but the plots, and returns the results that those are of."""
        call = self._call(request, result)
        with self._lock:
            if self._asked is not request:
                raise Stopped
            self.result = result
            if self.pin.value and self.pinned is None:
                self.pinned = result
            shown = [result] if self.pinned is None or self.pinned is result else [self.pinned, result]
            paired = len(shown) > 1
            self.pinned_card.value = note("Pinned") + card(shown[0]) if paired else ""
            self.card.value = (note("Live") if paired else "") + card(result)
            self.panels["Timing"].value = details.timing(result)
            self.panels["Python"].value = code_block(call)
            show(self.pinned_card, paired)
            show(self.comparison, self.pin.value)
            show(self._plots, any(each.outputs for each in shown))
            flag(self.outcome, stale=False, busy=False, paired=paired)
            for pending in (self._worst, self._glsl, self.comparison, *(picture.widget for picture in self.pictures)):
                flag(pending, stale=True)
        return shown
