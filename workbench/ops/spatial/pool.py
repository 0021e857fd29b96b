"""Max, average and L2 pooling, over sliding windows or whole planes."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from typing import ClassVar, Literal

import numpy as np

from workbench.core.blocks import Block, as_float64, cut, positions
from workbench.core.bounds import CEILING, Range, Terms
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Arrays, Shape
from workbench.core.ulp import Format
from workbench.ops.base import Operator
from workbench.ops.errors import ErrorModel
from workbench.ops.faults.pool import pool_faults
from workbench.ops.kernels.any_axes import lower_total
from workbench.ops.kernels.depthwise import MOST_TAPS, Depthwise
from workbench.ops.kernels.gather import Gather, axes_of, window_steps
from workbench.ops.kernels.gather_schedule import MOST_STEPS
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.stages import Operand
from workbench.ops.kernels.totals import Total
from workbench.ops.kernels.windows import Padding, Slide, Steps, reduce_windows, slides
from workbench.ops.parameters import operator
from workbench.ops.spatial.images import IMAGE_SHAPES, OverImages, planes, root_of_squares, suited

MAX_TAPS = 2**15  # along one axis of a window that slides
_TOTALS = {
    "max": Total("max"),
    "average": Total("cells", divides=True),
    "l2": Total("squares"),
    "rms": Total("squares", divides=True),
}
_CELLS_PER_ELEMENT = 8  # that cost as much to pool as one element of the output does to judge
_Term = Callable[[Array], Array]
_MEAN_ULPS = 5.5  # each cell's rounding on entry, then the divisor's, a division and a product


@operator
class Pool(OverImages):
    """Pools windows of `size` over every axis after the first two (N and C). Without a size, it pools whole planes.

        wb.Pool("max", size=3, stride=2, padding=1)

    "l2" is sqrt(sum(x²)) and "rms" is sqrt(sum(x²) / D). D, which "average" also divides by, counts a window's
    real cells, and with `count_padding` its padding too. Cells that `ceil_mode` adds past the padding never count.
    """

    kind: ClassVar[str] = "pool"

    mode: Literal["max", "average", "l2", "rms"] = "max"
    size: Steps | None = None
    stride: Steps = 1
    padding: Padding = 0
    dilation: Steps = 1
    ceil_mode: bool = False
    count_padding: bool = False
    channels_last: bool = False

    def __post_init__(self) -> None:
        if self.size is None and (self.stride, self.padding, self.dilation) != (1, 0, 1):
            raise ArgumentError("stride, padding and dilation need a size. Without one, whole planes are pooled")

    @property
    def label(self) -> str:
        return f"{'global_' if self.size is None else ''}{self.mode}_pool"

    @classmethod
    def examples(cls) -> Sequence[Operator]:
        return [cls("max", 3), cls("average", 3), cls("l2", 3), cls("rms", 3), cls("max"), cls("average"), cls("l2")]

    def _slides(self, shape: Shape) -> tuple[Slide, ...]:
        if len(shape) < 3:
            raise ArgumentError(f"Pooling takes a shape N, C and one or more axes to pool, not {shape}.")
        space = self.channels_first(shape)[2:]
        if self.size is None and 0 in space:
            raise ArgumentError(f"The planes of shape {shape} are empty, so there is nothing to pool.")
        size = space if self.size is None else self.size
        found = slides(space, size, self.stride, self.padding, self.dilation, self.ceil_mode)
        if not _is_global(found) and max(slide.size for slide in found) > MAX_TAPS:
            raise ArgumentError(
                f"size={self.size} is past the limit of {MAX_TAPS:,} along an axis for a sliding window."
            )
        return found

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        counts = tuple(slide.count for slide in self._slides(shapes[0]))
        return (self.as_stored(self.channels_first(shapes[0])[:2] + counts),)

    def blocks(self, inputs: Arrays, shape: Shape, uncut_axes: Collection[int]) -> list[Block]:
        """Whole planes are shared out by the size of the input, since the output is small."""
        if not _is_global(self._slides(inputs[0].shape)):
            return cut(shape, uncut_axes)
        return cut(shape, uncut_axes, inputs[0].size // max(1, math.prod(shape)) // _CELLS_PER_ELEMENT)

    def operands(self, inputs: Arrays, block: Block) -> Arrays:
        """A stack of the result and, for sums, the same of |x| and the count of cells. Windows are never all held."""
        block = self.channels_first(block)
        geometry, x, parts = self._slides(inputs[0].shape), self.view_channels_first(inputs[0])[block[:2]], block[2:]
        if self.mode == "max":
            return (self.view_as_stored(_totals(x, geometry, parts, [np.asarray], np.maximum, -np.inf)[0])[None],)
        counts = (slide.cells(positions(part), self.count_padding) for slide, part in zip(geometry, parts, strict=True))
        cells = np.array(math.prod(x.shape[2:])) if self.size is None else reduce(np.multiply.outer, counts)
        if self.mode == "average":
            value, magnitude = (
                each / cells for each in _totals(x, geometry, parts, [np.asarray, _magnitudes], np.add, 0.0)
            )
        else:
            (squares,) = _totals(x, geometry, parts, [np.square], np.add, 0.0)
            value = magnitude = np.sqrt(squares / (cells if self.mode == "rms" else 1))
        return (np.stack([self.view_as_stored(part) for part in np.broadcast_arrays(value, magnitude, cells)]),)

    def exact(self, stack: Array) -> Array:
        return np.asarray(stack[0])

    def magnitude(self, stack: Array) -> Array | None:
        return stack[1] if self.mode == "average" else None

    def scale(self, stack: Array) -> Array:
        """An average of cells with random signs shrinks as they grow in number, and so must its ceiling."""
        if self.mode == "max":
            return super().scale(stack)
        return np.asarray(np.maximum(np.abs(stack[0]), stack[1] / np.sqrt(stack[2])))

    @property
    def errors(self) -> ErrorModel:
        return ErrorModel(accurate_gap=self._accurate_gap, underflow=self._underflow, faults=pool_faults)

    def _underflow(self, computed_in: Format, stack: Array) -> Array:
        if self.mode in ("max", "average"):
            return np.array(2 * computed_in.tiny)
        # Squares vanish long before their root would. That is harmless only beside larger outputs.
        vanished = np.sqrt(computed_in.tiny * (stack[2] if self.mode == "l2" else 1))
        return np.asarray(np.fmin(vanished, CEILING * np.fmax.reduce(stack[0], None)))

    def _accurate_gap(self, storage: Format, *operands: Array) -> Array | None:
        """GPUs flush each subnormal cell."""
        if not storage.may_flush or self.mode == "max":
            return None
        return np.asarray(2 * storage.tiny * np.sqrt(operands[0][2] if self.mode == "l2" else 1.0))

    def formulas(self, stack: Range) -> Sequence[Range]:
        if self.mode == "max":
            return planes(stack)
        value, magnitude, cells = planes(stack)
        if self.mode != "average":
            return [root_of_squares(value, cells.low)]
        # Dividing the sum or each of its terms by D scales the error of the additions alike.
        terms = Terms(value.low, value.high, magnitude.high)
        return [stack.arithmetic.accumulated(terms, cells.low, _MEAN_ULPS, weight=1 / cells.low)]

    def _suits_tiles(self, pipeline: Pipeline, geometry: Sequence[Slide]) -> bool:
        """Whether small windows overlap on rows that are not whole quads, which a gather reads slowly."""
        options, across = pipeline.options, geometry[-1]
        if self.channels_last or len(geometry) != 2 or options.target == "software" or options.rounds_each_step:
            return False
        small = all(s.stride < s.size <= MOST_TAPS and s.dilation == 1 and s.length for s in geometry)
        cells = max(math.prod(s.length for s in geometry), math.prod(s.count for s in geometry))
        odd_rows = across.length % 4 != 0 or (across.stride == 1 and across.count % 4 != 0)
        return small and odd_rows and 8 * cells <= options.limits.max_block_bytes

    def _lower_in_tiles(self, pipeline: Pipeline, down: Slide, across: Slide) -> None:
        additions = down.size + across.size - 2
        tiles = Depthwise(
            x=pipeline.stored(),
            total=_TOTALS[self.mode].kept_accurate(pipeline.options.math, pipeline.stores_f32, additions),
            count_padding=self.count_padding,
            down=down,
            across=across,
            channels=pipeline.shape[1],
            channels_last=False,
        )
        pipeline.produce((*pipeline.shape[:2], down.count, across.count), tiles.passes, reads=1)

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        geometry, total = self._slides(pipeline.shape), _TOTALS[self.mode]
        first = 1 if self.channels_last else 2
        if _is_global(geometry):
            lower_total(pipeline, range(first, first + len(geometry)), total, self.output_shapes(pipeline.shape)[0])
            return
        if self._suits_tiles(pipeline, geometry):
            self._lower_in_tiles(pipeline, *geometry)
            return
        moving = {
            a: slide
            for a, slide in enumerate(geometry, first)
            if slide != Slide(slide.length, 1, 1, 1, 0, 0, slide.length)
        }
        # Every mode is separable, so a window with too many cells for one invocation goes an axis at a time.
        at_once = window_steps(axes_of(pipeline.shape, moving)) <= MOST_STEPS
        for step in [moving] if at_once else [{axis: slide} for axis, slide in moving.items()]:
            axes, additions = axes_of(pipeline.shape, step), sum(slide.size - 1 for slide in step.values())
            kept = total.kept_accurate(pipeline.options.math, pipeline.stores_f32, additions)
            defines = {"total": kept, "count_padding": self.count_padding}
            gather = Gather("pool", pipeline.stored(), axes, defines, kept.uniforms, overlaps=True, windowed=True)
            pipeline.produce(tuple(axis.count for axis in axes), gather.passes, reads=1)

    def default_shapes(self) -> Sequence[tuple[Shape, ...]]:
        odd_planes = [(2, 16, 57, 59)] if self.size is None else []
        return suited(self, [*IMAGE_SHAPES, *odd_planes, (2, 3, 129), (1, 2, 5, 6, 7)])

    def generate(self, position: int, shape: Shape, pattern: str, random: np.random.Generator) -> Array:
        """A whole plane that is pooled is one row of the pattern."""
        shape = self.channels_first(shape)
        rows = (*shape[:2], math.prod(shape[2:])) if self.size is None else shape
        return self.view_as_stored(super().generate(position, rows, pattern, random).reshape(shape))


def _magnitudes(cells: Array) -> Array:
    return np.abs(cells, out=cells)


def _totals(
    x: Array, geometry: Sequence[Slide], parts: Block, terms: Sequence[_Term], join: np.ufunc, empty: float
) -> list[Array]:
    """For each of `terms`, its `join` over each window. The last may overwrite the cells."""
    if not _is_global(geometry):
        return [reduce_windows(x, geometry, parts, term, join, empty) for term in terms]
    totals = np.full((len(terms), *x.shape[:2]), empty)
    for piece in cut(x.shape):
        cells = as_float64(x[piece])
        for total, term in zip(totals[:, *piece[:2]], terms, strict=True):
            rows = term(cells).reshape(*total.shape, -1)
            join(total, np.einsum("...i->...", rows) if join is np.add else join.reduce(rows, -1), out=total)
    return list(totals.reshape(*totals.shape, *[1] * len(parts)))


def _is_global(geometry: Sequence[Slide]) -> bool:
    return all(s.size == s.extent == s.length and s.count == 1 and s.before == 0 for s in geometry)
