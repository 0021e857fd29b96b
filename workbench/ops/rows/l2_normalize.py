"""L2 normalize."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from workbench.core.blocks import row_products
from workbench.core.bounds import Range
from workbench.core.spec import Array, Arrays
from workbench.ops.errors import ErrorModel
from workbench.ops.families import Normalizer
from workbench.ops.faults.norms import l2_faults
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.stages import Operand, RowFunctor, RowReduction, declarations
from workbench.ops.parameters import Real, Whole, f32, operator


@operator
class L2Normalize(Normalizer):
    """x / sqrt(max(sum(x²), epsilon)) along `axis`. With epsilon 0, a zero row gives zeros.

    wb.check(wb.L2Normalize(axis=1), shape=(1, 64, 8, 8))
    """

    kind: ClassVar[str] = "l2_normalize"

    axis: Whole = -1
    epsilon: Annotated[Real, Field(ge=0)] = 1e-6

    def peak(self, x: Array) -> Array:
        peak: Array = np.abs(x).max(self.axis, keepdims=True)
        return peak

    def _squares(self, x: Array) -> Array:
        rows = np.moveaxis(x, self.axis, -1)
        return np.expand_dims(row_products(rows, rows), self.axis)

    def _divided(self, x: Array, squares: Array) -> Array:
        squares = np.maximum(squares, f32(self.epsilon))
        return np.asarray(x * np.where(squares == 0, 0, 1 / np.sqrt(squares)))

    def sums(self, x: Array, peak: Array) -> Arrays:
        return (self._squares(x),)

    def normalized(self, x: Array, peak: Array, *sums: Array) -> Array:
        return self._divided(x, sums[0])

    def exact(self, x: Array, *summary: Array) -> Array:
        return super().exact(x, *summary) if summary else self._divided(x, self._squares(x))  # it needs no peak

    def scale_of(self, length: int, x: Array, peak: Array, *sums: Array) -> Array:
        # A row that epsilon keeps short is still meant to be read beside rows of norm 1.
        scale: Array = np.fmax(self.normalized(peak, peak, *sums), 1 / math.sqrt(length))
        return scale

    def terms(self, x: Range, peak: Array) -> Range:
        return x.square()

    def largest_term(self, peak: Array) -> Array:
        return np.square(peak)

    def finished(self, x: Range, peak: Array, terms: Range, total: Range) -> Sequence[Range]:
        squares = total.maximum(f32(self.epsilon))
        return [x * squares.inversesqrt(), x / squares.sqrt()]

    @property
    def invariant(self) -> tuple[str, int]:
        return "norm", 2

    def shares(self, y: Array) -> Array:
        return np.square(y)

    @property
    def errors(self) -> ErrorModel:
        return replace(super().errors, faults=l2_faults)

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        uniforms = {"epsilon": f32(self.epsilon), "least_norm": math.sqrt(f32(self.epsilon))}
        scaled = pipeline.squares_need_scaling
        functor = RowFunctor("functors/l2_normalize.glsl", scaled, scaled, uniforms=declarations(uniforms))
        pipeline.rows(RowReduction(functor, self.axes_in(pipeline.shape), uniforms))
