"""Transposed convolution, also called deconvolution."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from workbench.core.blocks import Block, positions
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Shape, ceil_div
from workbench.ops.base import Operator
from workbench.ops.errors import ErrorModel
from workbench.ops.faults.products import transposed_convolution_faults
from workbench.ops.kernels.gather import Gather
from workbench.ops.kernels.gather_schedule import Axis
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.product.factors import Matrices
from workbench.ops.kernels.product.passes import Product
from workbench.ops.kernels.stages import Operand, Stage, Uniform
from workbench.ops.kernels.totals import Total
from workbench.ops.kernels.windows import Margin, Padding, Slide, Steps, for_each_axis, span, windows
from workbench.ops.linear.convolution import SlidingProduct
from workbench.ops.parameters import Whole, operator

MAX_OVERLAPS = 1024  # windows that reach one output; an invocation loops over them all


@operator
class TransposedConvolution(SlidingProduct):
    """Each cell of `x` adds its multiple of `weights` to the output, `stride` apart. `padding` crops the result.

        wb.TransposedConvolution(stride=2, padding=1)

    `x` is (images, channels, *space) and `weights` is (channels, outputs / groups, *window), as in ONNX and PyTorch.
    `output_padding` adds positions at the end of each axis. "same_upper" and "same_lower" crop the output to `stride`
    times the input. `channels_last` moves the channels of x and of the output to the end.
    """

    kind: ClassVar[str] = "transposed_convolution"

    stride: Steps = 1
    padding: Padding = 0
    output_padding: Margin | tuple[Margin, ...] = 0
    dilation: Steps = 1
    groups: Annotated[Whole, Field(ge=1)] = 1
    bias: bool = True
    channels_last: bool = False

    @classmethod
    def examples(cls) -> Sequence[Operator]:
        return [cls(stride=2)]

    def _slides(self, space: Shape, window: Shape) -> list[Slide]:
        """Those of the convolution that this transposes: their `length` is the output's, and `count` the input's."""
        named = {"stride": self.stride, "dilation": self.dilation, "output_padding": self.output_padding}
        steps = (for_each_axis(name, value, len(space)) for name, value in named.items())
        margins = for_each_axis("padding", 0 if isinstance(self.padding, str) else self.padding, len(space))
        found = []
        for count, taps, margin, stride, dilation, extra in zip(space, window, margins, *steps, strict=True):
            uncropped = (count - 1) * stride + dilation * (taps - 1) + 1 + extra
            before, after = margin if isinstance(margin, tuple) else (margin, margin)
            if isinstance(self.padding, str):
                before = (max(0, uncropped - count * stride) + (self.padding == "same_lower")) // 2
                after = uncropped - count * stride - before
            if not (count and before + after < uncropped < 2**31):
                raise ArgumentError(
                    f"An axis of length {count} spreads to {max(0, uncropped):,} positions, and padding crops "
                    f"{before + after}. It must have a cell, leave a position, and spread to fewer than 2**31."
                )
            found.append(Slide(uncropped - before - after, taps, stride, dilation, before, after, count))
        if math.prod(map(_overlaps, found)) > MAX_OVERLAPS:
            raise ArgumentError(f"More than the limit of {MAX_OVERLAPS:,} windows of {window} overlap at this stride.")
        return found

    def _output_shape(self, x: Shape, weights: Shape) -> Shape:
        if len(weights) != len(x) or weights[0] != x[1] or 0 in weights[2:]:
            raise ArgumentError(
                f"weights has shape {weights}. For x of shape {self.as_stored(x)} it must be "
                f"({x[1]}, outputs / groups) and then the window's {len(x) - 2} length(s), each at least 1."
            )
        return x[0], weights[1] * self.groups, *(slide.length for slide in self._slides(x[2:], weights[2:]))

    def _filters(self, weights: Array, outputs: slice | Array) -> Array:
        group, own = np.divmod(positions(outputs), weights.shape[1])
        return weights.reshape(self.groups, len(weights) // self.groups, *weights.shape[1:])[group, :, own]

    def _windows(self, x: Array, window: Shape, space: Block) -> Array:
        """A tap that falls between two cells, or outside them, meets a zero."""
        cells, lands, lengths, geometry, parts = [], [], [], [], []
        for slide, part in zip(self._slides(x.shape[2:], window), space, strict=True):
            # Set `stride` apart among zeros, the cells give the windows of a convolution, with their taps reversed.
            outputs = span(part)
            first, length = outputs.start + slide.before - slide.extent + 1, len(outputs) + slide.extent - 1
            start = max(0, ceil_div(first, slide.stride))
            count = max(0, min(slide.count, ceil_div(first + length, slide.stride)) - start)
            cells.append(slice(start, start + count))
            lands.append(slice(at := start * slide.stride - first, at + count * slide.stride, slide.stride))
            lengths.append(length)
            geometry.append(Slide(length, slide.size, 1, slide.dilation, 0, 0, len(outputs)))
            parts.append(slice(0, len(outputs)) if isinstance(part, slice) else part - outputs.start)
        spread = np.zeros((*x.shape[:2], *lengths))
        spread[:, :, *lands] = x[:, :, *cells]
        return np.flip(windows(spread, geometry, tuple(parts)), tuple(range(-len(space), 0)))

    @property
    def errors(self) -> ErrorModel:
        return replace(super().errors, faults=transposed_convolution_faults)

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        """A matrix product gives each cell's share of each tap, and a gather adds those up. No product is wasted."""
        with self.transposed(pipeline):
            x, (weights, *bias) = pipeline.stored(), operands
            (images, channels, *space), window = x.spec.shape, weights.spec.shape[2:]
            shape, slides = self._output_shape(x.spec.shape, weights.spec.shape), self._slides(tuple(space), window)
            batches, depth = (images, self.groups), channels // self.groups
            rows, cells = math.prod(weights.spec.shape[1:]), math.prod(space)
            left = Matrices(weights.reshaped((self.groups, depth, rows)), False, batches)
            right = Matrices(x.reshaped((*batches, depth, cells)), False, batches)
            Product(left, right).lower(pipeline, (*batches, rows, cells))
            pipeline.produce(shape, _overlap_add(pipeline, shape, slides).passes, reads=1)
            for operand in bias:
                added = operand.reshaped(shape[1:2] + (1,) * len(space))
                pipeline.stage(Stage("functors/affine.glsl", "apply_bias", {"bias": added}))

    def default_shapes(self) -> Sequence[tuple[Shape, ...]]:
        steps = self.stride, self.padding, self.output_padding, self.dilation
        axes = next((len(value) for value in steps if isinstance(value, tuple)), 2)
        sizes = (1, 2, 3, (5, 4, 7), 2), (2, 3, 5, (4, 9, 6), 3), (1, 16, 8, (3, 14, 14), 4)
        return [
            (
                self.as_stored((n, channels * self.groups, *space[-axes:])),
                (channels * self.groups, outputs, *[taps] * axes),
            )
            for n, channels, outputs, space, taps in sizes
        ]

    def input_shapes(self, *given: Shape) -> tuple[Shape, ...]:
        """Left out, the weights keep the channels, with a window of 3 along each axis."""
        if len(given) == 1:
            x = self.channels_first(given[0]) + (1,) * (2 - len(given[0]))
            given += ((x[1], x[1] // self.groups, *[3] * len(x[2:])),)
        outputs = tuple(each * self.groups for each in given[1][1:2])
        return given + (outputs,) * (len(self.input_names) - len(given))


def _overlaps(slide: Slide) -> int:
    return min(ceil_div(slide.extent, slide.stride), ceil_div(slide.length + slide.before, slide.stride))


def _overlap_add(pipeline: Pipeline, shape: Shape, slides: Sequence[Slide]) -> Gather:
    """Over the pipeline's value, which holds taps × positions products for each plane of the output."""
    taps, cells = [slide.size for slide in slides], [slide.count for slide in slides]
    plane, planes = math.prod(taps) * math.prod(cells), math.prod(shape[:2])
    uniforms: dict[str, Uniform] = {}
    for axis, slide in enumerate(slides):
        own = {"taps": slide.size, "positions": slide.count, "spacing": slide.stride, "tap_spacing": slide.dilation}
        own |= {"cropped": slide.before, "overlaps": _overlaps(slide), "position_pitch": math.prod(cells[axis + 1 :])}
        own["tap_pitch"] = math.prod(taps[axis + 1 :]) * math.prod(cells)
        uniforms |= {f"{name}{axis}": value for name, value in own.items()}
    # Any output may read anywhere in its plane, like a window that spans the plane and never moves.
    spatial = [
        Axis(slide.length, plane, int(not axis), Slide(plane, plane, 0, 1, 0, 0, slide.length))
        for axis, slide in enumerate(slides)
    ]
    total = Total("cells", compensated=pipeline.options.math == "careful" and pipeline.stores_f32)
    defines = {"total": total, "spatial_axes": len(slides)}
    return Gather("overlap_add", pipeline.stored(), [Axis(planes, planes, plane), *spatial], defines, uniforms)
