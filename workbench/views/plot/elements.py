"""Plots of one result, element by element. `scale` lists the results whose plots are to have the same scales."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.ticker import FuncFormatter, MaxNLocator

from workbench.core.errors import ArgumentError
from workbench.core.spec import Array
from workbench.lab.case import BUILT_IN
from workbench.lab.result import Result
from workbench.ops.naming import variant_name
from workbench.views.plot.ruler import Ruler, symlog_ticks, thinned, ulp_ruler, value_ruler, worst_of_each
from workbench.views.plot.style import (
    HATCHES,
    INK,
    MUTED,
    SMALL,
    VERDICT_COLOURS,
    VERDICT_MARKERS,
    canvas,
    label_axes,
    legend,
    literal,
    message,
    origin,
)
from workbench.views.tables import short_name
from workbench.views.wording import GLYPHS, number

_USUAL_INPUTS = 32  # activations bend within this range, and read best on a linear axis
_MAP_CELLS = (120, 240)  # rows and columns: each still covers a whole pixel


def _start(result: Result, ax: Axes | None, scale: Sequence[Result], title: str) -> tuple[Axes, list[Result]]:
    """The titled axes, and the results that its scales must cover: none, if `result` has no elements to draw."""
    for each in (result, *scale):
        if not isinstance(each, Result):
            raise ArgumentError(f"This plot takes one result of wb.check or wb.judge, not a {type(each).__name__}.")
    kernel = [short_name("dtype", result.dtype), result.math, *([] if result.shader == BUILT_IN else [result.shader])]
    case = f"{variant_name(result.op, result.params)} {result.dims} {', '.join(kernel)}, {result.input}"
    verdict = f"{GLYPHS[result.verdict]} {result.verdict}"
    ax = canvas(ax, title, f"{verdict}: {literal(case, 110)}", origin([(result.device, result.software)]))
    if result.assessment is None:
        return message(ax, f"The case did not run. {result.reason}"), []
    if not result.outputs[0].size:
        return message(ax, "The tensor is empty."), []
    group = scale if any(each is result for each in scale) else (result, *scale)
    return ax, [each for each in group if each.assessment is not None and each.outputs[0].size]


def _joined(arrays: Iterable[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays], dtype=np.float64)


def by_verdict(result: Result) -> dict[str, Array]:
    """For each verdict that some element has, a flat mask of those elements."""
    assert result.assessment is not None
    wrong, inaccurate = result.assessment.wrong.ravel(), result.assessment.inaccurate.ravel()
    # A number in place of a NaN is infinitely far off, and GLES permits it.
    inaccurate = inaccurate | (result.elements.ulps.ravel() == math.inf)
    masks = {"accurate": ~(inaccurate | wrong), "permitted": inaccurate & ~wrong, "wrong": wrong}
    return {verdict: mask for verdict, mask in masks.items() if mask.any()}


def _label(verdict: str, mask: Array) -> str:
    return f"{verdict} ({np.count_nonzero(mask):,})"


def _scatter(ax: Axes, result: Result, across: Ruler, up: Ruler, x: Array, y: Array) -> None:
    ulps = result.elements.ulps.ravel()
    for verdict, mask in by_verdict(result).items():
        points = thinned(across, up, x[mask], y[mask], ulps[mask])
        size = (5 if len(points[0]) < 200 else 3.2) * (0.75 if verdict == "accurate" else 1)
        look: dict[str, Any] = {"marker": VERDICT_MARKERS[verdict], "markeredgewidth": 0.9 * (verdict == "wrong")}
        ax.plot(*points, ls="", ms=size, color=VERDICT_COLOURS[verdict], label=_label(verdict, mask), **look)


def _ulp_label(result: Result) -> str:
    return f"error ({short_name('dtype', result.dtype)} ULP)"


def has_aligned_input(result: Result) -> bool:
    """Whether each element of the output has an element of the first input that is its own."""
    return result.case.op.works_in_place and result.inputs[0].shape == result.outputs[0].shape


def _x_values(result: Result) -> Array:
    return (result.inputs[0] if has_aligned_input(result) else result.elements.reference).ravel().astype(np.float64)


def _bound_curves(result: Result, across: Ruler) -> list[tuple[Array, Array]]:
    """The widest `permitted` bound and `accurate` limit at each place along the x axis."""
    x = _x_values(result)
    placed = across.place(x)
    columns = across.cell(placed) // 2
    curves = []
    for bound in (result.elements.permitted_ulps.ravel(), result.elements.accurate_ulps.ravel()):
        widest = worst_of_each(columns, np.where(np.isfinite(x) & np.isfinite(bound), bound, math.nan))
        curves.append((placed[widest], bound[widest]))
    return curves


def error_vs_input(result: Result, ax: Axes | None = None, *, scale: Sequence[Result] = ()) -> Axes:
    """Each element's error against its input value, under the `accurate` limit and the `permitted` bound.

    Where elements of the output have no input of their own, as in a matrix product, the reference takes its place.
    """
    ax, group = _start(result, ax, scale, "Error against input value")
    if not group:
        return ax
    aligned = has_aligned_input(result)
    if not aligned:
        ax.title.set_text("Error against reference value")
    across = value_ruler(ax, "x", _joined(map(_x_values, group)), _USUAL_INPUTS if aligned else 0)
    bounds = {id(each): _bound_curves(each, across) for each in group}
    curves = bounds[id(result)]
    # A bound can be astronomic in a function's tail. There it leaves the plot, so that the errors stay readable.
    limits = [1.5 * float(np.median(heights)) for pair in bounds.values() for _, heights in pair if heights.size]
    up = ulp_ruler(ax, "y", _joined(each.elements.ulps for each in group), *limits)
    _scatter(ax, result, across, up, _x_values(result), result.elements.ulps.ravel())
    lines = {"widest permitted bound": "-", "accurate limit": "--"}
    for (at, heights), (label, line) in zip(curves, lines.items(), strict=True):
        if at.size:
            at, heights = np.r_[across.low, at, across.high], np.r_[heights[0], heights, heights[-1]]
        if any(np.isinf(each.max_ulp) for each in group):  # keep out of the slot for infinite errors
            heights = np.where(heights > up.high, math.nan, heights)
        ax.plot(at, heights, line, color=MUTED if line == "-" else INK, linewidth=1.1, label=label)
    label_axes(ax, "input value" if aligned else "reference value", _ulp_label(result))
    legend(ax)
    return ax


def output_vs_reference(result: Result, ax: Axes | None = None, *, scale: Sequence[Result] = ()) -> Axes:
    """Each output element against its reference value. A perfect kernel lies on the diagonal."""
    ax, group = _start(result, ax, scale, "Output against reference")
    if not group:
        return ax
    reference, output = result.elements.reference.ravel(), result.outputs[0].ravel().astype(np.float64)
    both = _joined(array for each in group for array in (each.elements.reference, each.outputs[0]))
    across, up = value_ruler(ax, "x", both), value_ruler(ax, "y", both)
    _scatter(ax, result, across, up, reference, output)
    ends = [across.low, across.high]
    ax.plot(ends, ends, color=MUTED, linewidth=0.8, zorder=1.5, label="output = reference")
    label_axes(ax, "reference (float64)", f"kernel's output ({result.dtype})")
    legend(ax)
    return ax


def _least_limit(result: Result) -> float:
    return float(result.elements.accurate_ulps.min())


def ulp_histogram(result: Result, ax: Axes | None = None, *, scale: Sequence[Result] = ()) -> Axes:
    """How many elements have each error. Counts are on a log scale, so that a single outlier shows."""
    ax, group = _start(result, ax, scale, "Distribution of error")
    if not group:
        return ax
    ulps, limit = result.elements.ulps.ravel(), _least_limit(result)
    across = ulp_ruler(ax, "x", _joined(each.elements.ulps for each in group), 2 * max(map(_least_limit, group)))
    edges, bins = across.bins(ulps, 40, edge_at=limit)
    below = np.zeros(len(edges) - 1)
    # The rarest go at the bottom of the stack, where the log scale gives them room.
    for verdict, mask in reversed(by_verdict(result).items()):
        counts = np.bincount(bins[mask], minlength=len(below))
        look: dict[str, Any] = {"fc": VERDICT_COLOURS[verdict], "ec": "white", "hatch": HATCHES[verdict], "lw": 0}
        ax.stairs(below + counts, edges, baseline=below, fill=True, label=_label(verdict, mask), **look)
        below = below + counts
    Ruler(ax, "y", np.array([0.7, max(10, *(each.outputs[0].size for each in group))]), linear_to=0)
    ax.axvline(limit, color=INK, linestyle="--", linewidth=1.1, label="accurate limit")
    label_axes(ax, _ulp_label(result), "elements")
    legend(ax)
    return ax


def _block_maxima(values: Array) -> Array:
    for axis, most in enumerate(_MAP_CELLS):
        if (length := values.shape[axis]) > most:
            values = np.maximum.reduceat(values, np.arange(most) * length // most, axis)
    return values


def error_map(result: Result, ax: Axes | None = None, *, scale: Sequence[Result] = ()) -> Axes:
    """Where in the tensor the error lies. A pixel that stands for several elements shows the worst of them."""
    ax, group = _start(result, ax, scale, "Error over the tensor")
    if not group:
        return ax
    ulps = np.atleast_1d(result.elements.ulps)
    flat = ulps.reshape(-1, ulps.shape[-1])
    rows, columns = flat.shape
    shown = _block_maxima(flat)
    # Dark is kept for errors well past the limit, so that an accurate result looks pale.
    errors = _joined(each.elements.ulps for each in group)
    top = max(100 * max(map(_least_limit, group)), float(errors.max(where=np.isfinite(errors), initial=0)))
    norm = SymLogNorm(0.1, linscale=0.7, vmin=0, vmax=top)
    colours = colormaps["YlGnBu"].with_extremes(bad=VERDICT_COLOURS["wrong"])
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    image = ax.imshow(shown, colours, norm, aspect="auto", interpolation="nearest", extent=extent)
    # An inset is removed with its axes, so redrawing on cleared axes piles up no colour bars.
    bar = ax.figure.colorbar(image, ax.inset_axes((1.03, 0, 0.035, 1)), format=FuncFormatter(lambda v, _: number(v)))
    bar.set_ticks(symlog_ticks(0, top, 0.1))
    bar.minorticks_off()
    bar.set_label(_ulp_label(result), fontsize=9.5, color=INK)
    bar.ax.tick_params(labelsize=SMALL)
    at = int(np.where([*by_verdict(result).values()][-1], flat.ravel(), -1).argmax())
    row, column = divmod(at, columns)
    index = [int(i) for i in np.unravel_index(at, ulps.shape)]
    worst = f"worst: {index}, {number(flat[row, column])} ULP" if shown.any() else "no element has any error"
    ring: dict[str, Any] = {"ms": 11, "mfc": "none", "mec": VERDICT_COLOURS["wrong"], "mew": 1.6, "clip_on": False}
    ax.plot([column], [row], "o" if shown.any() else " ", label=worst, **ring)
    if np.isinf(shown).any():
        ax.plot([], [], "s", color=VERDICT_COLOURS["wrong"], label="∞ or NaN")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axis.set_major_formatter("{x:,.0f}")
    label_axes(ax, "index along the last axis", "row" if ulps.ndim <= 2 else "row (leading axes, flattened)")
    legend(ax)
    return ax
