"""Decides which inaccurate elements the GLSL ES precision rules still permit."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.core.bounds import CEILING, Arithmetic, Range, envelope
from workbench.core.spec import Array, Arrays
from workbench.core.ulp import F32, Format
from workbench.ops.base import Operator


@dataclass(frozen=True)
class Permission:
    """What a sound kernel may output on one block."""

    low: Array
    high: Array
    ceiling: Array
    ends: tuple[Range, ...]  # two where the row shares a factor: with its sum at the least and at the greatest

    @classmethod
    def derive(cls, op: Operator, operands: Arrays, math: str) -> "Permission":
        plain = Arithmetic.of(math)
        pinned = (replace(plain, pin="low"), replace(plain, pin="high")) if op.shares_row_factor else (plain,)
        ends = tuple(envelope(op.formulas(*map(arithmetic.value, operands))) for arithmetic in pinned)
        low, high = np.fmin(ends[0].low, ends[-1].low), np.fmax(ends[0].high, ends[-1].high)
        return cls(low, high, CEILING * op.scale(*operands), ends)

    def outside(self, output: Array, storage: Format) -> Array:
        """Elements beyond the range, once the store has rounded it either way."""
        rounding = 0.0 if storage is F32 else storage.ulp(output) * (1 - 2**-20)
        return np.asarray((output + rounding < self.low) | (output - rounding > self.high))

    def off_their_row(self, output: Array, slack: Array, axes: tuple[int, ...]) -> Array:
        """Elements of rows for which no single error of the sum explains every element.

        Between the two ends, each element's range moves linearly with a position t in [0, 1]
        that its row shares. Each element admits an interval of t, and these must overlap.
        """
        if len(self.ends) == 1:
            return np.zeros(output.shape, bool)
        a, b = self.ends
        # Flushing and overflow are not linear, so the elements that they touch say nothing about t.
        product = a.low * b.low * np.sign(a.high) * np.sign(b.high)
        usable = np.isfinite(product + a.high + b.high + output) & (product != 0)
        slack = slack + a.arithmetic.format.tiny
        constraints = ((b.low - a.low, output + slack - a.low), (a.high - b.high, a.high - output + slack))
        first, last = np.zeros(output.shape), np.ones(output.shape)
        for slope, room in constraints:  # slope * t <= room
            np.maximum(first, room / slope, out=first, where=usable & (slope < 0))
            np.minimum(last, room / slope, out=last, where=usable & (slope > 0))
        torn = first.max(axes, keepdims=True) > last.min(axes, keepdims=True)
        if not torn.any():
            return np.zeros(output.shape, bool)
        typical = np.median(np.clip((first + last) / 2, 0, 1), axes, keepdims=True)
        return np.asarray(torn & ((first > typical) | (last < typical)))
