"""A sweep's rows so far: filtered, sorted and paged, each with a button that opens it."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from html import escape
from math import inf, isnan
from typing import Any

import ipywidgets as widgets

from workbench.core.record import OK_VERDICTS, VERDICTS, Record
from workbench.lab.case import BUILT_IN
from workbench.ops.naming import variant_name
from workbench.views.explorer.parts import Chips, button, captioned, column, row, show, styled, verdict_badge, watched
from workbench.views.filtering import Filter, words_of
from workbench.views.tables import SEVERITY, short_name
from workbench.views.wording import counted, decibels, duration, explained, number

PAGE_ROWS = 10


@dataclass(frozen=True, kw_only=True)
class StageRecord(Record):
    """A row of `wb.check_stages`."""

    stage: str


def _stage(record: Record) -> str:
    return f"stage {record.stage}" if isinstance(record, StageRecord) else ""


def _largest_first(value: float) -> float:
    return inf if isnan(value) else -value


def _worst_first(record: Record) -> tuple[float, ...]:
    overflows = record.verdict in OK_VERDICTS and record.overflowed
    return not record.measured_at, -SEVERITY[record.verdict], not overflows, _largest_first(record.max_ulp)


def _reason(record: Record) -> str:
    return explained(record.reason, record.verdict, record.overflowed)


_ORDERS: dict[str, Callable[[Record], tuple[float, ...]]] = {
    "worst first": _worst_first,
    "largest ULP": lambda record: (_largest_first(record.max_ulp),),
    "lowest SNR": lambda record: (_largest_first(-record.snr_db),),
    "slowest": lambda record: (_largest_first(record.time_us),),
    "as run": lambda record: (),
}
_HEADINGS = ("verdict", "operator", "shape", "dtype", "math", "input", "max ULP", "SNR vs F32", "time")


def _line(cells: Iterable[str], reason: str = "") -> str:
    why = f'<div class="wbx-reason">{escape(reason)}</div>' if reason else ""
    return f'<div class="wbx-cells">{"".join(f"<div>{cell}</div>" for cell in cells)}</div>{why}'


def _noted(text: str, note: str) -> str:
    return f"{escape(text)} <small>{escape(note)}</small>"


class RowBrowser:
    def __init__(self, open_row: Callable[[Record], None]) -> None:
        self._open_row = open_row
        self._records: list[Record] = []
        self._listed: list[Record] = []  # those that the filter keeps, in the order shown
        self._seen = self._unsorted = self._page = 0
        self._counts = Counter[str]()
        self._filter = Filter("", [])
        self._devices: set[str] = set()
        self.visible: list[Record] = []
        self._lock = threading.RLock()  # the sweep's thread and the user's clicks both redraw
        self.text = watched(widgets.Text(placeholder="softmax F16 half", layout={"width": "18em"}), self._refilter)
        self.verdicts = Chips(VERDICTS, self._refilter)
        self.order = watched(widgets.Dropdown(options=list(_ORDERS)), self._refilter)
        self.sort = button("", self._refilter, "Rows keep their places while the sweep runs", icon="sort")
        self.previous = button("Previous", partial(self._turn, -1))
        self.next = button("Next", partial(self._turn, 1))
        self.position = styled(widgets.Label(), "position")
        self.lines = [widgets.HTML() for _ in range(PAGE_ROWS)]
        self._rows = [styled(widgets.HBox([line]), "line") for line in self.lines]
        heading = styled(widgets.HBox([widgets.HTML(_line(_HEADINGS))]), "line", "heading")
        self.widget = column(
            row(
                captioned("filter", self.text),
                captioned("only", self.verdicts.widget),
                captioned("order", self.order, self.sort),
            ),
            styled(widgets.VBox([heading, *self._rows]), "lines"),
            styled(row(self.position, self.previous, self.next), "pager"),
        )
        self._show()

    @property
    def openers(self) -> list[Any]:
        return [line.children[-1] for line in self._rows[: len(self.visible)]]

    def browse(self, records: list[Record]) -> None:
        """The list may go on growing: `extend` shows what has been added."""
        with self._lock:
            self._records = records
            self._refilter()

    def extend(self) -> None:
        """New rows go at the end, so that none moves under the pointer."""
        with self._lock:
            self._unsorted += self._take_new()
            self._show()

    def rearrange(self) -> None:
        """Filters and sorts every row so far."""
        with self._lock:
            query = self.text.value
            self._filter = Filter(
                query, {word for record in self._records.copy() for word in _labels(record)} if query else []
            )
            self._listed, self._seen, self._unsorted, self._counts, self._devices = [], 0, 0, Counter(), set()
            self._take_new()
            self._listed.sort(key=_ORDERS[self.order.value])
            self._show()

    def _take_new(self) -> int:
        new, verdicts = self._records[self._seen :], self.verdicts.value
        self._seen += len(new)
        self._counts.update(record.verdict for record in new)
        self._devices.update(record.device for record in new)
        kept = [record for record in new if not verdicts or record.verdict in verdicts]
        if self.text.value:
            kept = [record for record in kept if self._filter.keeps(_labels(record), _reason(record))]
        self._listed += kept
        return len(kept)

    def _show(self) -> None:
        listed = self._listed
        last_page = max(len(listed) - 1, 0) // PAGE_ROWS
        self._page = max(0, min(self._page, last_page))
        start = self._page * PAGE_ROWS
        before, self.visible = dict(enumerate(self.visible)), listed[start : start + PAGE_ROWS]
        for place, record in enumerate(self.visible):
            self.lines[place].value = _describe(record, name_device=len(self._devices) > 1)
            if record is not before.get(place):
                # A button of its own, since a click waits for a running cell, and the rows may move meanwhile.
                opener = button("Open", partial(self._open_row, record), "Open in the live view")
                self._rows[place].children = [self.lines[place], opener]
        for place, line in enumerate(self._rows):
            show(line, place < len(self.visible))
        for verdict, chip in self.verdicts.buttons.items():
            chip.description = f"{verdict} {self._counts[verdict]:,}"
        self.sort.description = f"Sort in {counted(self._unsorted, 'new row')}"
        show(self.sort, self._unsorted and self.order.value != "as run")
        among = f" (of {self._seen:,} in all)" if len(listed) < self._seen else ""
        span = f"Rows {start + 1:,} to {start + len(self.visible):,} of {len(listed):,}"
        self.position.value = (span if listed else "No row matches" if self._seen else "No rows yet") + among
        self.previous.disabled, self.next.disabled = self._page == 0, self._page == last_page

    def _refilter(self) -> None:
        self._page = 0
        self.rearrange()

    def _turn(self, pages: int) -> None:
        with self._lock:
            self._page += pages
            self._show()


_cached_words = lru_cache(maxsize=4096)(words_of)


def _labels(record: Record) -> set[str]:
    names = ("verdict", "dims", "dtype", "math", "input", "shader", "schedule", "device")
    cells = [variant_name(record.op, record.params), f"seed={record.seed}", *(getattr(record, name) for name in names)]
    return {word for cell in (*cells, _stage(record)) for word in _cached_words(cell)}


def _describe(record: Record, name_device: bool) -> str:
    shader = "" if record.shader == BUILT_IN else record.shader
    device = short_name("device", record.device) if name_device else ""
    note = ", ".join(filter(None, (_stage(record), shader, record.schedule, device)))
    cells = [
        verdict_badge(record.verdict),
        _noted(variant_name(record.op, record.params), note),
        *map(escape, (record.dims, short_name("dtype", record.dtype), record.math)),
        _noted(record.input, f"seed {record.seed}" if record.seed else ""),
        number(record.max_ulp),
        decibels(record.snr_db),
        duration(record.time_us),
    ]
    return _line(cells, _reason(record) if record.verdict != "accurate" or record.overflowed else "")
