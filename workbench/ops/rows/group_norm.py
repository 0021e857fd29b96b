"""Group norm."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from workbench.core.blocks import Block, cut
from workbench.core.bounds import Range
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Arrays, Shape
from workbench.ops.base import Operator
from workbench.ops.errors import ErrorModel
from workbench.ops.faults.norms import group_norm_faults
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.stages import Operand, RowReduction, Stage
from workbench.ops.parameters import Real, Whole, operator
from workbench.ops.rows.layer_norm import LayerNorm
from workbench.ops.spatial.images import OverImages


@dataclass(frozen=True)
class _GroupRows(RowReduction):
    """Each image is `groups` rows. With channels last, a row is `width` neighbouring channels of every cell."""

    groups: int = 1
    interleaved: bool = False

    def geometry(self, shape: Shape) -> tuple[int, int, int]:
        if self.interleaved:
            return shape[0], math.prod(shape[1:-1]), shape[-1]
        return shape[0] * self.groups, math.prod(shape[1:]) // self.groups, 1


@operator
class GroupNorm(OverImages):
    """A layer norm of each group of channels in each image. The inputs are x, and a scale and a bias for each channel.

        wb.GroupNorm(groups=32)

    With as many groups as channels, it is instance norm.
    """

    kind: ClassVar[str] = "group_norm"

    groups: Annotated[Whole, Field(ge=1)] = 1
    epsilon: Annotated[Real, Field(ge=0)] = 1e-5
    channels_last: bool = False

    @classmethod
    def examples(cls) -> Sequence[Operator]:
        return [cls(2)]

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("x", "scale", "bias")

    @cached_property
    def _norm(self) -> LayerNorm:
        """A block never holds more than one group, so this is the mathematics of a block."""
        return LayerNorm(axis=1, epsilon=self.epsilon)

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        channels = self.channels_first(shapes[0])[1:2]
        if not channels or channels[0] % self.groups:
            raise ArgumentError(f"x has shape {shapes[0]}. It needs channels that divide into {self.groups} group(s).")
        for name, shape in zip(self.input_names[1:], shapes[1:], strict=True):
            if shape != channels:
                raise ArgumentError(f"{name} has shape {shape}. It must be {channels}: one value for each channel.")
        return shapes[:1]

    def row_axes(self, shape: Shape) -> tuple[int, ...]:
        return self._norm.row_axes(shape)

    def blocks(self, inputs: Arrays, shape: Shape, uncut_axes: Collection[int]) -> list[Block]:
        images, channels, *space = self.channels_first(shape)
        width = channels // self.groups
        return [
            self.as_stored((some, slice(first, first + width), *rest))
            for some, _, *rest in cut((images, width, *space), self.row_axes(shape))
            for first in range(0, channels, width)
        ]

    def operands(self, inputs: Arrays, block: Block) -> Arrays:
        aligned = self.as_stored((1, -1, *[1] * (len(block) - 2)))
        return super().operands((inputs[0], *(other.reshape(aligned) for other in inputs[1:])), block)

    def exact(self, *operands: Array) -> Array:
        return self._norm.exact(*operands)

    def magnitude(self, *operands: Array) -> Array:
        return self._norm.magnitude(*operands)

    def scale(self, *operands: Array) -> Array:
        return self._norm.scale(*operands)

    def formulas(self, *operands: Range) -> Sequence[Range]:
        return self._norm.formulas(*operands)

    @property
    def errors(self) -> ErrorModel:
        return replace(self._norm.errors, faults=partial(group_norm_faults, norm=self._norm))

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        _, channels, *space = self.channels_first(pipeline.shape)
        interleaved = self.channels_last and self.groups > 1 and math.prod(space) > 1
        rows = self._norm.reduction(pipeline, channels // self.groups * math.prod(space))
        width = channels // self.groups if interleaved else 1
        pipeline.rows(
            _GroupRows(rows.functor, rows.axes, rows.uniforms, width=width, groups=self.groups, interleaved=interleaved)
        )
        for name, operand in zip(("weight", "bias"), operands, strict=True):
            aligned = operand.reshaped(self.as_stored((1, channels, *[1] * len(space))))
            pipeline.stage(Stage("functors/affine.glsl", f"apply_{name}", {name: aligned}))

    def default_shapes(self) -> Sequence[tuple[Shape, ...]]:
        sizes = (1, 2, 3, 5), (2, 3, 7, 7), (3, 5, 13, 27), (2, 1, 129), (1, 8, 56, 56)
        return [(self.as_stored((images, width * self.groups, *space)),) for images, width, *space in sizes]

    def input_shapes(self, *given: Shape) -> tuple[Shape, ...]:
        return given + (self.channels_first(given[0])[1:2],) * (len(self.input_names) - len(given))

    def generate(self, position: int, shape: Shape, pattern: str, random: np.random.Generator) -> Array:
        """Each group of each image is one row of the pattern."""
        if position:
            return super().generate(position, shape, pattern, random)
        shape = self.channels_first(shape)
        rows = super().generate(0, (shape[0] * self.groups, math.prod(shape[1:]) // self.groups), pattern, random)
        return self.view_as_stored(rows.reshape(shape))
