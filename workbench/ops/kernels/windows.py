"""The geometry of a window that slides over the last axes of a tensor, for pooling, LRN and convolution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from workbench.core.blocks import Block, as_float64, cut
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Shape, ceil_div
from workbench.ops.parameters import Whole

T = TypeVar("T")

_MOST = 2**30  # shaders hold positions in the padded input as signed 32-bit integers
Step = Annotated[Whole, Field(ge=1, le=_MOST)]
Margin = Annotated[Whole, Field(ge=0, le=_MOST)]

# Types for operators' fields. One number stands for every axis.
Steps = Step | tuple[Step, ...]
# For each axis, one number for both sides or (before, after). The "same" forms pad until the output has
# ceil(length / stride) positions, and put an odd cell at the end (upper) or at the start (lower).
Padding = Margin | tuple[Margin | tuple[Margin, Margin], ...] | Literal["same_upper", "same_lower"]


@dataclass(frozen=True)
class Slide:
    """Along one axis, tap t of output o reads input position o * stride + t * dilation - before."""

    length: int  # of the input
    size: int  # taps in the window
    stride: int
    dilation: int
    before: int
    after: int
    count: int  # of outputs

    @property
    def extent(self) -> int:
        """The input positions from a window's first tap to its last."""
        return self.dilation * (self.size - 1) + 1

    @property
    def is_identity(self) -> bool:
        """Whether each output reads the input at its own position, and nothing else."""
        return (self.size, self.stride, self.before, self.count) == (1, 1, 0, self.length)

    def reach(self, outputs: range) -> range:
        """The input positions that `outputs` span, padding included."""
        return range(outputs[0] * self.stride - self.before, outputs[-1] * self.stride - self.before + self.extent)

    def inside(self, outputs: range) -> range:
        """The same without the padding. It may be empty."""
        reach = self.reach(outputs)
        start = min(max(reach.start, 0), self.length)
        return range(start, max(start, min(reach.stop, self.length)))

    @property
    def overhangs(self) -> bool:
        """Whether some window reaches outside the input."""
        return self.inside(range(self.count)) != self.reach(range(self.count))

    def cells(self, outputs: Array, padded: bool = False) -> Array:
        """How many taps of each output lie in the input or, if `padded`, in the input and its padding."""
        low, high = (-self.before, self.length + self.after) if padded else (0, self.length)
        start = outputs * self.stride - self.before
        first, end = (np.clip(-((start - edge) // self.dilation), 0, self.size) for edge in (low, high))
        return np.asarray(end - first)

    @property
    def numbers(self) -> dict[str, int]:
        """What shaders need. A negative padding wraps, as their positions do."""
        steps = {"size": self.size, "step": self.stride, "dilation": self.dilation}
        return {**steps, "before": self.before % 2**32, "after": self.after % 2**32}


def for_each_axis(name: str, value: int | tuple[T, ...], axes: int) -> tuple[int | T, ...]:
    """`value` for each of `axes` axes, from one for all or a tuple."""
    if not isinstance(value, tuple):
        return (value,) * axes
    if len(value) != axes:
        raise ArgumentError(f"{name}={value} has {len(value)} entries for {axes} axes. Give one for each, or a number.")
    return value


@lru_cache(64)
def slides(
    lengths: Shape, size: Steps, stride: Steps = 1, padding: Padding = 0, dilation: Steps = 1, ceil_mode: bool = False
) -> tuple[Slide, ...]:
    """The geometry along each of the spatial axes `lengths`. Raises `ArgumentError` where no window fits.

    `ceil_mode` keeps a last window that runs past the padding, unless it would start after the input.
    """
    named = {"the window": size, "stride": stride, "dilation": dilation}
    steps = (for_each_axis(name, value, len(lengths)) for name, value in named.items())
    margins = for_each_axis("padding", 0 if isinstance(padding, str) else padding, len(lengths))
    found = []
    for length, margin, taps, step, gap in zip(lengths, margins, *steps, strict=True):
        extent = gap * (taps - 1) + 1
        before, after = margin if isinstance(margin, tuple) else (margin, margin)
        if isinstance(padding, str):
            total = max(0, (length - 1) // step * step + extent - length)
            before = (total + (padding == "same_lower")) // 2
            after = total - before
        room = before + length + after - extent
        count = (ceil_div(room, step) if ceil_mode else room // step) + 1
        if ceil_mode and (count - 1) * step >= before + length:
            count -= 1
        if count < 1:
            raise ArgumentError(
                f"A window that spans {extent} does not fit an axis of length {length} padded by {before} and {after}."
            )
        if before + length + after + step >= 2**31:
            raise ArgumentError(f"An axis of length {length} is past the limit of 2**31 with its padding and stride.")
        found.append(Slide(length, taps, step, gap, before, after, count))
    return tuple(found)


def span(part: slice | Array) -> range:
    """From the least to the greatest position of one entry of a block."""
    return range(part.start, part.stop) if isinstance(part, slice) else range(int(part.min()), int(part.max()) + 1)


def _last_axes(x: Array, ranges: Sequence[range]) -> Array:
    return x[(slice(None),) * (x.ndim - len(ranges)) + tuple(slice(r.start, r.stop, r.step) for r in ranges)]


def _picked(spanned: Array, parts: Block, first_axis: int) -> Array:
    """From the spans of `parts` down to their positions."""
    for axis, part in enumerate(parts, first_axis):
        if not isinstance(part, slice):
            spanned = spanned.take(part - part.min(), axis)
    return spanned


def windows(x: Array, geometry: Sequence[Slide], parts: Block, fill: float = 0.0) -> Array:
    """The windows of the outputs `parts` over the last axes of `x`, as leading axes × outputs × taps, in float64.

    It is a read-only view of a padded copy of just the input that they span. Cut the leading axes first.
    """
    lead = x.ndim - len(geometry)
    reaches = [slide.reach(span(part)) for slide, part in zip(geometry, parts, strict=True)]
    real = [slide.inside(span(part)) for slide, part in zip(geometry, parts, strict=True)]
    padded = np.full(x.shape[:lead] + tuple(map(len, reaches)), fill)
    if all(real):
        places = [range(r.start - reach.start, r.stop - reach.start) for r, reach in zip(real, reaches, strict=True)]
        _last_axes(padded, places)[...] = _last_axes(x, real)
    view = sliding_window_view(padded, [slide.extent for slide in geometry], tuple(range(lead, x.ndim)))
    steps = [slide.stride for slide in geometry] + [slide.dilation for slide in geometry]
    strided = [range(0, length, step) for length, step in zip(view.shape[lead:], steps, strict=True)]
    return _picked(_last_axes(view, strided), parts, lead)


def reduce_windows(
    x: Array, geometry: Sequence[Slide], parts: Block, term: Callable[[Array], Array], join: np.ufunc, empty: float
) -> Array:
    """`join` over `term` of the real cells of each window, for the outputs `parts` over the last axes of `x`.

    The input goes through in cache-sized pieces, one axis at a time, so a window may be of any size.
    """
    lead, spans = x.ndim - len(geometry), [span(part) for part in parts]
    result = np.full_like(x, empty, np.float64, shape=x.shape[:lead] + tuple(map(len, spans)))
    real = [slide.inside(outputs) for slide, outputs in zip(geometry, spans, strict=True)]
    for piece in cut(x.shape[:lead] + tuple(map(len, real))):
        held = [cells[part.start : part.stop] for cells, part in zip(real, map(span, piece[lead:]), strict=True)]
        values = term(as_float64(_last_axes(x[piece[:lead]], held)))
        places = list(piece[:lead])
        for axis, (slide, outputs, cells) in enumerate(zip(geometry, spans, held, strict=True), lead):
            touched = _landing(outputs, slide.stride, -slide.before, range(cells.start - slide.extent + 1, cells.stop))
            values = _reduce_along(values, axis, slide, touched, cells, join, empty)
            places.append(slice(touched.start - outputs.start, touched.stop - outputs.start))
        join(result[tuple(places)], values, out=result[tuple(places)])
    return _picked(result, parts, lead)


def _landing(among: range, step: int, offset: int, cells: range) -> range:
    """Those i of `among` for which i * step + offset is in `cells`."""
    start = max(among.start, -((offset - cells.start) // step))
    return range(start, max(start, min(among.stop, -((offset - cells.stop) // step))))


def _reduce_along(
    values: Array, axis: int, slide: Slide, outputs: range, cells: range, join: np.ufunc, empty: float
) -> Array:
    """`values` holds the input positions `cells` along `axis`. Loops over the fewer of outputs and taps."""
    result = np.full_like(values, empty, shape=(*values.shape[:axis], len(outputs), *values.shape[axis + 1 :]))
    source, target = values.swapaxes(0, axis), result.swapaxes(0, axis)

    def read(picked: range, step: int, offset: int) -> Array:
        return source[picked.start * step + offset - cells.start :: step][: len(picked)]

    if len(outputs) < slide.size:
        for place, output in enumerate(outputs):
            start = output * slide.stride - slide.before
            taps = _landing(range(slide.size), slide.dilation, start, cells)
            target[place] = join.reduce(read(taps, slide.dilation, start), 0, initial=empty)
        return result
    for tap in range(slide.size):
        offset = tap * slide.dilation - slide.before
        served = _landing(outputs, slide.stride, offset, cells)
        part = target[served.start - outputs.start :][: len(served)]
        join(part, read(served, slide.stride, offset), out=part)
    return result
