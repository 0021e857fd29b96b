"""Decides which inaccurate elements the GLSL ES precision rules still permit."""

import math as mathematics
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from workbench.core.bounds import CEILING, Arithmetic, Range, envelope
from workbench.core.spec import Array, Arrays
from workbench.core.ulp import F32, Format
from workbench.ops.base import Operator
from workbench.ops.families import Normalizer


@dataclass(frozen=True)
class Permission:
    """What a sound kernel may output on one block."""

    low: Array
    high: Array
    ceiling: Array
    ends: tuple[Range, ...]  # two where the row shares a factor: with its sum at the least and at the greatest
    between: tuple[Array | float, Array | float] = (0.0, 1.0)  # where each row may lie, from one end to the other

    @classmethod
    def derive(cls, op: Operator, operands: Arrays, math: str) -> "Permission":
        def formulas(arithmetic: Arithmetic) -> Range:
            return envelope(op.formulas(*map(arithmetic.value, operands)))

        return cls.of(formulas, math, op.scale(*operands), op.shares_row_factor)

    @classmethod
    def of(cls, formulas: Callable[[Arithmetic], Range], math: str, scale: Array, shared: bool) -> "Permission":
        plain = Arithmetic.of(math)
        if not shared:
            only = formulas(plain)
            return cls(only.low, only.high, CEILING * scale, (only,))
        a, b = formulas(replace(plain, pin="low")), formulas(replace(plain, pin="high"))
        return cls(np.fmin(a.low, b.low), np.fmax(a.high, b.high), CEILING * scale, (a, b))

    def outside(self, output: Array, storage: Format) -> Array:
        """Elements beyond the range, once the store has rounded it either way."""
        rounding = _store_rounding(output, storage)
        return np.asarray((output + rounding < self.low) | (output - rounding > self.high))

    def places_in_row(self, output: Array, slack: Array) -> tuple[Array, Array]:
        """The interval of t that each element admits.

        Between the two ends, each element's range moves linearly with a position t in [0, 1] that its row shares.
        """
        a, b = self.ends
        first, last = np.zeros(output.shape) + self.between[0], np.zeros(output.shape) + self.between[1]
        for start, end, value in ((a.low, b.low, output + slack), (-a.high, -b.high, slack - output)):
            # start + t (end - start) <= value. Flushing and overflow are not linear, so they say nothing about t.
            slope = end - start
            t = (value - start) / slope
            usable = np.isfinite(t + slope) & (start != 0) & (end != 0)
            np.maximum(first, t, out=first, where=usable & (slope < 0))
            np.minimum(last, t, out=last, where=usable & (slope > 0))
        return first, last

    def off_their_row(self, output: Array, slack: Array, axes: tuple[int, ...]) -> Array:
        """Elements of rows for which no single error of the sum explains every element."""
        first, last = self.places_in_row(output, slack)
        torn = first.max(axes, keepdims=True) > last.min(axes, keepdims=True)
        if not torn.any():
            return np.zeros(output.shape, bool)
        # Blame the minority: those that leave out the middle of the row's narrower intervals.
        middles = np.where(last - first <= np.median(last - first, axes, keepdims=True), (first + last) / 2, np.nan)
        typical = np.nanmedian(middles, axes, keepdims=True)
        return np.asarray(torn & ((first > typical) | (last < typical)))


def _store_rounding(output: Array, storage: Format) -> Array | float:
    return 0.0 if storage is F32 else storage.ulp(output) * (1 - 2**-20)


def unexplained_by_exact_sums(
    op: Normalizer, x: Array, summary: Arrays, output: Array, inaccurate: Array, math: str, storage: Format
) -> Array:
    """The `inaccurate` elements that would not be permitted if their row's sum had no error.

    An exact sum is one that a sound kernel can have, so a row with no such element needs no more thought.
    With the sums known, the formulas run on the inaccurate elements alone.
    """
    picked = np.flatnonzero(inaccurate)
    inner = mathematics.prod(x.shape[op.axis :][1:])
    rows = picked // (x.shape[op.axis] * inner)
    if inner > 1:
        rows = rows * inner + picked % inner
    peak, *sums = (part.take(rows) for part in summary)
    x, output, arithmetic = x.take(picked), output.take(picked), Arithmetic.of(math)
    value, total, reference = arithmetic.value(x), sum(sums[1:], sums[0]), op.normalized(x, peak, *sums)
    allowed = envelope(op.finished(value, peak, op.terms(value, peak), Range(total, total, arithmetic)))
    rounding = _store_rounding(output, storage)
    explained = (output + rounding >= allowed.low) & (output - rounding <= allowed.high)
    explained &= np.abs(output - reference) <= CEILING * np.abs(reference)
    unexplained = np.zeros(inaccurate.shape, bool)
    unexplained.flat[picked[~explained]] = True
    return unexplained
