"""Decides which inaccurate elements the GLSL ES precision rules still permit."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from workbench.core.bounds import CEILING, Arithmetic, Range, envelope
from workbench.core.spec import Array, Arrays
from workbench.core.ulp import F32, Format
from workbench.ops.base import Operator
from workbench.ops.families import Normalizer

_THIRDS = (1 / 3, 2 / 3)


@dataclass(frozen=True)
class Permission:
    """What a sound kernel may output on one block."""

    low: Array
    high: Array
    ceiling: Array
    ends: tuple[Range, ...]  # two where the row shares a factor: with its sum at the least and at the greatest
    between: tuple[Array | float, Array | float] = (0.0, 1.0)  # where each row may lie, from one end to the other
    bend: Array | float = 0.0  # how far each element's way between the ends may be from a straight line

    @classmethod
    def derive(cls, op: Operator, operands: Arrays, math: str) -> "Permission":
        plain = Arithmetic.of(math)
        if isinstance(op, Normalizer):  # its terms and their sum are the same at both ends
            (x,), summary = operands, op.summary(*operands)
            value, scale = plain.value(x), op.scale_of(x.shape[op.axis], x, *summary)
            terms = op.terms(value, summary[0])
            return cls.given_sum(
                op, value, summary[0], terms, op.addends(terms, value).sum(op.axis, shared=True), scale
            )

        def given(pin: float | None) -> Range:
            return envelope(op.formulas(*map(replace(plain, pin=pin).value, operands)))

        if not op.shares_row_factor:
            return cls._of([given(None)], op.scale(*operands))
        if not op.bends_row_factor:
            return cls._of([given(0), given(1)], op.scale(*operands))
        whole, a, b = cls._of([given(None)], op.scale(*operands)), given(0), given(1)
        # A curve that bends one way strays at most 1.5 times as far as at a third; one with an inflection, little more.
        strays = (
            np.abs(getattr(inner, side) - (1 - t) * getattr(a, side) - t * getattr(b, side))
            for t, inner in zip(_THIRDS, map(given, _THIRDS), strict=True)
            for side in ("low", "high")
        )
        return replace(whole, ends=(a, b), bend=2 * reduce(np.maximum, strays))

    @classmethod
    def given_sum(cls, op: Normalizer, x: Range, peak: Array, terms: Range, total: Range, scale: Array) -> "Permission":
        ends = [Range(end, end, x.arithmetic) for end in (total.low, total.high)]
        return cls._of([envelope(op.finished(x, peak, terms, end)) for end in ends], scale)

    @classmethod
    def _of(cls, ends: list[Range], scale: Array) -> "Permission":
        low, high = reduce(np.fmin, (end.low for end in ends)), reduce(np.fmax, (end.high for end in ends))
        return cls(low, high, CEILING * scale, tuple(ends))

    def outside(self, output: Array, storage: Format) -> Array:
        """Elements beyond the range, once the store has rounded it either way."""
        rounding = 0.0 if storage is F32 else storage.ulp(output) * (1 - 2**-20)
        return np.asarray((output + rounding < self.low) | (output - rounding > self.high))

    def places_in_row(self, output: Array, slack: Array) -> tuple[Array, Array]:
        """The interval of t that each element admits.

        Between the two ends, each element's range moves linearly with a position t in [0, 1] that its row shares.
        """
        (a, b), slack = self.ends, slack + self.bend
        first, last = np.zeros(output.shape) + self.between[0], np.zeros(output.shape) + self.between[1]
        for start, end, value in ((a.low, b.low, output + slack), (-a.high, -b.high, slack - output)):
            # start + t (end - start) <= value. Flushing and overflow are not linear, so they say nothing about t.
            slope = end - start
            t = (value - start) / slope
            usable = np.isfinite(t + slope) & (start != 0) & (end != 0)
            for bound, tighter, side in ((first, np.maximum, slope < 0), (last, np.minimum, slope > 0)):
                if (side := side & usable).any():
                    tighter(bound, t, out=bound, where=True if side.all() else side)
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
