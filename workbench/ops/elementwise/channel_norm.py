"""Normalisation by statistics that are given for each channel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from workbench.core.blocks import Block
from workbench.core.bounds import Range
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Arrays, Shape, wrap_axis
from workbench.ops.errors import ErrorModel
from workbench.ops.families import Elementwise
from workbench.ops.faults.elementwise import channel_faults
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.stages import Argument, Operand, Stage
from workbench.ops.parameters import Real, Whole, f32, operator
from workbench.ops.spatial.images import IMAGE_SHAPES, AlongChannels, suited

_FUNCTOR = "functors/channel_norm.glsl"


class PerChannel(AlongChannels, Elementwise):
    """Every input after the first holds one value for each position along `axis`."""

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        channels = shapes[0][wrap_axis(self.axis, shapes[0])]
        for name, shape in zip(self.input_names[1:], shapes[1:], strict=True):
            if shape != (channels,):
                raise ArgumentError(
                    f"{name} has shape {shape}. It needs shape {(channels,)}: "
                    f"one value for each channel along axis {self.axis} of shape {shapes[0]}."
                )
        return shapes[:1]

    def _aligned(self, channels: Shape, rank: int) -> Shape:
        """The shape in which a value for each channel broadcasts along `axis`."""
        return channels + (1,) * (rank - 1 - self.axis % rank)

    def operands(self, inputs: Arrays, block: Block) -> Arrays:
        x, *others = inputs
        return super().operands(
            (x, *(other.reshape(self._aligned(other.shape, len(block))) for other in others)), block
        )

    @property
    def errors(self) -> ErrorModel:
        return replace(super().errors, faults=channel_faults)

    def _arguments(self, pipeline: Pipeline, operands: Sequence[Operand]) -> dict[str, Argument]:
        shape = self._aligned(operands[0].spec.shape, len(pipeline.shape))
        return {name: operand.reshaped(shape) for name, operand in zip(self.input_names[1:], operands, strict=True)}

    def default_shapes(self) -> Sequence[tuple[Shape, ...]]:
        return suited(self, [(7, 127), *IMAGE_SHAPES])

    def input_shapes(self, *given: Shape) -> tuple[Shape, ...]:
        # A shape that has no such axis is left for `output_shapes` to refuse.
        return given + (given[0][self.axis :][:1],) * (len(self.input_names) - len(given))

    def generate(self, position: int, shape: Shape, pattern: str, random: np.random.Generator) -> Array:
        if (name := self.input_names[position]) in ("variance", "std"):
            dead = name == "variance" and pattern == "tiny"  # where epsilon matters
            return np.exp(random.standard_normal(shape, np.float32)) * np.float32(1e-5 if dead else 1)
        return super().generate(position, shape, pattern, random)


def _scaled_and_shifted(x: Array, gain: Array, shift: Array) -> Array:
    """Overwrites `x`."""
    x *= gain
    x += shift
    return x


@operator
class BatchNormalization(PerChannel):
    """scale × (x - mean) / sqrt(variance + epsilon) + bias for each channel along `axis`, as in inference.

        wb.check(wb.BatchNormalization(epsilon=1e-3), shape=(1, 8, 16, 16))

    The inputs are x, scale, bias, mean and variance.
    """

    kind: ClassVar[str] = "batch_normalization"

    epsilon: Annotated[Real, Field(ge=0)] = 1e-5
    axis: Whole = 1
    channels_last: bool = False

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("x", "scale", "bias", "mean", "variance")

    def _gain(self, scale: Array, variance: Array) -> Array:
        return np.asarray(scale / np.sqrt(variance + f32(self.epsilon)))

    def exact(self, x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> Array:
        return _scaled_and_shifted(x - mean, self._gain(scale, variance), bias)

    def magnitude(self, x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> Array:
        return _scaled_and_shifted(np.abs(x) + np.abs(mean), np.abs(self._gain(scale, variance)), np.abs(bias))

    def scale(self, x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> Array:
        size = np.abs((x - mean) * self._gain(scale, variance))
        return np.asarray(np.maximum(size, np.abs(scale)) + np.abs(bias))

    def formulas(self, x: Range, scale: Range, bias: Range, mean: Range, variance: Range) -> Sequence[Range]:
        deviation = (variance + f32(self.epsilon)).sqrt()
        gain = scale / deviation
        return [(x - mean) / deviation * scale + bias, (x - mean) * gain + bias, x * gain + (bias - mean * gain)]

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        arguments = self._arguments(pipeline, operands) | {"epsilon": f32(self.epsilon)}
        steps: dict[str, Sequence[str]] = {"batch_normalize": list(arguments)}
        if pipeline.options.limits.max_blocks < len(operands) + 2:
            steps = {"centred": ["mean"], "stretched": ["scale", "variance", "epsilon"], "biased": ["bias"]}
        for function, names in steps.items():
            pipeline.stage(Stage(_FUNCTOR, function, {name: arguments[name] for name in names}))


@operator
class ChannelNormalize(PerChannel):
    """(x - mean) / std for each channel along `axis`. The inputs are x, mean and std.

    wb.check(wb.ChannelNormalize(), shape=(1, 3, 16, 16))
    """

    kind: ClassVar[str] = "channel_normalize"

    axis: Whole = 1
    channels_last: bool = False

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("x", "mean", "std")

    def exact(self, x: Array, mean: Array, std: Array) -> Array:
        return np.asarray((x - mean) / std)

    def magnitude(self, x: Array, mean: Array, std: Array) -> Array:
        return np.asarray((np.abs(x) + np.abs(mean)) / np.abs(std))

    def scale(self, x: Array, mean: Array, std: Array) -> Array:
        return np.asarray(np.maximum(np.abs(self.exact(x, mean, std)), 1.0))

    def formulas(self, x: Range, mean: Range, std: Range) -> Sequence[Range]:
        return [(x - mean) / std, x / std - mean / std]

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        pipeline.stage(Stage(_FUNCTOR, "channel_normalize", self._arguments(pipeline, operands)))
