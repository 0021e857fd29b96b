"""Tests a dropout mask against independent draws.

Every test is an exact binomial test, and each of the four families shares a fifth of the
false-alarm budget among its members, so a sound mask fails less than once in a million.
"""

import math

import numpy as np

from workbench.core.spec import Array

_FAMILY_ALARM = 0.2e-6
_SAMPLE = 2**20  # neighbours are tested on this many elements from the start


def _implausible(hits: Array | int, trials: Array | int, chance: float, tests: int) -> Array:
    from scipy.special import bdtr  # slow to import

    hits, trials = np.asarray(hits, np.int64), np.asarray(trials, np.int64)
    tail = np.minimum(bdtr(hits, trials, chance), bdtr(trials - hits, trials, 1 - chance))
    return np.asarray(tail < _FAMILY_ALARM / (2 * tests))


def _agreement(kept: Array, known: Array, lag: int, start: int) -> tuple[int, int]:
    """How many pairs `lag` apart agree, of how many. No element is in two pairs, so they are independent."""
    first = np.arange(start, kept.size - lag)
    first = first[(first - start) // lag % 2 == 0]
    counted = known[first] & known[first + lag]
    return int(np.count_nonzero((kept[first] == kept[first + lag]) & counted)), int(np.count_nonzero(counted))


def _strongest_lag(kept: Array, known: Array, keep: float) -> int:
    """Where the mask most resembles a shifted copy of itself."""
    centred = np.where(known, kept - keep, 0).astype(np.float32)
    length = 1 << (2 * kept.size - 1).bit_length()
    products = np.fft.irfft(np.abs(np.fft.rfft(centred, length)) ** 2)[1 : kept.size]
    return 1 + int((np.abs(products) / np.sqrt(np.arange(kept.size - 1, 0, -1))).argmax())


def _correlation(kept: Array, known: Array, keep: float, strides: set[int]) -> str:
    expected = keep**2 + (1 - keep) ** 2
    usual = sorted({1, 2, 4} | strides)
    sample = kept[:_SAMPLE], known[:_SAMPLE]
    # The strongest lag is picked from all of them, so it counts as that many tests.
    candidates = [(lag, len(usual)) for lag in usual] + [(_strongest_lag(*sample, keep), sample[0].size)]
    for lag, tests in candidates:
        reach = max(_SAMPLE, 2 * lag)
        for start in (0, lag):
            agree, pairs = _agreement(kept[:reach], known[:reach], lag, start)
            if _implausible(agree, pairs, expected, 2 * tests):
                what = "repeats" if agree == pairs else "is correlated"
                return (
                    f"The mask {what}: elements {lag} apart agree in {agree / pairs:.1%} of {pairs:,} pairs, "
                    f"where independent draws agree in {expected:.1%}."
                )
    return ""


def unsound_mask(kept: Array, known: Array | None, ratio: float) -> str:
    """Why `kept` cannot be independent draws that drop with chance `ratio`, or "". Only `known` places count."""
    kept = np.atleast_1d(kept)
    known = np.broadcast_to(True if known is None else known, kept.shape)
    kept, keep = kept & known, 1 - ratio
    hits, trials = np.count_nonzero(kept), np.count_nonzero(known)
    if _implausible(int(hits), int(trials), keep, 1):
        return f"The mask keeps {hits / trials:.2%} of {trials:,} elements, where the ratio asks for {keep:.2%}."
    if kept.size < 2:
        return ""
    strides = {math.prod(kept.shape[axis:]) for axis in range(1, kept.ndim)} - {kept.size}
    if fault := _correlation(kept.reshape(-1), known.reshape(-1), keep, strides):
        return fault
    rows = kept.reshape(-1, kept.shape[-1]), known.reshape(-1, kept.shape[-1])
    for name, axis in (("Row", 1), ("Column", 0)):
        counts, totals = (np.count_nonzero(part, axis) for part in rows)
        # Lines with the same counts share one evaluation.
        _, places = np.unique(counts * (kept.size + 1) + totals, return_index=True)
        odd = places[_implausible(counts[places], totals[places], keep, 2 * counts.size)]
        if odd.size:
            at = int(odd.min())
            return f"{name} {at} of the mask keeps {counts[at]} of {totals[at]}, where the ratio asks for {keep:.1%}."
    return ""
