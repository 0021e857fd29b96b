"""Applies every rule to one block: how large an error each element is allowed, and which are wrong."""

from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from workbench.core.bounds import CEILING, Range, envelope
from workbench.core.spec import Array
from workbench.core.ulp import F16, F32, FixedPoint
from workbench.judging import drift, noise, slices
from workbench.judging.claim import Claim
from workbench.judging.measurement import Element, Measurement

FLUSHED_F32 = 2**30 * F32.tiny  # more than a sum can lose to flushed F32 subnormals
_HUGE = 2.0**63  # the least operand whose square is a divisor above 2^126
_FAST_ALGORITHM_PEAK = 12  # its worst element, in RMS errors


def _unlimited() -> Array:
    return np.array(inf)


@dataclass
class Ruling:
    """On one block. An element is wrong exactly where its gap is over `allowed`."""

    found: Measurement
    accurate: Array = field(default_factory=_unlimited)
    allowed: Array = field(default_factory=_unlimited)
    worst_wrong: Element | None = None
    too_noisy: Element | None = None
    liberties: dict[str, Element] = field(default_factory=dict)
    # For the screen: what is permitted whichever way an element errs, and the same without any drift of its row.
    either_way: Array = field(init=False)
    without_drift: Array = field(init=False)

    @property
    def wrong(self) -> Array:
        return np.asarray(self.found.gap > self.allowed)

    @property
    def worst_fault(self) -> Element | None:
        return self.worst_wrong or self.too_noisy

    def tighten(self, allowed: Array, why: str) -> None:
        """The first rule that an element breaks gives the reason."""
        self.allowed = np.fmin(self.allowed, allowed)
        if not self.worst_wrong and (wrong := self.wrong).any():
            self.worst_wrong = self.found.element(wrong, why)

    def blame_noise(self, sigma: Array, times: float, why: str) -> None:
        """The elements that are over their share of the limit on the errors together count as wrong."""
        self.allowed = np.fmin(self.allowed, times * sigma)
        self.too_noisy = self.found.element(self.wrong, why)


def accurate_limit(claim: Claim, found: Measurement) -> Array:
    """The gap up to which each element is accurate."""
    storage, more = claim.storage, claim.errors.accurate_gap
    limit = storage.accurate_ulps * found.ulp
    if more and (gap := more(storage, *found.operands)) is not None:
        limit = np.fmax(limit, gap)
    elif found.magnitude is None:
        return limit
    # A limit that is taken at cancelling terms, or carried through a chain, can be as large as the output.
    harmless = np.fmax(CEILING * np.abs(found.reference) + FLUSHED_F32, storage.accurate_ulps * storage.ulp(found.size))
    if ((found.gap > harmless) & (limit > harmless)).any():
        harmless = np.fmax(harmless, CEILING * claim.op.scale(*found.operands))
    return np.asarray(np.fmin(limit, np.fmin(harmless, F32.largest)))


def _ceiling(claim: Claim, found: Measurement) -> Array:
    """No element may be further off than a share of the output's scale, or than flushing can take it."""
    number, underflow = claim.arithmetic.format, claim.errors.underflow
    flushed = underflow(number, *found.operands) if underflow else number.tiny
    return np.asarray(np.fmax(np.fmax(CEILING * claim.op.scale(*found.operands), flushed), found.ulp))


def _range(claim: Claim, found: Measurement, flushes_reciprocals: bool = False) -> Range:
    """Every value that a sound kernel may store."""
    arithmetic = replace(claim.arithmetic, flushes_reciprocals=flushes_reciprocals)
    bounds = envelope(claim.op.formulas(*claim.ranges(found.operands, arithmetic)))
    if isinstance(claim.storage, FixedPoint):
        bounds = bounds.monotone(lambda end: end.clip(0, 1))
    slack = 0.0 if claim.storage is F32 else claim.storage.ulp(found.output) * (1 - 2**-20)  # it may round either way
    if (error := claim.fast_algorithm_error(found)) is not None:
        slack = slack + _FAST_ALGORITHM_PEAK * error
    return Range(bounds.low - slack, bounds.high + slack, arithmetic)


def reach(claim: Claim, found: Measurement) -> Array:
    """How far each element may be from its reference on the further side. It is 0 at an infinity."""
    bounds = _range(claim, found)
    further = np.fmax(np.fmax(bounds.high - found.reference, found.reference - bounds.low), 0)
    return np.asarray(np.where(np.isinf(found.reference), 0, np.fmin(further, _ceiling(claim, found))))


def _inside(values: Array, bounds: Range) -> Array:
    return np.asarray((bounds.low <= values) & (values <= bounds.high))


def _liberties(claim: Claim, ruling: Ruling, bounds: Range, ceiling: Array) -> Array:
    """The elements that are off only by something that a conforming driver may do. Notes each kind in `ruling`."""
    found, storage = ruling.found, claim.storage
    inaccurate, kinds = found.gap > ruling.accurate, {}
    off = inaccurate & ~(_inside(found.output, bounds) & (found.gap <= ceiling))
    excused = np.zeros(found.gap.shape, bool)
    if storage is F16 and (zero := inaccurate & (found.output == 0)).any():
        reaches = (bounds.low < F16.tiny) & (bounds.high > -F16.tiny) & (found.gap < F16.tiny + ceiling)
        flushed_all = not ((found.output != 0) & (np.abs(found.output) < F16.tiny)).any()
        excused |= zero & reaches & (((found.size <= F16.tiny) & flushed_all) | off)
        narrow = bounds.high - bounds.low < 2 * F16.tiny  # or else a zero within its bounds may come of cancellation
        kinds["the driver flushed a subnormal F16 result to zero"] = excused & (narrow | off)
    if (largest := inaccurate & (np.abs(found.output) == storage.largest)).any():
        beyond = found.reference * np.sign(found.output) > storage.largest
        kinds["the driver stopped an overflow at the largest finite value"] = largest & beyond
    if claim.arithmetic.format is F32 and off.any() and any((np.abs(x) > _HUGE).any() for x in found.operands):
        flushed = _range(claim, found, flushes_reciprocals=True)
        fits = _inside(found.output, flushed) & (flushed.high - flushed.low <= ceiling)
        kinds["the driver took the reciprocal of a divisor above 2^126 as zero"] = off & fits
    for what, places in kinds.items():
        if places.any():
            ruling.liberties[what] = found.element(places)
            excused |= places
    return excused


def _bound_elements(claim: Claim, ruling: Ruling) -> Array:
    """Holds each element to its own worst case and the ceiling. Returns those that the driver's liberties excuse."""
    found = ruling.found
    bounds, ceiling = _range(claim, found), _ceiling(claim, found)
    above, below = bounds.high - found.reference, found.reference - bounds.low
    excused = _liberties(claim, ruling, bounds, ceiling)
    floor = np.where(excused, inf, ruling.accurate) if excused.any() else ruling.accurate
    if found.max_gap == inf:  # only an operator that picks among its inputs, at a tie, has no ceiling
        picked = _inside(found.output, bounds) & (ceiling == inf)
        mismatched = (found.gap == inf) & ~picked & ~excused
        ruling.tighten(np.where(mismatched, floor, inf), "only one of them is finite")
    own_side = np.where(found.output > found.reference, above, below)
    ruling.tighten(np.maximum(own_side, floor), f"beyond what {claim.math} arithmetic permits")  # NaN says nothing
    useless = f"{claim.math} arithmetic alone can err this much here, so the format may be at fault and not the logic"
    ruling.tighten(np.fmax(ceiling, floor), f"past the ceiling on what any arithmetic is permitted; {useless}")
    ruling.either_way = ruling.without_drift = np.fmax(np.fmin(np.fmin(above, below), ceiling), ruling.accurate)
    return excused


def check_invariants(claim: Claim, ruling: Ruling) -> None:
    """A row can be useless although each of its elements is permitted, or even accurate."""
    found, rows = ruling.found, claim.errors.rows
    if not (rows and rows.broken) or isinstance(claim.storage, FixedPoint):
        return
    if broken := rows.broken(found.reference, found.output, claim.output.dtype.name, *found.operands):
        places, why = broken
        first = np.broadcast_to(places & (places.cumsum().reshape(places.shape) == 1), found.gap.shape)
        lost = first & (found.output == 0) & (found.gap < F16.tiny)
        if claim.storage is F16 and found.gap.sum(where=lost) > found.gap.sum(where=first) / 2:
            why += ". It lost values below F16's normal range, which a driver may flush: F16 cannot hold this row"
        ruling.worst_wrong = ruling.worst_wrong or found.element(first, why)
        # Blame the elements that are far off, and at least those that are furthest.
        furthest = found.gap.max(rows.axes(found.gap.shape), keepdims=True)
        far = np.fmin(CEILING / 2 * np.abs(found.reference), furthest / 2)
        ruling.allowed = np.where(places, np.fmin(far, ruling.allowed), ruling.allowed)


def rule(claim: Claim, found: Measurement, *, together: bool, always: bool = False) -> Ruling:
    """Bounds cost far more than the reference does, so an accurate block gets them only if `always`.

    The errors are tested `together` only if the block was not chosen element by element for them.
    """
    accurate = accurate_limit(claim, found)
    if not (always or (found.gap > accurate).any()):
        return Ruling(found, accurate, accurate)
    ruling = Ruling(found, accurate)
    tested = ~_bound_elements(claim, ruling)
    if (rows := claim.errors.rows) and not isinstance(claim.storage, FixedPoint):
        sound_rows = ~ruling.wrong.any(rows.axes(found.output.shape), keepdims=True)
        flushable = (found.output == 0) & (F16 in (claim.storage, claim.arithmetic.format))  # it says nothing of drift
        own, excess = drift.in_step(claim, rows, found, accurate, tested & sound_rows & ~flushable)
        ruling.without_drift = np.fmin(np.fmax(own, 0) + accurate, ruling.either_way)
        why = f"out of step with its row by more than {claim.math} arithmetic permits"
        ruling.tighten(np.where(excess > 0, np.fmax(found.gap - excess, 0), inf), why)
    if together and not ruling.worst_wrong:
        _test_together(claim, ruling, tested & np.isfinite(found.gap + accurate))
    return ruling


def _test_together(claim: Claim, ruling: Ruling, tested: Array) -> None:
    found = ruling.found
    if not (tested & (found.gap > ruling.accurate)).any():
        return
    sigma, flushable = noise.predicted(claim, found, ruling.accurate), noise.flushable(claim, found)
    for among in (tested & ~flushable, tested & flushable):
        if too_much := noise.excess(claim, [noise.Energy.of(claim, found, sigma, among)]):
            ruling.blame_noise(np.where(among, sigma, inf), *too_much)
            return
    _test_slices(claim, ruling, sigma, tested & ~flushable)


def _test_slices(claim: Claim, ruling: Ruling, sigma: Array, among: Array) -> None:
    if too_much := slices.excess(claim, ruling.found, sigma, among):
        failing, times, why = too_much
        ruling.blame_noise(np.where(failing, sigma, inf), times, why)


def rule_on_slices(claim: Claim, found: Measurement) -> Ruling:
    """For slices that were chosen for their errors, which the test of a whole block does not allow for."""
    ruling = rule(claim, found, together=False)
    if not ruling.worst_wrong:
        tested = np.isfinite(ruling.allowed) & ~noise.flushable(claim, found)  # an excused element has no limit
        _test_slices(claim, ruling, noise.predicted(claim, found, ruling.accurate), tested)
    return ruling
