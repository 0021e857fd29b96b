"""L2 normalize."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from workbench.core.bounds import Range
from workbench.core.spec import Array
from workbench.ops.families import Normalizer
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.stages import Operand, RowFunctor, Rows, declarations
from workbench.ops.parameters import Real, Whole, f32, operator


@operator
class L2Normalize(Normalizer):
    """x / sqrt(max(sum(x²), epsilon)) along `axis`. With epsilon 0, a zero row gives zeros."""

    kind: ClassVar[str] = "l2_normalize"

    axis: Whole = -1
    epsilon: Annotated[Real, Field(ge=0)] = 1e-6

    def exact(self, x: Array) -> Array:
        squares = np.maximum(np.square(x).sum(self.axis, keepdims=True), f32(self.epsilon))
        y: Array = x * np.where(squares == 0, 0, 1 / np.sqrt(squares))
        return y

    def scale(self, x: Array) -> Array:
        # A row that epsilon keeps short is still meant to be read beside rows of norm 1.
        return np.maximum(super().scale(x), 1 / math.sqrt(x.shape[self.axis]))

    def formulas(self, x: Range) -> Sequence[Range]:
        squares = x.square().sum(self.axis, shared=True).maximum(f32(self.epsilon))
        return [x * squares.inversesqrt(), x / squares.sqrt()]

    def row_total(self, y: Array) -> tuple[str, Array]:
        return "norm", np.sqrt(np.square(y).sum(self.axis, keepdims=True))

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        uniforms = {"epsilon": f32(self.epsilon), "least_norm": math.sqrt(f32(self.epsilon))}
        # Squares of F16 values always fit F32, so they need no scaling.
        scaled = pipeline.options.math == "careful" and not pipeline.holds_plain_f16
        functor = RowFunctor("functors/l2_normalize.glsl", scaled, scaled, uniforms=declarations(uniforms))
        pipeline.rows(Rows(functor, self.axes_in(pipeline.shape), uniforms))
