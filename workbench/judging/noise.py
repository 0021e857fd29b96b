"""Tests the errors together. Rounding leaves noise of a size that can be predicted; a fault leaves a bias, or more.

The bound on each element must assume that every rounding is as bad as can be, so it misses a small error in all of
them. docs/derivations/noise.md has the derivation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from workbench.core.bounds import envelope
from workbench.core.noise import TypicalArithmetic
from workbench.core.spec import Array
from workbench.core.ulp import F16
from workbench.judging.claim import Claim
from workbench.judging.measurement import Measurement

MARGIN = 2.0  # the RMS error may be this many times the predicted one, however many elements there are
_ONE_ROW = 2.5  # the same for a single row: what it shares is a few bounded roundings, which have no long tail
_NEARLY_SUBNORMAL = 1.25 * F16.tiny  # an error can take a result from here into the subnormal range
FALSE_ALARMS = 1e-6


def predicted(claim: Claim, found: Measurement, accurate: Array) -> Array:
    """The RMS error of each element in the worst sound kernel."""
    typical = envelope(claim.op.formulas(*claim.ranges(found.operands, TypicalArithmetic.of(claim.math))))
    variance = np.square(np.fmax(typical.high - found.reference, found.reference - typical.low))
    if claim.storage is not claim.arithmetic.format:
        variance = variance + np.square(claim.storage.ulp(found.size)) / 3  # the store may round toward zero
    if (fast_algorithm := claim.fast_algorithm_error(found)) is not None:
        variance = variance + np.square(fast_algorithm)
    return np.asarray(np.maximum(np.sqrt(variance), accurate / MARGIN))


def flushable(claim: Claim, found: Measurement) -> Array:
    """Subnormal results may be lost altogether. They are tested apart, or that allowance would hide the rest."""
    return np.asarray(found.size <= (_NEARLY_SUBNORMAL if F16 in (claim.storage, claim.arithmetic.format) else 0))


@dataclass(frozen=True)
class Energy:
    """Sums over some elements."""

    noise: float  # of the squared errors
    signal: float  # of the squared references
    product: float  # of each error times its reference
    variances: Array  # predicted, for each row or else each element
    count: int
    most_independent: float  # no more of the errors than this can be independent

    @classmethod
    def of(cls, claim: Claim, found: Measurement, sigma: Array, among: Array) -> "Energy":
        among = among & np.isfinite(sigma + found.gap + found.reference)
        error, reference, variances = found.error[among], found.reference[among], np.where(among, np.square(sigma), 0)
        if rows := claim.errors.rows:  # a row errs as one
            variances = variances.sum(rows.axes(variances.shape))
        # So do the elements that share a channel's rounded constants.
        fewest = min(operand.size for operand in found.operands) if claim.errors.pointwise else np.inf
        sums = (float(np.einsum("i,i", a, b)) for a, b in ((error, error), (reference, reference), (error, reference)))
        return cls(next(sums), next(sums), next(sums), variances.ravel(), error.size, fewest)


def tail_bound(surprise: float, spread: float = 1, largest: float = 1) -> float:
    """A sum of squared errors is over this many times its mean with a chance of at most exp(-surprise).

    `spread` is the sum of the squares of the independent errors' shares in it, and `largest` the largest share.
    """
    return 1 + 2 * sqrt(surprise * spread) + 2 * surprise * largest


def excess(claim: Claim, parts: Sequence[Energy]) -> tuple[float, str] | None:
    """If the errors are too large together: how many times the predicted size they may have, and a phrase on them.

    The limit is the tail bound of Laurent and Massart. It is wider the fewer independent errors there are.
    """
    noise, total = sum(part.noise for part in parts), sum(float(part.variances.sum()) for part in parts)
    if not noise > MARGIN**2 * total > 0:
        return None
    # Equal inputs give equal errors, and are known by their equal variances.
    values, counts = np.unique_counts(np.concatenate([part.variances for part in parts]))
    shares, least_share = values * counts / total, 1 / parts[0].most_independent
    spread, largest = max(float(np.square(shares).sum()), least_share), max(float(shares.max()), least_share)
    count = sum(part.count for part in parts)
    surprise = log(4 * max(1, claim.output.size / count) / FALSE_ALARMS)  # the chance is shared among all the tests
    allowed = max(MARGIN**2, tail_bound(surprise, spread, largest))
    if claim.errors.rows:
        allowed = min(allowed, _ONE_ROW**2)
    if noise <= allowed * total:
        return None
    signal, product = sum(part.signal for part in parts), sum(part.product for part in parts)
    if not signal:
        return sqrt(allowed), f"the errors together are more than {claim.math} arithmetic leaves"
    biased = product**2 > signal * noise / 2
    return sqrt(allowed), (
        f"the errors together are {100 * sqrt(noise / signal):.2g}% of the output (RMS), and {claim.math} arithmetic "
        f"leaves at most {100 * sqrt(allowed * total / signal):.2g}%. They are mostly "
        + (f"a bias of {100 * product / signal:+.2g}%" if biased else "noise")
    )
