"""Softmax and log-softmax."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from workbench.core.bounds import CEILING, Range, envelope
from workbench.core.spec import Array, Arrays
from workbench.ops.base import Operator
from workbench.ops.elementwise.activation_functions import decay
from workbench.ops.errors import ErrorModel
from workbench.ops.families import Normalizer
from workbench.ops.faults.softmax import softmax_faults
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.rows.passes import row_passes
from workbench.ops.kernels.rows.staged import staged_passes
from workbench.ops.kernels.stages import Operand, RowFunctor, RowReduction, Uniform, declarations
from workbench.ops.parameters import Real, Whole, f32, operator

_OVERSHOOT_ULPS = 8  # by which a term can exceed the sum that holds it: a division, a rescaling and their roundings


def _times(x: Range, factor: float) -> Range:
    return (-x if factor < 0 else x).monotone(lambda end: end * abs(factor))


@operator
class Softmax(Normalizer):
    """exp(z) / sum(exp(z)) along `axis` with z = beta x, or its logarithm.

    wb.check(wb.Softmax(axis=1), shape=(2, 21, 16, 16))
    """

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

    def peak(self, x: Array) -> Array:
        peak: Array = (x.min if self.beta < 0 else x.max)(self.axis, keepdims=True)
        return peak

    def shifted(self, x: Array, peak: Array | None = None) -> Array:
        """beta (x - peak), where the peak is the minimum for a negative beta."""
        z: Array = x - (self.peak(x) if peak is None else peak)
        if self.beta != 1:
            z *= f32(self.beta)
        return z

    def sums(self, x: Array, peak: Array) -> Arrays:
        z = self.shifted(x, peak)
        if not self.log:
            return (decay(z).sum(self.axis, keepdims=True),)
        # The peaks' ones are counted apart: next to them, the other terms would lose their digits.
        at_peak = z == 0
        terms = decay(z)
        terms[at_peak] = 0
        return terms.sum(self.axis, keepdims=True), at_peak.sum(self.axis, np.float64, keepdims=True)

    def normalized(self, x: Array, peak: Array, *sums: Array) -> Array:
        z = self.shifted(x, peak)
        if self.log:
            z -= np.log1p(sums[0] + (sums[1] - 1))
        else:
            decay(z)
            z *= 1 / sums[0]
        return z

    def exact(self, x: Array, *summary: Array) -> Array:
        if self.log or summary:
            return super().exact(x, *summary)
        terms = decay(self.shifted(x))  # taken once, for both the sum and the quotients
        terms *= 1 / terms.sum(self.axis, keepdims=True)
        return terms

    @property
    def errors(self) -> ErrorModel:
        return replace(super().errors, spread=self.spread, faults=softmax_faults)

    def scale_of(self, length: int, x: Array, peak: Array, *sums: Array) -> Array:
        scale: Array = np.maximum(-self.normalized(x, peak, *sums), 1.0) if self.log else 1 / sums[0]
        return scale

    def _logits(self, x: Range, peak: Array) -> Range:
        difference = x - Range(peak, peak, x.arithmetic)
        return difference if self.beta == 1 else difference * f32(self.beta)

    def terms(self, x: Range, peak: Array) -> Range:
        # Kernels built on exp2 fold log2(e) into beta, and may multiply before they subtract. The product then
        # rounds at the size of x. The rate's own rounding is common to x and the peak, and scales the difference.
        rate = f32(self.beta) * math.log2(math.e)
        # At the peak itself the two products are one and the same.
        products = _times(x, rate).widened((x.low != peak) | (x.high != peak))
        scale_first = (products - Range(peak * rate, peak * rate, x.arithmetic)).widened(1.0)
        return envelope([self._logits(x, peak).exp(), scale_first.exp2()])

    def largest_term(self, peak: Array) -> float:
        return 1.0

    def addends(self, terms: Range, x: Range) -> Range:
        """An online softmax rescales its sum at each later record, and once more to join tiles: 4 ULP each time."""
        heights = -x.low if self.beta < 0 else x.high
        records = np.diff(np.maximum.accumulate(heights, self.axis), axis=self.axis, prepend=np.inf) > 0
        rescales = 1 + records.sum(self.axis, keepdims=True) - records.cumsum(self.axis, np.float64)
        return terms.widened((4 * rescales).clip(0, CEILING / (terms.arithmetic.format.eps or 1)))

    def finished(self, x: Range, peak: Array, terms: Range, total: Range) -> Sequence[Range]:
        if not self.log:
            # As exp(x - (max + log(sum))), the sum is rounded at the size of the maximum, unless less is added to it.
            lost = np.fmin(x.arithmetic.relative(1.0) * np.abs(peak * self.beta), np.log(total.high).clip(0, CEILING))
            quotient = terms / total.widened(absolute=lost * total.high).shared()
            return [quotient.monotone(lambda end: end.clip(-np.inf, 1 + _OVERSHOOT_ULPS * x.arithmetic.format.eps))]
        beta, log_sum, top = f32(self.beta), total.log(), Range(peak, peak, x.arithmetic)
        scaled, top = (x, top) if beta == 1 else (x * beta, top * beta)
        return [self._logits(x, peak) - log_sum, scaled - (top + log_sum)]

    def directions(self, reference: Array, *operands: Array) -> Sequence[Array]:
        return [np.ones(())] if self.log else [reference]

    def spread(self, x: Range, *others: Array) -> Range:
        """An element is least when it is at its lower end and the others are at their upper ends."""
        least, most = (x.high, x.low) if self.beta < 0 else (x.low, x.high)
        peak = self.peak(most)
        low, high = self.shifted(least, peak), self.shifted(most, peak)
        ends = (-np.logaddexp(0, np.log(self._others(rest)) - own) for own, rest in ((low, high), (high, low)))
        logarithms = Range(next(ends), next(ends), x.arithmetic)
        return logarithms if self.log else logarithms.monotone(np.exp)

    def _others(self, z: Array) -> Array:
        """For each element, the sum of exp(z) over the rest of its row, with no cancellation at the largest."""
        terms, largest = np.exp(z), z.argmax(self.axis, keepdims=True)
        others: Array = terms.sum(self.axis, keepdims=True) - terms
        np.put_along_axis(terms, largest, 0, self.axis)
        np.put_along_axis(others, largest, terms.sum(self.axis, keepdims=True), self.axis)
        return others

    @property
    def invariant(self) -> tuple[str, int]:
        return "sum of exponentials" if self.log else "sum", 1

    def shares(self, y: Array) -> Array:
        return decay(y.copy()) if self.log else y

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
            # A tiny beta is scaled up, or its low bits would be subnormal and a GPU would flush them.
            shrink = 2.0**-64 if size < 2.0**-64 else 0.5 if size < 1 else 1.0
            uniforms = {"direction": float(np.sign(beta)), "beta": size, "shrink": shrink, "stretch": size / shrink}
        functor = RowFunctor(
            "functors/softmax.glsl",
            needs_max=True,
            two_sums=options.math == "careful" and (pipeline.stores_f32 or self.log),
            flags=frozenset(flag for flag, on in (("log", self.log), ("scaled", beta != 1)) if on),
            uniforms=declarations(uniforms),
        )
        rows = RowReduction(functor, self.axes_in(pipeline.shape), uniforms)
        pipeline.rows(rows, staged_passes if options.staged else row_passes)
