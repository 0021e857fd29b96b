"""Layer norm and RMS norm, on the row skeleton."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from workbench.core.blocks import Block, row_products
from workbench.core.bounds import Range, envelope
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Arrays, Shape, wrap_axis
from workbench.core.ulp import Format
from workbench.ops.base import Operator
from workbench.ops.errors import ErrorModel, RowErrors
from workbench.ops.faults.norms import norm_faults
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.stages import Operand, RowFunctor, RowReduction, Stage, declarations
from workbench.ops.parameters import Real, Whole, f32, operator


@operator
class RMSNorm(Operator):
    """x / sqrt(mean(x²) + epsilon) × weight, over all the axes from `axis` on. The weight broadcasts to x.

    wb.check(wb.RMSNorm(epsilon=1e-6), shape=(8, 768))
    """

    kind: ClassVar[str] = "rms_norm"
    centred: ClassVar[bool] = False

    axis: Whole = -1
    epsilon: Annotated[Real, Field(ge=0)] = 1e-5
    weight: bool = True

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("x", "weight") if self.weight else ("x",)

    def row_axes(self, shape: Shape) -> tuple[int, ...]:
        return tuple(range(wrap_axis(self.axis, shape), len(shape)))

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        x = shapes[0]
        wrap_axis(self.axis, x)
        for name, shape in zip(self.input_names, shapes, strict=True):
            if len(shape) > len(x) or any(n not in (1, m) for n, m in zip(shape[::-1], x[::-1], strict=False)):
                raise ArgumentError(f"{name} has shape {shape}, which does not broadcast to x's {x}.")
        return (x,)

    def input_shapes(self, *given: Shape) -> tuple[Shape, ...]:
        return given + (given[0][self.axis :],) * (len(self.input_names) - len(given))

    def mean(self, x: Array) -> Array:
        return np.asarray(x.mean(self.row_axes(x.shape), keepdims=True))

    def deviations(self, x: Array) -> Array:
        return x - self.mean(x) if self.centred else x

    def inverse_deviation(self, deviations: Array) -> Array:
        first = self.row_axes(deviations.shape)[0]
        rows = deviations.reshape(*deviations.shape[:first], -1)
        squares = row_products(rows, rows).reshape(rows.shape[:-1] + (1,) * (deviations.ndim - first))
        return np.asarray(1 / np.sqrt(squares / rows.shape[-1] + f32(self.epsilon)))

    def _affine(self, y: Any, others: Sequence[Any]) -> Any:
        """The weight and the bias, on a range, or on an array that it overwrites."""
        if self.weight:
            y *= others[0]
        if len(others) > self.weight:
            y += others[-1]
        return y

    def normalised(self, x: Array) -> Array:
        deviations = self.deviations(x)
        return np.multiply(deviations, self.inverse_deviation(deviations), out=None if deviations is x else deviations)

    def exact(self, x: Array, *others: Array) -> Array:
        return np.asarray(self._affine(self.normalised(x), others))

    def _directions(self, reference: Array, x: Array, *others: Array) -> Sequence[Array]:
        """An error in the variance scales the row before its bias, and one in the mean shifts it before its weight."""
        named = dict(zip(self.input_names[1:], others, strict=True))
        scaled = reference - named["bias"] if "bias" in named else reference
        return [scaled, named.get("weight", np.ones(()))] if self.centred else [scaled]

    def _accurate_gap(self, storage: Format, *operands: Array) -> Array | None:
        """The normalised value is an F32 too. Where it is subnormal it may be flushed before a weight scales it up."""
        if not (storage.may_flush and self.weight):
            return None
        normalised = np.abs(self.normalised(operands[0]))
        return np.asarray(storage.tiny * np.abs(operands[1]) * (normalised < storage.tiny))

    def scale(self, x: Array, *others: Array) -> Array:
        size = np.maximum(np.abs(self.normalised(x)), 1)
        return np.asarray(self._affine(size, [np.abs(other) for other in others]))

    def mean_of(self, x: Range, shared: bool = False) -> Range:
        return x.mean(self.row_axes(x.low.shape), shared=shared).shared()

    def inverse_deviation_of(self, variance: Range) -> Range:
        total = variance.maximum(0.0) + f32(self.epsilon)
        return envelope([total.inversesqrt(), 1 / total.sqrt()]).shared()

    def formulas(self, x: Range, *others: Range) -> Sequence[Range]:
        return [self._affine(x * self.inverse_deviation_of(self.mean_of(x.square(), shared=True)), others)]

    @property
    def errors(self) -> ErrorModel:
        return ErrorModel(
            rows=RowErrors(self.row_axes, self._directions), accurate_gap=self._accurate_gap, faults=norm_faults
        )

    @property
    def works_in_place(self) -> bool:
        return True

    def reduction(self, pipeline: Pipeline, length: int, side_outputs: Sequence[Operand] = ()) -> RowReduction:
        """The step that normalises rows of `length`, before their weight and bias."""
        axes = range(self.row_axes(pipeline.shape)[0], len(pipeline.shape))
        epsilon, scaled = f32(self.epsilon), pipeline.squares_need_scaling
        uniforms = {"epsilon": epsilon, "root_epsilon": math.sqrt(epsilon), "row_length": float(length)}
        functor = RowFunctor(
            f"functors/{self.kind}.glsl",
            needs_max=scaled,
            two_sums=scaled or self.centred,
            needs_mean=self.centred,
            uniforms=declarations(uniforms),
            statistics=tuple(output.name for output in side_outputs),
        )
        return RowReduction(functor, axes, uniforms, tuple(side_outputs))

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        pipeline.rows(self.reduction(pipeline, math.prod(pipeline.shape[self.axis :]), side_outputs))
        for name, operand in zip(self.input_names[1:], operands, strict=True):
            pipeline.stage(Stage("functors/affine.glsl", f"apply_{name}", {name: operand}))


@operator
class LayerNorm(RMSNorm):
    """(x - mean) / sqrt(variance + epsilon) × weight + bias, over all the axes from `axis` on.

        wb.check(wb.LayerNorm(bias=False), shape=(8, 768))

    With `statistics`, it also gives each row's mean and inverse deviation, with those axes kept at length 1.
    """

    kind: ClassVar[str] = "layer_norm"
    centred: ClassVar[bool] = True

    bias: bool = True
    statistics: bool = False

    @property
    def input_names(self) -> tuple[str, ...]:
        return super().input_names + ("bias",) * self.bias

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        (shape,) = super().output_shapes(*shapes)
        if not self.statistics:
            return (shape,)
        first = self.row_axes(shape)[0]
        if 0 in shape[first:]:
            raise ArgumentError(f"The rows of shape {shape} are empty, so they have no mean.")
        reduced = shape[:first] + (1,) * (len(shape) - first)
        return shape, reduced, reduced

    def magnitude(self, x: Array, *others: Array) -> Array:
        inverse_deviation, terms = self.inverse_deviation(self.deviations(x)), np.abs(x)
        terms += self.mean(terms)
        terms *= inverse_deviation
        return np.asarray(self._affine(terms, [np.abs(other) for other in others]))

    def rounded_mean_of(self, x: Range) -> Range:
        """Welford's method and the corrected two-pass one add up differences, each of which was rounded."""
        return self.mean_of(x).widened_at(self.mean(x.magnitude), 2.0)

    def inverse_deviations_of(self, x: Range, mean: Range) -> list[Range]:
        """From the variance in two passes, and as E[x²] - E[x]²."""
        variances = [self.mean_of((x - mean).square(), True)]
        if not x.arithmetic.exact_shared:  # or the two would be the same
            variances.append(self.mean_of(x.square(), True) - mean.square())
        return [self.inverse_deviation_of(variance) for variance in variances]

    def formulas(self, x: Range, *others: Range) -> Sequence[Range]:
        mean = self.rounded_mean_of(x)
        inverses = self.inverse_deviations_of(x, mean)
        normalised = (x - mean) * envelope(inverses)
        if x.arithmetic.exact_shared:  # as the mean drifts, any element may come near 0 and be flushed
            normalised = normalised.widened(absolute=x.arithmetic.format.tiny * (1 + inverses[0].high))
        gain = inverses[0] * others[0] if self.weight else inverses[0]
        folded = x * gain + (others[-1] - mean * gain if self.bias else -(mean * gain))
        return [self._affine(normalised, others), folded]

    @property
    def side_operators(self) -> tuple[Operator, ...]:
        return (_Mean(self), _InverseDeviation(self)) if self.statistics else ()


@operator
class _Mean(Operator):
    norm: LayerNorm

    @property
    def label(self) -> str:
        return "mean"

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.norm.input_names

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        return self.norm.output_shapes(*shapes)[1:2]

    def blocks(self, inputs: Arrays, shape: Shape, uncut_axes: Any) -> list[Block]:
        first = self.norm.row_axes(shape)[0]
        cut = self.norm.blocks(inputs, inputs[0].shape, self.norm.row_axes(shape))
        return [block[:first] + (slice(0, 1),) * (len(shape) - first) for block in cut]

    def operands(self, inputs: Arrays, block: Block) -> Arrays:
        return (inputs[0][block[: self.norm.row_axes(inputs[0].shape)[0]]].astype(np.float64),)

    def exact(self, x: Array) -> Array:
        return self.norm.mean(x)

    def magnitude(self, x: Array) -> Array | None:
        return self.norm.mean(np.abs(x))

    def formulas(self, x: Range) -> Sequence[Range]:
        return [self.norm.rounded_mean_of(x)]

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        raise ArgumentError("Use LayerNorm(statistics=True).")


class _InverseDeviation(_Mean):
    @property
    def label(self) -> str:
        return "inverse deviation"

    def exact(self, x: Array) -> Array:
        return self.norm.inverse_deviation(self.norm.deviations(x))

    def magnitude(self, x: Array) -> None:
        return None

    def scale(self, x: Array) -> Array:
        return self.exact(x)

    def formulas(self, x: Range) -> Sequence[Range]:
        return self.norm.inverse_deviations_of(x, self.norm.rounded_mean_of(x))
