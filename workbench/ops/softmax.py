"""Softmax and log-softmax."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from workbench.core.bounds import Range
from workbench.core.spec import Array
from workbench.ops.base import Operator
from workbench.ops.families import Normalizer
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.rows import row_passes
from workbench.ops.kernels.staged import staged_passes
from workbench.ops.kernels.stages import Operand, RowFunctor, Rows, Uniform, declarations
from workbench.ops.parameters import Real, Whole, f32, operator


@operator
class Softmax(Normalizer):
    """exp(z) / sum(exp(z)) along `axis` with z = beta x, or its logarithm."""

    kind: ClassVar[str] = "softmax"

    axis: Whole = -1
    beta: Real = 1.0
    log: bool = False

    @property
    def label(self) -> str:
        return "log_softmax" if self.log else "softmax"

    @classmethod
    def examples(cls) -> Sequence[Operator]:
        return [cls(), cls(log=True)]

    def shifted(self, x: Array) -> Array:
        """beta (x - peak), where the peak is the minimum for a negative beta."""
        beta = f32(self.beta)
        signed = x if beta > 0 else x * np.sign(beta)
        z: Array = signed - signed.max(self.axis, keepdims=True)
        if abs(beta) not in (0, 1):
            z *= abs(beta)
        return z

    def exact(self, x: Array) -> Array:
        z = self.shifted(x)
        if not self.log:
            np.exp(z, out=z)
            z *= 1 / z.sum(self.axis, keepdims=True)
            return z
        # Leave one peak's 1 out of the sum: next to it, the other terms would lose their digits.
        terms = np.exp(z)
        np.put_along_axis(terms, z.argmax(self.axis, keepdims=True), 0, self.axis)
        z -= np.log1p(terms.sum(self.axis, keepdims=True)) + 0 * z.max(self.axis, keepdims=True)
        return z

    def scale(self, x: Array) -> Array:
        return Operator.scale(self, x) if self.log else super().scale(x)

    def formulas(self, x: Range) -> Sequence[Range]:
        beta = abs(f32(self.beta))
        x = -x if self.beta < 0 else x
        # Any shift cancels exactly, so the peak's own uncertainty does not count.
        peak = x.high.max(self.axis, keepdims=True)
        peak_range = Range(peak, peak, x.arithmetic)
        shift_first = x - peak_range if beta == 1 else (x - peak_range) * beta
        if self.log:
            log_sum = shift_first.exp().sum(self.axis, shared=True).log()
            scaled, top = (x, peak_range) if beta == 1 else (x * beta, peak_range * beta)
            return [shift_first - log_sum, scaled - (top + log_sum)]
        # Kernels built on exp2 fold log2(e) into beta, and may multiply before they subtract.
        rate = beta * math.log2(math.e)
        top = Range(peak * rate, peak * rate, x.arithmetic)
        scale_first = (x * rate - top).monotone(lambda z: z * math.log(2))
        return [terms / terms.sum(self.axis, shared=True) for terms in (shift_first.exp(), scale_first.exp())]

    def row_total(self, y: Array) -> tuple[str, Array]:
        return "sum of exponentials" if self.log else "sum", (np.exp(y) if self.log else y).sum(
            self.axis, keepdims=True
        )

    def rescaled(self, y: Array, factor: float) -> Array:
        return y + math.log(factor) if self.log else y * factor

    @property
    def has_staged_plan(self) -> bool:
        return True

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        beta, options = f32(self.beta), pipeline.options
        uniforms: dict[str, Uniform] = {}
        if beta != 1:
            size = abs(beta) or 1.0  # beta = 0 zeroes the logits through `direction`
            shrink = 0.5 if size < 1 else 1.0
            uniforms = {"direction": float(np.sign(beta)), "beta": size, "shrink": shrink, "stretch": size / shrink}
        functor = RowFunctor(
            "functors/softmax.glsl",
            peaked=True,
            two_sums=options.math == "careful" and (pipeline.wide or self.log),
            flags=frozenset(flag for flag, on in (("log", self.log), ("scaled", beta != 1)) if on),
            uniforms=declarations(uniforms),
        )
        rows = Rows(functor, self.axes_in(pipeline.shape), uniforms)
        pipeline.rows(rows, staged_passes if options.staged else row_passes)
