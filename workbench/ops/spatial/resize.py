"""Nearest and linear resize, with ONNX's coordinate conventions."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from workbench.core.blocks import Block, as_float64, positions
from workbench.core.bounds import CEILING, Range
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Arrays, Shape, wrap_axis
from workbench.core.ulp import Format
from workbench.ops.base import Operator
from workbench.ops.errors import ErrorModel
from workbench.ops.faults.moves import resize_faults
from workbench.ops.kernels.gather import Gather, axes_of
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.ramps import MAX_LENGTH, Coordinates, Ramp, Rounding
from workbench.ops.kernels.stages import Operand
from workbench.ops.parameters import Real, Whole, f32, operator
from workbench.ops.spatial.images import IMAGE_SHAPES, OverImages, along, planes, suited

MAX_BLENDED_AXES = 4
_BLEND_ULPS = 4  # along one axis: the weight, a difference, a product and a sum

_ramp_of = lru_cache(64)(Ramp.of)  # its exact fractions are slow, and each block needs it
_Steps = list[tuple[int, Ramp, Array]]  # for each resized axis: the axis, its ramp and the block's positions
Mode = Annotated[Literal["nearest", "linear"], BeforeValidator(lambda mode: "linear" if mode == "bilinear" else mode)]


@operator
class Resize(OverImages):
    """Resamples `axes`, by default the last ones, by `scales` or to `sizes`. With neither, it doubles the last two.

        wb.Resize("linear", sizes=(224, 224))

    With `channels_last`, the default axes are those before the channels, unless every axis has a scale or a size.
    `coordinates` places the outputs in the input, and `rounding` picks the cell in mode "nearest".
    With `sizes`, a `fit` of "not_larger" or "not_smaller" keeps the aspect ratio. The names are ONNX's.
    """

    kind: ClassVar[str] = "resize"

    mode: Mode = "nearest"
    scales: tuple[Annotated[Real, Field(ge=2**-24, le=2**24)], ...] | None = None
    sizes: tuple[Annotated[Whole, Field(ge=0)], ...] | None = None
    axes: tuple[Whole, ...] | None = None
    coordinates: Coordinates = "half_pixel"
    rounding: Rounding = "round_prefer_floor"
    fit: Literal["stretch", "not_larger", "not_smaller"] = "stretch"
    channels_last: bool = False

    def __post_init__(self) -> None:
        if self.scales is not None and self.sizes is not None:
            raise ArgumentError("give scales or sizes, not both")
        if self.fit != "stretch" and self.sizes is None:
            raise ArgumentError(f"fit={self.fit!r} needs sizes")
        if not self._asked or (self.axes is not None and len(self.axes) != len(self._asked)):
            raise ArgumentError(f"give one scale or size for each axis to resize, not {self._asked}")

    @property
    def _asked(self) -> tuple[float, ...]:
        given = self.scales if self.sizes is None else self.sizes
        return (2.0,) * len(self.axes or (-2, -1)) if given is None else given

    @property
    def label(self) -> str:
        return f"resize_{self.mode}"

    @classmethod
    def examples(cls) -> Sequence[Operator]:
        return [cls(), cls("linear")]

    def _counts_and_scales(self, lengths: Shape) -> list[tuple[int, Fraction]]:
        if self.sizes is None:
            # The product is rounded to F32 first, so that 10 × 0.7 is 7.
            scales = [f32(scale) for scale in self._asked]
            return [(n if s == 1 else int(f32(n * s)), Fraction(s)) for n, s in zip(lengths, scales, strict=True)]
        ratios = [Fraction(size, n) if n else Fraction(1) for size, n in zip(self.sizes, lengths, strict=True)]
        if self.fit == "stretch":
            return list(zip(self.sizes, ratios, strict=True))
        ratio = min(ratios) if self.fit == "not_larger" else max(ratios)
        return [(math.floor(n * ratio + Fraction(1, 2)), ratio) for n in lengths]

    def _ramps(self, shape: Shape) -> dict[int, Ramp]:
        """For each axis that changes."""
        axes = [wrap_axis(axis, shape) for axis in self.axes or range(-len(self._asked), 0)]
        if self.axes is None and len(axes) < len(shape):
            axes = [self.channels_first(tuple(range(len(shape))))[axis] for axis in axes]
        if len(set(axes)) < len(axes):
            raise ArgumentError(f"axes={self.axes} names an axis of shape {shape} twice.")
        ramps = {}
        for axis, (count, scale) in zip(axes, self._counts_and_scales(tuple(shape[a] for a in axes)), strict=True):
            if count and not shape[axis]:
                raise ArgumentError(f"Axis {axis} of shape {shape} is empty, so it cannot be resized to {count}.")
            ramp = _ramp_of(shape[axis], count, scale or Fraction(1), self.coordinates)
            if not ramp.is_identity and (count, shape[axis]) != (1, 1):
                ramps[axis] = ramp
        if any(max(ramp.length, ramp.count) > MAX_LENGTH for ramp in ramps.values()):
            raise ArgumentError(f"Resizing shape {shape} goes past the limit of {MAX_LENGTH:,} along a resized axis.")
        if self.mode == "linear" and len(ramps) > MAX_BLENDED_AXES:
            raise ArgumentError(f"A linear resize changes at most {MAX_BLENDED_AXES} axes, not {len(ramps)}.")
        return ramps

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        ramps = self._ramps(shapes[0])
        return (tuple(ramps[axis].count if axis in ramps else n for axis, n in enumerate(shapes[0])),)

    def operands(self, inputs: Arrays, block: Block) -> Arrays:
        """A stack of the result and what its bounds need. `_nearest` and `_linear` say what that is."""
        ramps = self._ramps(inputs[0].shape)
        x = inputs[0][tuple(slice(None) if axis in ramps else part for axis, part in enumerate(block))]
        resample = self._nearest if self.mode == "nearest" else self._linear
        # The axis that keeps the least goes first, so that no step copies much of the input. At a tie the last
        # does, since its cells must be picked one by one.
        order = sorted(ramps, key=lambda axis: (len(positions(block[axis])) / x.shape[axis], -axis))
        return (resample(x, [(axis, ramps[axis], positions(block[axis])) for axis in order]),)

    def _nearest(self, x: Array, steps: _Steps) -> Array:
        """The result, the least and the greatest that coordinates computed in F32 may pick, and any NaN among them."""
        value = low = high = undefined = x
        for axis, ramp, outputs in steps:
            cell, choices = ramp.rounded(self.rounding).split(outputs)[0], ramp.choices(outputs, self.rounding)
            no_ties = low is value and all(np.array_equal(cell, choice) for choice in choices)
            value = _cells(value, axis, cell)
            if no_ties:
                low = high = undefined = value
                continue
            low = reduce(np.fmin, (_cells(low, axis, choice) for choice in choices))
            high = reduce(np.fmax, (_cells(high, axis, choice) for choice in choices))
            undefined = reduce(np.maximum, (_cells(undefined, axis, choice) for choice in choices))
        if low is value:
            return np.broadcast_to(as_float64(value), (4, *value.shape))
        return np.stack([value, low, high, undefined], dtype=np.float64)

    def _linear(self, x: Array, steps: _Steps) -> Array:
        """The result, the same of |x|, the largest |x| that a kernel may touch, its count of axes, and its drift."""
        blends, drift = [], np.zeros(())
        for axis, ramp, outputs in steps:
            (cell, remainder), (first, last) = ramp.split(outputs), ramp.choices(outputs, "floor")
            # The two that are blended, then those that kernels touch: they clamp the coordinate, and then add 1.
            cells = np.stack([cell, cell + 1, first, first + 1, np.maximum(last, 0) + 1]).clip(0, ramp.length - 1)
            needed, cells = np.unique_inverse(cells)
            x, upright = _cells(x, axis, needed), (-1, *[1] * (x.ndim - 1 - axis))
            blends.append((axis, cells[:2], (remainder / ramp.unit).reshape(upright), cells[2:]))
            drift = drift + ramp.drift(outputs).reshape(upright)
        value = as_float64(x)
        magnitude = nearby = np.abs(value)
        for axis, pair, weight, touched in blends:
            value, magnitude = (_blend(each, axis, pair, weight) for each in (value, magnitude))
            nearby = reduce(np.maximum, (_cells(nearby, axis, cells) for cells in touched))
        # Neighbours differ by at most twice the largest, so that is the steepest slope that a drift can climb.
        return np.stack([value, magnitude, nearby, np.broadcast_to(len(steps), value.shape), 2 * drift * nearby])

    def exact(self, stack: Array) -> Array:
        return np.asarray(stack[0])

    def magnitude(self, stack: Array) -> Array | None:
        return stack[1] if self.mode == "linear" else None

    def scale(self, stack: Array) -> Array:
        if self.mode == "linear":
            return np.asarray(np.fmax(stack[2], 1.0))
        # The other cell at a tie may hold anything.
        return np.asarray(np.fmax(super().scale(stack), 2 * (stack[2] - stack[1]) / CEILING))

    @property
    def errors(self) -> ErrorModel:
        return ErrorModel(
            other_references=self._beside_non_finite, accurate_gap=self._accurate_gap, faults=resize_faults
        )

    def _beside_non_finite(self, storage: Format, *operands: Array) -> Iterator[Array]:
        """A neighbour that is not finite spoils the usual formulas even at a weight of 0. A tie may pick a NaN."""
        if self.mode == "nearest":
            if (undefined := np.isnan(operands[0][3])).any():
                yield np.where(undefined, np.nan, operands[0][0])
        elif (spoiled := ~np.isfinite(operands[0][2])).any():
            value = operands[0][0]
            yield np.where(spoiled, np.nan, value)
            yield from (np.where(spoiled & np.isfinite(value), end, value) for end in (-np.inf, np.inf))

    def _accurate_gap(self, storage: Format, *operands: Array) -> Array | None:
        """GPUs flush each subnormal input and product."""
        return storage.tiny * 4 * operands[0][3] if storage.may_flush and self.mode == "linear" else None

    def formulas(self, stack: Range) -> Sequence[Range]:
        if self.mode == "nearest":
            _, low, high, _ = planes(stack)
            return [Range(low.low, high.high, stack.arithmetic)]
        value, _, nearby, axes, drift = planes(stack)
        # a + t (b - a) errs in proportion to the larger neighbour, whatever its weight.
        roundings = 1 + _BLEND_ULPS * axes.high
        # Each cell's term can be flushed once. The inputs count as one more, since their weights add up to 1.
        flushed = (1 + 2**axes.high) * stack.arithmetic.format.tiny
        return [value.widened_at(nearby.high, roundings).widened(absolute=flushed + drift.high)]

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        shape, ramps = pipeline.shape, self._ramps(pipeline.shape)
        if self.mode == "nearest":
            ramps = {axis: ramp.rounded(self.rounding) for axis, ramp in ramps.items()}
        functor = "blend" if self.mode == "linear" else "move"
        gather = Gather(functor, pipeline.stored(), axes_of(shape, ramps), overlaps=True)
        pipeline.produce(self.output_shapes(shape)[0], gather.passes, reads=1)

    def default_shapes(self) -> Sequence[tuple[Shape, ...]]:
        return suited(self, [*IMAGE_SHAPES[:-1], (1, 64, 56, 56)])


def _cells(x: Array, axis: int, cells: Array) -> Array:
    """Past either end, the edge repeats."""
    cells = cells.clip(0, x.shape[axis] - 1)
    return x.take(cells, axis) if x.flags.c_contiguous else along(x, axis, cells)


def _blend(x: Array, axis: int, pair: Array, weight: Array) -> Array:
    left, right = (_cells(x, axis, cells) for cells in pair)
    left *= 1 - weight
    right *= weight
    if not weight.all():  # the cell beyond may not be finite
        np.copyto(right, -0.0, where=weight == 0)
    left += right
    return left
