"""The one way in which the judge skips work: full bounds on a sample, and a cheap screen learned from them.

Elements of about the same size have about the same bound. So an element needs no bound of its own if its error is
well under the least that any like it in the sample is allowed. The screen never makes an element wrong.
"""

import threading
from collections.abc import Callable
from math import inf, prod
from typing import Any, Literal, TypeVar

import numpy as np

from workbench.core.blocks import Block
from workbench.core.spec import Array, Shape, ceil_div
from workbench.core.ulp import F32
from workbench.judging import drift, noise
from workbench.judging.claim import Claim
from workbench.judging.measurement import Measurement
from workbench.judging.rules import rule
from workbench.judging.scan import Threshold
from workbench.judging.summary import sum_of_squares
from workbench.ops.errors import RowErrors

SAMPLE_ELEMENTS = 2**12
_FEWEST_ELEMENTS = 64
_FEW_WRONG = 0.01  # of a sample: up to this share, each wrong element of the output is found by its own bounds
# The shares of the least allowance that clear an element: of that in the whole sample, and of that in its class.
_OF_SAMPLE, _OF_CLASS = 0.9, 0.5
_CLASSES = 2**12  # the values of a float64's sign and exponent

T = TypeVar("T")
_Limit = Literal["accurate", "either_way", "without_drift"]  # the fields of a ruling


def _sample_shape(claim: Claim) -> list[int]:
    """Far cheaper than a block."""
    shape = claim.output.shape
    counts = list(shape if claim.cuts_rows else claim.output[claim.blocks()[0]].shape)
    free = [axis for axis in range(len(shape)) if axis not in claim.uncut_axes]
    wanted = min(SAMPLE_ELEMENTS, max(_FEWEST_ELEMENTS, prod(counts) // 8))
    while prod(counts) > wanted and any(counts[axis] > 1 for axis in free):
        longest = max(free, key=counts.__getitem__)
        counts[longest] = ceil_div(counts[longest], 2)
    return counts


def sample_around(claim: Claim, index: Shape) -> Block:
    """A small part of the output that holds the element at `index`."""
    places = zip(index, _sample_shape(claim), claim.output.shape, strict=True)
    return tuple(slice(at - at % count, min(length, at - at % count + count)) for at, count, length in places)


def spread_sample(claim: Claim) -> Block:
    """A small part of the output, spread along one axis over all of it."""
    shape, counts = claim.output.shape, _sample_shape(claim)
    sample: list[slice | Array] = [slice(0, count) for count in counts]
    if free := [axis for axis in range(len(shape)) if axis not in claim.uncut_axes]:
        along_rows = set(free) & set(claim.op.row_axes(shape))  # the parts of a long row must be seen together
        axis = max(along_rows or free, key=lambda axis: shape[axis] / counts[axis])
        # One from each stretch, at random, so as not to fall in with a period of the input or the kernel.
        edges = np.arange(counts[axis] + 1) * shape[axis] // counts[axis]
        sample[axis] = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    return tuple(sample)


def _keys(found: Measurement) -> list[Array]:
    """What makes elements alike: their own size, or their argument."""
    own = found.reference if found.magnitude is None else found.magnitude
    return [own] if found.argument is None else [own, found.argument]


def _class_of(values: Array) -> Array:
    return (values.view(np.uint64) >> 52).view(np.int64)


def _least_by_class(classes: Array, values: Array) -> Array:
    """A class that the sample lacks takes after its neighbours, and is otherwise allowed nothing."""
    least = np.full(_CLASSES + 2, inf)
    np.minimum.at(least, classes + 1, values)
    filled = np.where(least[1:-1] < inf, least[1:-1], np.minimum(least[:-2], least[2:]) / 2)
    return np.where(filled < inf, _OF_CLASS * filled, 0)


class Allowance:
    """The least error that a sample's elements are allowed, as an amount and as a share of their size."""

    def __init__(self, sample: Measurement, allowed: Array, argument_decides: bool) -> None:
        known = np.isfinite(allowed + sample.reference + sample.terms) & (sample.terms > 0)
        absolute = allowed[known]
        relative = absolute / sample.terms[known]
        share = _OF_SAMPLE * float(relative.min()) if relative.size else 0.0
        # Infinite terms excuse nothing. A result near zero, as from a mask, may be allowed far less than the others.
        self.threshold = Threshold(share, amount=share * F32.largest, floor=sample.storage.tiny)
        classes = (_class_of(key[known]) for key in _keys(sample))
        self._tables = [(_least_by_class(each, absolute), _least_by_class(each, relative)) for each in classes]
        if sample.argument is not None and not argument_decides:  # like arguments can then give results of any size
            self._tables[1][0][:] = 0

    def exceeded(self, found: Measurement, error: Array, among: Array | bool = True) -> Array:
        """Those `among` the elements whose `error` it does not clear."""
        over: Array = among & self.threshold.exceeded(found, error)
        few, error = found.gathered(over), error[over]
        cleared, terms = np.zeros(error.shape, bool), np.fmin(few.terms, F32.largest)
        for key, (absolute, relative) in zip(_keys(few), self._tables, strict=False):
            classes = _class_of(key)
            cleared |= error <= np.maximum(absolute[classes], relative[classes] * terms)
        over[over] = ~cleared
        return over


class Screen:
    """For one claim. Each allowance is learned when it is first needed."""

    def __init__(self, claim: Claim, sample: Measurement) -> None:
        self._claim, self.sample = claim, sample
        self.ruling = rule(claim, sample, together=True)
        self.is_accurate = not (sample.gap > self.ruling.accurate).any()
        self._lock, self._learned = threading.RLock(), dict[str, Any]()
        self.is_wrong = bool(self.ruling.too_noisy or self.ruling.wrong.mean() > _FEW_WRONG)
        # Where few elements are over the accurate ULPs, each gets its own limit. A chain can have many.
        self._learns_accuracy = sample.max_ulp > claim.storage.accurate_ulps

    @property
    def threshold(self) -> Threshold:
        """For the scan. Errors under it leave the verdict as the sample has it."""
        if self.is_wrong:
            return self.surely_wrong
        if not self.is_accurate:
            return self._allowance("without_drift").threshold
        return self._allowance("accurate").threshold if self._learns_accuracy else Threshold(0.0, 0.0)

    def _once(self, name: str, learn: Callable[[], T]) -> T:
        """The first thread that needs something learns it."""
        with self._lock:
            if name not in self._learned:
                self._learned[name] = learn()
            learned: T = self._learned[name]
            return learned

    def _allowance(self, limit: _Limit) -> Allowance:
        ruling = self.ruling
        if self.is_accurate and limit != "accurate":
            ruling = self._once("bounds", lambda: rule(self._claim, self.sample, together=False, always=True))
        return self._once(limit, lambda: Allowance(self.sample, getattr(ruling, limit), self._claim.argument_decides))

    @property
    def surely_wrong(self) -> Threshold:
        """An error over this is more than any in the sample may be."""
        allowed, shares = self.ruling.allowed, self.ruling.allowed / self.sample.terms
        return Threshold(*(float(np.max(each, where=np.isfinite(each), initial=0)) for each in (shares, allowed)))

    def maybe_inaccurate(self, found: Measurement) -> Array:
        return self._allowance("accurate").exceeded(found, found.gap) if self._learns_accuracy else found.gap > 0

    def maybe_wrong(self, found: Measurement) -> Array:
        """If no drift of their rows explains the errors."""
        return self._allowance("without_drift").exceeded(found, found.gap)

    def maybe_wrong_beside_drift(self, found: Measurement, rows: RowErrors, among: Array) -> Array:
        """For whole rows."""
        own = drift.own_errors(rows, found, found.terms)
        inaccurate = own > found.storage.accurate_ulps * found.ulp
        out_of_step = self._allowance("without_drift").exceeded(found, own, inaccurate)
        return np.asarray(out_of_step | self._allowance("either_way").exceeded(found, found.gap, among))

    def _predicted_share(self) -> float:
        claim, sample, accurate = self._claim, self.sample, self.ruling.accurate
        allowed = noise.MARGIN * noise.predicted(claim, sample, accurate)
        return energy_share(sample, np.where(noise.flushable(claim, sample), accurate, allowed))

    def maybe_noisy(self, share: float) -> bool:
        """For a block whose errors have this `energy_share`."""
        if share <= self._once("accurate share", lambda: energy_share(self.sample, self.ruling.accurate)):
            return False
        return not share <= self._once("predicted share", self._predicted_share)


def energy_share(found: Measurement, error: Array) -> float:
    """The errors' sum of squares over the signal's, where both are finite."""
    noise_energy, signal = sum_of_squares(error), sum_of_squares(found.signal)
    if not noise_energy + signal < inf:
        finite = np.isfinite(error + found.signal)
        noise_energy, signal = sum_of_squares(error[finite]), sum_of_squares(found.signal[finite])
    return noise_energy / signal if signal else 0.0
