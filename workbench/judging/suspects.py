"""The elements of a block that the screen has not cleared, and the cheapest way to give them their own bounds."""

from dataclasses import dataclass, replace
from math import inf, sqrt

import numpy as np

from workbench.core.blocks import Block
from workbench.core.bounds import CEILING
from workbench.core.spec import Array
from workbench.judging.claim import Claim
from workbench.judging.measurement import Element, Measurement, Pair
from workbench.judging.rules import FLUSHED_F32, Ruling, rule
from workbench.judging.scan import Scan
from workbench.judging.screen import SAMPLE_ELEMENTS, Screen, sample_around
from workbench.judging.summary import ErrorSummary

_MANY = 32
_SMALL = 0.01  # of a block's RMS value: no operator's scale is as small as this


def not_accurate_in_ulps(found: Measurement, summary: ErrorSummary) -> Array:
    """ULPs at cancelling terms can excuse a useless result, so those that are far from their own size count too."""
    suspects: Array = found.ulps > found.storage.accurate_ulps
    if found.magnitude is not None and summary.max_abs > FLUSHED_F32 and summary.max_rel > CEILING:
        least = _SMALL * sqrt(summary.signal / max(1, summary.finite))
        suspects |= found.gap > CEILING * found.size.clip(least, inf)
    return suspects


@dataclass(frozen=True)
class Suspects:
    """There is at least one. A method that would leave none gives None."""

    claim: Claim
    screen: Screen
    pair: Pair  # their block
    few: Measurement

    @classmethod
    def of(cls, claim: Claim, screen: Screen, scan: Scan) -> "Suspects | None":
        if scan.picked is None:
            return None
        few = scan.pair.gathered(scan.picked).measured()
        return cls(claim, screen, scan.pair, few)._only(not_accurate_in_ulps(few, scan.summary))

    def _only(self, marks: Array) -> "Suspects | None":
        if marks.all():
            return self
        return replace(self, few=self.few.gathered(marks)) if marks.any() else None

    def maybe_inaccurate(self) -> "Suspects | None":
        return self._only(self.screen.maybe_inaccurate(self.few))

    def maybe_wrong(self) -> "Suspects | None":
        return self._only(self.screen.maybe_wrong(self.few))

    def isolated(self) -> Measurement | None:
        return self.claim.isolated(self.pair, self.few)

    def narrowed(self) -> tuple[Block, Array]:
        return self.claim.narrowed(self.pair.block, self.few.in_block())

    def common_fault(self) -> tuple[Element, Array] | None:
        """Where many are far off and costly to bound, as in a wrong column, those near the worst stand for the others.

        Gives the worst wrong element, and marks on the block for those that are as plainly wrong.
        """
        claim, few = self.claim, self.few
        if claim.errors.pointwise or few.gap.size < _MANY or not self.screen.surely_wrong.exceeded(few, few.gap).any():
            return None
        if claim.errors.rows and self.narrowed()[1].size <= 4 * SAMPLE_ELEMENTS:
            return None
        near = rule(claim, claim.measure(sample_around(claim, few.element().index)), together=False)
        if not near.worst_wrong:
            return None
        share = np.max(near.allowed / near.found.terms, where=near.wrong, initial=0)
        return near.worst_wrong, few.in_block((few.gap > 2 * share * few.terms) & (few.size > claim.storage.tiny))

    def ruling(self) -> Ruling | None:
        """By the rules for single elements and rows. None if the drift of their rows explains them all."""
        claim, marks = self.claim, self.few.in_block()
        if alone := self.isolated():
            ruling = rule(claim, alone, together=False)
            if claim.errors.pointwise or not ruling.worst_wrong:
                return ruling
            marks = alone.in_block(ruling.wrong)  # a sum may yet be excused by its neighbours
        block, marks = claim.narrowed(self.pair.block, marks)
        found = self.pair.measured() if block is self.pair.block else claim.measure(block)
        if rows := claim.errors.rows:
            if not (marks := self.screen.maybe_wrong_beside_drift(found, rows, marks)).any():
                return None
            if (block := claim.narrowed(found.block, marks)[0]) is not found.block:
                found = claim.measure(block)
        return rule(claim, found, together=False)
