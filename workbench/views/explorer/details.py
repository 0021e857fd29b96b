"""The live view's panels of text: the worst elements, the comparison with a pinned case, timing and GLSL."""

from collections.abc import Iterable, Sequence
from html import escape
from math import isnan

import numpy as np

from workbench.core.spec import Array
from workbench.lab.result import Result
from workbench.ops.naming import variant_name
from workbench.views.explorer.parts import note, verdict_badge
from workbench.views.plot.elements import by_verdict, has_aligned_input
from workbench.views.tables import short_name
from workbench.views.wording import byte_size, duration, number

WORST_ELEMENTS = 8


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
    """By verdict first: each element has its own limits, so the largest errors may all be accurate."""
    if result.assessment is None or not result.outputs[0].size:
        return note("The case has no output.")
    elements, output = result.elements, result.outputs[0]
    ulps = elements.ulps.ravel()
    values = {"input": result.inputs[0]} if has_aligned_input(result) else {}
    values |= {"shader": output, "reference": elements.reference}
    digits = 5 if result.dtype == "float16" else 9

    def row(place: int, verdict: str) -> list[str]:
        return [
            str([int(i) for i in np.unravel_index(place, output.shape)]),
            *(f"{float(array.flat[place]):.{digits}g}" for array in values.values()),
            *(number(array.flat[place]) for array in (ulps, elements.accurate_ulps, elements.permitted_ulps)),
            verdict_badge(verdict),
        ]

    worst_first = reversed(by_verdict(result).items())
    rows = [row(place, verdict) for verdict, mask in worst_first for place in _largest(ulps, mask)]
    return _table(["element", *values, "error (ULP)", "accurate to", "permitted to", ""], rows[:WORST_ELEMENTS])


def _settings(result: Result) -> dict[str, str]:
    named = {"operator": variant_name(result.op, result.params), "shape": result.dims}
    others = ("dtype", "math", "input", "seed", "shader", "device")
    return named | {name: short_name(name, str(getattr(result, name))) or "unnamed" for name in others}


def _outputs_compared(pinned: Result, live: Result) -> str:
    first, second = pinned.outputs[0].astype(np.float64), live.outputs[0].astype(np.float64)
    if pinned.output_hash == live.output_hash:
        return "The outputs are equal bit for bit."
    differ = (first != second) & ~(np.isnan(first) & np.isnan(second))
    if not differ.any():
        return "The outputs have equal values."
    with np.errstate(invalid="ignore"):
        largest = np.nan_to_num(np.abs(first - second)[differ], nan=np.inf, posinf=np.inf).max()
    return f"{np.count_nonzero(differ):,} of {differ.size:,} elements differ, by at most {number(largest)}."


def comparison(pinned: Result, live: Result) -> str:
    """What was changed since a case was pinned, and what that did to the output and the time."""
    if live is pinned:
        return note("Pinned. Change the dtype, math, shader, device or anything else to see both side by side.")
    before, after = _settings(pinned), _settings(live)
    changes = {name: f"{name} {before[name]} → {after[name]}" for name in before if before[name] != after[name]}
    sentences = [f"Changed: {'; '.join(changes.values()) or 'nothing'}."]
    if pinned.outputs and live.outputs and not changes.keys() & {"operator", "shape", "input", "seed"}:
        sentences.append(_outputs_compared(pinned, live))
    if pinned.time_us > 0 and live.time_us > 0:
        sentences.append(f"The time is {number(live.time_us / pinned.time_us, 2)} times the pinned case's.")
    if "dtype" in changes:
        sentences.append("Each side counts ULPs of its own dtype, and an F16 ULP is 8,192 of F32's.")
    return f"<p>{escape(' '.join(sentences))}</p>"


def timing(result: Result) -> str:
    if isnan(result.time_us):
        return note("The case was not timed.")
    work = f"{result.dispatches} dispatch{'es' * (result.dispatches != 1)} moving {byte_size(result.moved_bytes)}"
    steps = {
        "kernel": (result.time_us, f"{work}; the median by the {result.timer}"),
        "copy": (result.time_us / result.copy_ratio, "of as many bytes on the device: the limit"),
        "reference": (result.reference_us, "numpy in float64"),
        "upload": (result.upload_us, ""),
        "download": (result.download_us, ""),
        "compile": (result.compile_us, "once for each shader"),
    }
    return _table(["step", "time", ""], ([step, duration(us), escape(remark)] for step, (us, remark) in steps.items()))


def glsl(result: Result) -> str:
    # A shader that did not compile has no sources in its result.
    shader = result.case.shader
    sources = result.sources or tuple(step.source for step in (shader.passes if shader else ()))
    if not sources:
        return note("The case has no shader.")
    return "".join(
        note(f"Dispatch {position} of {len(sources)}") * (len(sources) > 1) + _listing(source)
        for position, source in enumerate(sources, 1)
    )


def _listing(source: str) -> str:
    """The numbers stand apart, so that they are not copied with the code."""
    numbers = "\n".join(str(line) for line in range(1, source.rstrip().count("\n") + 2))
    return f'<div class="wbx-glsl"><pre>{numbers}</pre><pre><code>{escape(source.rstrip())}</code></pre></div>'
