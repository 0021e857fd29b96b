"""Convolution in one to three dimensions, with groups."""

import math
from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from workbench.core.blocks import Block, Place, gather, positions
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Arrays, Shape, ceil_div
from workbench.core.ulp import F32, Format
from workbench.ops.base import Operator
from workbench.ops.errors import ErrorModel
from workbench.ops.faults.products import convolution_faults
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.stages import Operand
from workbench.ops.kernels.windows import Padding, Slide, Steps, for_each_axis, reduce_windows, slides, span, windows
from workbench.ops.linear.convolver import Convolver
from workbench.ops.linear.products import SumOfProducts, balanced_blocks, random_weights, require_summable
from workbench.ops.parameters import Whole, operator
from workbench.ops.spatial.images import OverImages

# For each rank: images, input channels, output channels, the image's lengths, and the window's.
_DEFAULT_SIZES: dict[int, list[tuple[int, int, int, Shape, Shape]]] = {
    1: [(1, 2, 3, (9,), (3,)), (2, 4, 6, (50,), (5,)), (2, 32, 32, (256,), (3,))],
    2: [
        (1, 2, 3, (5, 7), (3, 3)),
        (2, 3, 16, (17, 18), (3, 5)),
        (1, 64, 32, (8, 8), (1, 1)),
        (2, 32, 32, (28, 28), (3, 3)),
    ],
    3: [(1, 2, 3, (4, 5, 6), (2, 3, 3)), (2, 8, 16, (8, 8, 8), (3, 3, 3))],
}
_WINOGRAD_TILE = 6  # outputs along each axis, in the largest form that runtimes use
_WINOGRAD_ULPS = 8  # its RMS error, at the weights' norm times the tile's largest input
_WIDE_GROUP = 8  # output channels from which a group is worth blocks of its own


class SlidingProduct(OverImages, SumOfProducts):
    """What a convolution and a transposed one share. Private methods see the channels first."""

    groups: int
    bias: bool

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("x", "weights", "bias")[: 2 + self.bias]

    def _groups(self, x: Shape) -> int:
        return self.groups

    @abstractmethod
    def _output_shape(self, x: Shape, weights: Shape) -> Shape:
        """Raises `ArgumentError` for weights that do not suit x."""

    @abstractmethod
    def _filters(self, weights: Array, outputs: slice | Array) -> Array:
        """The weights of those output channels, as outputs × channels of a group × window."""

    @abstractmethod
    def _windows(self, x: Array, window: Shape, space: Block) -> Array:
        """What the taps meet at the positions `space`, as images × channels × space × window."""

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        x, weights, *bias = shapes
        if not 3 <= len(x) <= 5:
            raise ArgumentError(f"x has shape {x}. {self.label} takes images, channels and 1 to 3 spatial axes.")
        x = self.channels_first(x)
        if x[1] % (groups := self._groups(x)):
            raise ArgumentError(f"x has {x[1]} channels, which do not divide into {groups} groups.")
        shape = self._output_shape(x, weights)
        require_summable(x[1] // groups * math.prod(weights[2:]))
        if bias and bias[0] != shape[1:2]:
            raise ArgumentError(f"bias has shape {bias[0]}. It must be {shape[1:2]}: one for each output channel.")
        return (self.as_stored(shape),)

    def blocks(self, inputs: Arrays, shape: Shape, uncut_axes: Collection[int]) -> list[Block]:
        x, order = self.channels_first(inputs[0].shape), self.channels_first(tuple(range(len(shape))))
        shape, uncut_axes = self.channels_first(shape), [order.index(axis) for axis in uncut_axes]
        groups = self._groups(x)
        terms, width = x[1] // groups * math.prod(inputs[1].shape[2:]), shape[1] // groups
        if groups > 1 and (width < _WIDE_GROUP or 1 in uncut_axes):
            return list(map(self.as_stored, balanced_blocks(shape, uncut_axes, terms, ([1], range(len(shape))))))
        factors = [1], [0, *range(2, len(shape))]
        return [
            self.as_stored((images, slice(first + span(own).start, first + span(own).stop), *rest))
            for images, own, *rest in balanced_blocks((shape[0], width, *shape[2:]), uncut_axes, terms, factors)
            for first in range(0, shape[1], width)
        ]

    def operands(self, inputs: Arrays, block: Block) -> Arrays:
        """Patches as images × groups × k × space, and weights as groups × outputs × k."""
        x, weights, *bias = self.view_channels_first(inputs[0]), *inputs[1:]
        (images, outputs, *space), axes = self.channels_first(block), x.ndim - 2
        filters = self._filters(weights, outputs)
        group_of = positions(outputs) // (self._output_shape(x.shape, weights.shape)[1] // self._groups(x.shape))
        # The block may hold groups in part, so it takes a group's patches once for every `width` outputs.
        width = int(np.gcd.reduce(np.unique_counts(group_of).counts))
        groups, terms = group_of[::width], math.prod(filters.shape[1:])
        channels = (groups[:, None] * filters.shape[1] + np.arange(filters.shape[1])).ravel()
        first, end = (channels[0], channels[-1] + 1) if terms else (0, 0)
        view = self._windows(x[images, first:end], weights.shape[2:], tuple(space))
        if len(channels) != end - first or (np.diff(groups) != 1).any():
            view = view[:, channels - first]
        taps_first = np.moveaxis(view, range(-axes, 0), range(2, 2 + axes))
        patches = np.ascontiguousarray(taps_first).reshape(len(view), len(groups), terms, *view.shape[2 : 2 + axes])
        own = filters.astype(np.float64).reshape(len(groups), width, terms)
        return (
            patches,
            own,
            *(c[outputs].astype(np.float64).reshape(self.as_stored((1, -1, *[1] * axes))) for c in bias),
        )

    def separate_sums(self, operands: Arrays, shape: Shape, place: Place) -> tuple[Arrays, Shape]:
        (patches, filters, *bias), (image, output, *space) = operands, self.channels_first(place)
        (group, own), cell = np.divmod(output, filters.shape[1]), [1] * len(space)
        line = self.as_stored((1, len(image), *cell))
        terms = np.moveaxis(patches, 2, -1)[image, group, *space].reshape(1, len(image), patches.shape[2], *cell)
        return (terms, filters[group, own, None], *(gather(c, shape, place).reshape(line) for c in bias)), line

    def contract(self, a: Array, b: Array) -> Array:
        sums: Array = b @ a.reshape(*a.shape[:3], math.prod(a.shape[3:]))
        return self.view_as_stored(sums.reshape(len(a), -1, *a.shape[3:]))

    def terms(self, a: Array, b: Array) -> int:
        return int(b.shape[-1])

    def generate(self, position: int, shape: Shape, pattern: str, random: np.random.Generator) -> Array:
        if position == 1:
            return random_weights(shape, pattern, random, math.prod(shape[1:]))
        return super().generate(position, shape, pattern, random)


@operator
class Convolution(SlidingProduct):
    """Slides `weights` over `x`, unflipped, and adds a bias for each output channel. Padding is zeros.

        wb.Convolution(stride=2, padding=1)

    `x` is (images, channels, *space) and `weights` is (outputs, channels / groups, *window), with 1 to 3 spatial axes.
    `stride`, `padding` and `dilation` are a number or one entry for each axis. An entry of `padding` may be
    (before, after), and the whole of it "same_upper" or "same_lower". `depthwise` makes each channel a group.
    `channels_last` moves the channels of x and of the output to the end. The weights keep their order.
    """

    kind: ClassVar[str] = "convolution"

    stride: Steps = 1
    padding: Padding = 0
    dilation: Steps = 1
    groups: Annotated[Whole, Field(ge=1)] = 1
    depthwise: bool = False
    bias: bool = True
    channels_last: bool = False

    def __post_init__(self) -> None:
        if self.depthwise and self.groups != 1:
            raise ArgumentError("depthwise already makes each channel a group, so leave groups out")

    @property
    def label(self) -> str:
        return "depthwise_convolution" if self.depthwise else self.kind

    @classmethod
    def examples(cls) -> Sequence[Operator]:
        return [cls(), cls(depthwise=True)]

    def _groups(self, x: Shape) -> int:
        return max(1, x[1]) if self.depthwise else self.groups

    def _slides(self, space: Shape, window: Shape) -> tuple[Slide, ...]:
        return slides(space, window, self.stride, self.padding, self.dilation)

    def _output_shape(self, x: Shape, weights: Shape) -> Shape:
        groups = self._groups(x)
        if len(weights) != len(x) or weights[1] * groups != x[1] or weights[0] % groups or 0 in weights[2:]:
            outputs = f"a multiple of {groups}" if groups > 1 else "outputs"
            raise ArgumentError(
                f"weights has shape {weights}. For x of shape {self.as_stored(x)} in {groups} group(s) it must be "
                f"({outputs}, {x[1] // groups}) and then the window's {len(x) - 2} length(s), each at least 1."
            )
        return x[0], weights[0], *(slide.count for slide in self._slides(x[2:], weights[2:]))

    def _filters(self, weights: Array, outputs: slice | Array) -> Array:
        return weights[outputs]

    def _windows(self, x: Array, window: Shape, space: Block) -> Array:
        return windows(x, self._slides(x.shape[2:], window), space)

    @property
    def errors(self) -> ErrorModel:
        return replace(super().errors, fast_algorithm_error=self._winograd_error, faults=convolution_faults)

    def _winograd_error(self, inputs: Arrays, block: Block, computed_in: Format) -> Array | None:
        """Winograd's transforms mix a whole tile, so an output errs by the size of cells outside its own window."""
        x, weights = self.view_channels_first(inputs[0]), inputs[1]
        geometry, groups = self._slides(x.shape[2:], weights.shape[2:]), self._groups(x.shape)
        if computed_in is not F32 or any((slide.size, slide.stride, slide.dilation) != (3, 1, 1) for slide in geometry):
            return None
        (images, outputs, *space), reach = self.channels_first(block), _WINOGRAD_TILE - 1
        group_of = positions(outputs) // (len(weights) // groups)
        used, group_of = np.unique(group_of, return_inverse=True)
        channels = (used[:, None] * weights.shape[1] + np.arange(weights.shape[1])).ravel()
        tiles = [replace(slide, size=3 + 2 * reach, before=slide.before + reach) for slide in geometry]
        largest = reduce_windows(x[images][:, channels], tiles, tuple(space), np.square, np.fmax, 0.0)
        by_group = largest.reshape(len(largest), len(used), weights.shape[1], -1)
        filters = np.square(weights[outputs], dtype=np.float64).sum(tuple(range(2, weights.ndim)))
        squares = np.concatenate([filters[group_of == group] @ by_group[:, group] for group in range(len(used))], 1)
        error = _WINOGRAD_ULPS * F32.eps * np.sqrt(squares)
        return self.view_as_stored(error.reshape(*error.shape[:2], *largest.shape[2:]))

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        x, (weights, *bias) = self.channels_first(pipeline.shape), operands
        geometry = self._slides(x[2:], weights.spec.shape[2:])
        convolver = Convolver(weights=weights, bias=bias[0] if bias else None, slides=geometry, groups=self._groups(x))
        if self.channels_last and convolver.takes_channels_last(pipeline):
            convolver.lower(pipeline, channels_last=True)
        else:
            with self.transposed(pipeline):
                convolver.lower(pipeline, channels_last=False)

    # Test cases

    def default_shapes(self) -> Sequence[tuple[Shape, ...]]:
        """In as many spatial axes as the parameters have entries, and else in two."""
        axes = next((len(value) for value in (self.stride, self.padding, self.dilation) if isinstance(value, tuple)), 2)
        found, dilation = [], for_each_axis("dilation", self.dilation, axes)
        for images, channels, outputs, lengths, window in _DEFAULT_SIZES.get(axes, []):
            groups = channels if self.depthwise else self.groups
            width, each = ceil_div(channels, groups), 1 if self.depthwise else ceil_div(outputs, groups)
            space = (max(length, gap * taps) for length, gap, taps in zip(lengths, dilation, window, strict=True))
            found.append((self.as_stored((images, width * groups, *space)), (each * groups, width, *window)))
        return found

    def input_shapes(self, *given: Shape) -> tuple[Shape, ...]:
        """Left out, the weights keep the channels, with a window of up to 3 along each axis."""
        if len(given) == 1:
            x = self.channels_first(given[0]) + (1,) * (2 - len(given[0]))
            given += ((x[1], x[1] // self._groups(x), *(min(3, max(1, length)) for length in x[2:])),)
        return given + (given[1][:1],) * (len(self.input_names) - len(given))
