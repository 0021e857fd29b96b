"""Works through an output block by block, on every core, and finds its errors and its wrong elements."""

from contextlib import nullcontext
from functools import partial
from math import inf, prod

import numpy as np

from workbench.core.blocks import Block, first_in_parallel, in_parallel, one_blas_thread, positions
from workbench.core.bounds import CEILING
from workbench.core.compiled import Workload
from workbench.core.spec import Array, Arrays, ceil_div
from workbench.judging import noise, slices
from workbench.judging.assessment import Assessment
from workbench.judging.claim import Claim
from workbench.judging.measurement import Element, Measurement, Pair
from workbench.judging.rules import Ruling, accurate_limit, check_invariants, rule, rule_on_slices
from workbench.judging.scan import Scan, scan
from workbench.judging.screen import SAMPLE_ELEMENTS, Screen, energy_share, spread_sample
from workbench.judging.summary import ErrorSummary
from workbench.judging.suspects import Suspects, not_accurate_in_ulps

_POOLED_ERRORS = 16  # independent ones, from which more no longer sharpen the test of the errors together


def assess(claim: Claim, uncast: Arrays | None = None) -> Assessment:
    """`uncast` are the inputs before they were cast to the dtype, if they were."""
    Workload.expect(max(claim.output.size, claim.inputs[0].size))
    return _Search(claim, uncast).run()


class _Search:
    def __init__(self, claim: Claim, uncast: Arrays | None) -> None:
        self.claim, self._blocks = claim, claim.blocks()
        self._uncast = claim.with_inputs(uncast) if uncast else None
        self._doubtful: dict[int, tuple[float, Block]] = {}  # the most ULPs that may be inaccurate, and where they lie
        self._noisy: dict[int, float] = {}  # the share of error in each block that may have too much, by its number
        self._slices: dict[int, list[Block]] = {}  # the parts of each block that hold a suspect slice
        self.summary, self.estimated = ErrorSummary(), False
        self.marked = np.zeros(claim.output.shape, bool)  # untouched pages cost no memory

    def run(self) -> Assessment:
        with one_blas_thread() if len(self._blocks) > 1 else nullcontext():
            screen = self._screen_from_sample()
            for part in in_parallel(partial(self._assess, screen), range(len(self._blocks))):
                self.summary.absorb(part)
            if self._noisy and not self.summary.worst_fault:
                self._test_noisy_blocks()
            if self._slices and not self.summary.worst_fault:
                self._test_slices()
            if self._doubtful and not self.summary.worst_fault:
                self._test_accuracy()
        return Assessment(self.claim, self.summary, self.marked, self.estimated)

    def _screen_from_sample(self) -> Screen | None:
        """None for a small output, all of which gets its full bounds."""
        claim = self.claim
        if len(self._blocks) < 2 and claim.output.size <= 2 * SAMPLE_ELEMENTS:
            return None
        sample = spread_sample(claim)
        if claim.output[sample].size == claim.output.size:
            return None
        (screen,) = in_parallel(lambda block: Screen(claim, claim.measure(block)), [sample])
        self._note(screen.ruling, self.summary)
        self.estimated = screen.is_wrong
        return screen

    def _note(self, ruling: Ruling, summary: ErrorSummary) -> None:
        found = ruling.found
        findings = ErrorSummary(worst_wrong=ruling.worst_wrong, too_noisy=ruling.too_noisy, liberties=ruling.liberties)
        findings.worst_inaccurate = found.worst_over(ruling.accurate)
        if ruling.worst_fault:
            self.marked[found.block] |= found.in_block(ruling.wrong)
        summary.absorb(findings)

    def _assess(self, screen: Screen | None, number: int) -> ErrorSummary:
        claim, block = self.claim, self._blocks[number]
        pair, summary = self._screen_block(screen, number) if screen else self._bound_block(block)
        if not (screen and screen.is_wrong) and _may_break_rows(claim, summary):
            check_invariants(claim, ruling := Ruling(pair.measured()))
            if ruling.worst_wrong:
                self.marked[block] |= ruling.wrong
                summary.worst_wrong = summary.worst_wrong or ruling.worst_wrong
        if self._uncast:
            summary.set_cost(pair, claim.op.exact(*self._uncast.operands(block)))
        return summary

    def _bound_block(self, block: Block) -> tuple[Pair, ErrorSummary]:
        summary = ErrorSummary.with_cost(found := self.claim.measure(block))
        if not_accurate_in_ulps(found, summary).any():
            self._note(rule(self.claim, found, together=True), summary)
        return found, summary

    def _screen_block(self, screen: Screen, number: int) -> tuple[Pair, ErrorSummary]:
        claim, block = self.claim, self._blocks[number]
        scanned = scan(claim, claim.pair(block), screen.threshold, far=inf if screen.is_wrong else CEILING)
        if screen.is_wrong:
            if scanned.picked is not None:
                self.marked[block] |= scanned.picked
            return scanned.pair, scanned.summary
        suspects = Suspects.of(claim, screen, scanned)
        if screen.is_accurate:
            suspects = suspects and self._unless_accurate(number, suspects, scanned.summary)
        else:
            scanned.summary.worst_inaccurate = scanned.worst
        if suspects or not screen.is_accurate:
            self._plan_tests_together(screen, number, scanned)
        if suspects := suspects and suspects.maybe_wrong():
            self._bound(suspects, scanned.summary)
        return scanned.pair, scanned.summary

    def _unless_accurate(self, number: int, suspects: Suspects, summary: ErrorSummary) -> Suspects | None:
        """Where that is costly to find out, they are left to `_test_accuracy`."""
        if not (doubtful := suspects.maybe_inaccurate()):
            return None
        if not (alone := doubtful.isolated()):
            self._doubtful[number] = doubtful.few.element().ulps, doubtful.narrowed()[0]
            return doubtful
        summary.worst_inaccurate = _inaccurate(self.claim, alone)
        return doubtful if summary.worst_inaccurate else None

    def _plan_tests_together(self, screen: Screen, number: int, scanned: Scan) -> None:
        pair, summary = scanned.pair, scanned.summary
        if summary.signal and summary.finite == summary.count and not summary.overflowed and pair.error_scale is None:
            share = summary.noise / summary.signal
        else:
            share = energy_share(found := pair.measured(), found.gap)
        if screen.maybe_noisy(share):
            self._noisy[number] = share
        if parts := list(slices.suspects(self.claim, pair.block, scanned.energies(), screen.maybe_noisy)):
            self._slices[number] = parts

    def _bound(self, suspects: Suspects, summary: ErrorSummary) -> None:
        if len(self._blocks) > 1 and (fault := suspects.common_fault()):
            summary.worst_wrong, marks = fault
            self.marked[suspects.pair.block] |= marks
            self.marked[summary.worst_wrong.index] = self.estimated = True
        elif ruling := suspects.ruling():
            self._note(ruling, summary)

    def _test_accuracy(self) -> None:
        """The sample was accurate, so one element that is not decides the verdict."""
        claim = self.claim
        worst_first = sorted(self._doubtful, key=lambda number: (-self._doubtful[number][0], number))
        element = first_in_parallel(
            lambda number: _inaccurate(claim, claim.measure(self._doubtful[number][1])), worst_first
        )
        self.summary.absorb(ErrorSummary(worst_inaccurate=element))

    def _test_noisy_blocks(self) -> None:
        """The noisiest first, since one is enough."""
        claim = self.claim
        if not claim.errors.pointwise and len(self._noisy) > len(self._blocks) // 2 > 0:
            self._test_pooled_blocks()

        def faulty(number: int) -> Ruling | None:
            ruling = rule(claim, claim.measure(self._blocks[number]), together=True)
            return ruling if ruling.worst_fault else None

        noisiest_first = sorted(self._noisy, key=lambda number: (-self._noisy[number], number))
        if not self.summary.worst_fault and (ruling := first_in_parallel(faulty, noisiest_first)):
            self._note(ruling, self.summary)
        self.estimated = bool(self.summary.worst_fault)

    def _test_slices(self) -> None:
        claim = self.claim
        parts = [part for number in sorted(self._slices) for part in self._slices[number]]
        for ruling in in_parallel(lambda part: rule_on_slices(claim, claim.measure(part)), parts):
            self._note(ruling, self.summary)
        self.estimated = bool(self.summary.worst_fault)

    def _test_pooled_blocks(self) -> None:
        """A block may hold too few rows to tell. These are chosen whatever their errors, which keeps the test fair."""
        claim = self.claim
        axes = claim.op.row_axes(claim.output.shape) if claim.cuts_rows else ()
        blocks = [block for block in self._blocks if not any(positions(block[axis])[0] for axis in axes)]

        def weigh(block: Block) -> tuple[Measurement, Array, noise.Energy]:
            found = claim.measure(block)
            sigma = noise.predicted(claim, found, accurate_limit(claim, found))
            sigma = np.where(noise.flushable(claim, found) | (found.size >= claim.storage.largest), np.inf, sigma)
            return found, sigma, noise.Energy.of(claim, found, sigma, np.ones((), bool))

        first = weigh(blocks[0])
        if first[2].variances.size >= _POOLED_ERRORS:
            return
        wanted = ceil_div(_POOLED_ERRORS, first[2].variances.size)
        parts = [first, *in_parallel(weigh, blocks[1 :: ceil_div(len(blocks), wanted)])]
        if too_much := noise.excess(claim, [energy for *_, energy in parts]):
            for found, sigma, _ in parts:
                if (found.gap > too_much[0] * sigma).any():
                    (ruling := Ruling(found)).blame_noise(sigma, *too_much)
                    self._note(ruling, self.summary)


def _inaccurate(claim: Claim, found: Measurement) -> Element | None:
    return found.worst_over(accurate_limit(claim, found))


def _may_break_rows(claim: Claim, summary: ErrorSummary) -> bool:
    """Small errors cannot spoil a row's total, unless most of it is subnormal: there one ULP can be all there is."""
    if not (claim.errors.rows and claim.errors.rows.broken):
        return False
    length = prod(claim.output.shape[axis] for axis in claim.op.row_axes(claim.output.shape))
    return not max(summary.max_abs, summary.max_rel * (1 + length * claim.storage.tiny)) < CEILING / 2
