"""The live view's panels of text: the worst elements, the timing and the GLSL."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from html import escape
from math import isnan

import numpy as np

from workbench.core.spec import Array
from workbench.lab.result import Result
from workbench.views.explorer.parts import verdict_badge
from workbench.views.wording import byte_size, duration, number

WORST_ELEMENTS = 8


def _note(text: str) -> str:
    return f'<p class="wbx-note">{escape(text)}</p>'


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<table class="wbx-table"><tr>{head}</tr>{body}</table>'


def _largest(ulps: Array, among: Array) -> list[int]:
    """The flat positions of the largest errors `among` some elements, in linear time."""
    places = np.flatnonzero(among)
    if places.size > WORST_ELEMENTS:
        places = np.sort(places[np.argpartition(-ulps[places], WORST_ELEMENTS)[:WORST_ELEMENTS]])
    return sorted(places.tolist(), key=lambda place: -ulps[place])


def worst_elements(result: Result) -> str:
    """Wrong elements first, since a larger error elsewhere may be permitted."""
    if result.assessment is None or not result.outputs[0].size:
        return _note("The case has no output.")
    elements, output = result.elements, result.outputs[0]
    ulps, wrong, inaccurate = elements.ulps.ravel(), result.assessment.wrong.ravel(), result.assessment.inaccurate
    aligned = result.case.op.works_in_place and result.inputs[0].shape == output.shape
    values = {"input": result.inputs[0]} if aligned else {}
    values |= {"shader": output, "reference": elements.reference}
    digits = 5 if result.dtype == "float16" else 9

    def row(place: int) -> list[str]:
        permitted = inaccurate.flat[place] or np.isinf(ulps[place])
        return [
            str([int(i) for i in np.unravel_index(place, output.shape)]),
            *(f"{float(array.flat[place]):.{digits}g}" for array in values.values()),
            *(number(array.flat[place]) for array in (ulps, elements.accurate_ulps, elements.permitted_ulps)),
            verdict_badge("wrong" if wrong[place] else "permitted" if permitted else "accurate"),
        ]

    places = (_largest(ulps, wrong) + _largest(ulps, ~wrong))[:WORST_ELEMENTS]
    return _table(["element", *values, "error (ULP)", "accurate to", "permitted to", ""], map(row, places))


def timing(result: Result) -> str:
    if isnan(result.time_us):
        return _note("The case was not timed.")
    work = f"{result.dispatches} dispatch{'es' * (result.dispatches != 1)} moving {byte_size(result.moved_bytes)}"
    steps = {
        "kernel": (result.time_us, f"{work}; the median by the {result.timer}"),
        "copy": (result.time_us / result.copy_ratio, "of as many bytes on the device: the limit"),
        "reference": (result.reference_us, "numpy in float64"),
        "upload": (result.upload_us, ""),
        "download": (result.download_us, ""),
        "compile": (result.compile_us, "once for each shader"),
    }
    return _table(["step", "time", ""], ([step, duration(us), escape(note)] for step, (us, note) in steps.items()))


@lru_cache(maxsize=16)
def glsl(sources: tuple[str, ...]) -> str:
    if not sources:
        return _note("The case has no shader.")
    return "".join(
        _note(f"Dispatch {position} of {len(sources)}") * (len(sources) > 1) + _listing(source)
        for position, source in enumerate(sources, 1)
    )


def _listing(source: str) -> str:
    """The numbers stand apart, so that they are not copied with the code."""
    numbers = "\n".join(str(line) for line in range(1, source.rstrip().count("\n") + 2))
    return f'<div class="wbx-glsl"><pre>{numbers}</pre><pre><code>{escape(source.rstrip())}</code></pre></div>'
