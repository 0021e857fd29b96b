"""Tests a dropout mask against independent draws.

Every test is exact or conservative, and each of the five families shares its part of the false-alarm
budget among its members, so a sound mask fails less than once in a million.
"""

import math

import numpy as np

from workbench.core.spec import Array, ceil_div

FALSE_ALARM = 0.9e-6
_FAMILIES = 5  # keep rate, usual lags, the strongest lag, lines and stretches, equal rows
_SAMPLE = 2**19  # the strongest lag is sought among this many elements from the start
_STRETCHES = (64, 4096)
_AT_ONCE = 2**22


def _implausible(hits: Array | int, trials: Array | int, chance: float, tests: int) -> Array:
    from scipy.special import betainc  # slow to import

    hits, misses = np.asarray(hits, np.float64), np.asarray(trials, np.float64) - hits
    at_least = np.where(hits > 0, betainc(hits, misses + 1, chance), 1)
    at_most = np.where(misses > 0, betainc(misses, hits + 1, 1 - chance), 1)
    return np.asarray(np.minimum(at_least, at_most) < FALSE_ALARM / (_FAMILIES * 2 * tests))


def _agreement(kept: Array, known: Array, lag: int) -> list[tuple[int, int]]:
    """How many pairs `lag` apart agree, of how many, in two halves. In each, no element is in two pairs."""
    agree, pairs = np.zeros(2, np.int64), np.zeros(2, np.int64)
    step = min(kept.size, 2 * lag * max(1, _AT_ONCE // (2 * lag)))
    in_first_half = np.tile(np.repeat([True, False], lag), ceil_div(step, 2 * lag))
    for start in range(0, kept.size - lag, step):
        stop = min(start + step, kept.size - lag)
        counted = known[start:stop] & known[start + lag : stop + lag]
        same = (kept[start:stop] == kept[start + lag : stop + lag]) & counted
        for total, flags in ((agree, same), (pairs, counted)):
            first = np.count_nonzero(flags & in_first_half[: stop - start])
            total += first, np.count_nonzero(flags) - first
    return list(zip(agree.tolist(), pairs.tolist(), strict=True))


def _strongest_lag(kept: Array, known: Array, keep: float) -> int:
    """Where the mask most resembles a shifted copy of itself."""
    centred = (kept - np.float32(keep)) * known
    length = 1 << (2 * kept.size - 1).bit_length()
    products = np.fft.irfft(np.abs(np.fft.rfft(centred, length)) ** 2)[1 : kept.size]
    # The added 64 keeps the few pairs at the longest lags from winning by luck.
    return 1 + int((np.abs(products) / np.sqrt(64 + np.arange(kept.size - 1, 0, -1))).argmax())


def _correlation(kept: Array, known: Array, keep: float, strides: set[int]) -> str:
    expected = keep**2 + (1 - keep) ** 2
    wraps = {1 << bit for bit in range(_SAMPLE.bit_length() - 1, (kept.size - 1).bit_length())}  # of a short counter
    usual = list(dict.fromkeys([*sorted(strides | wraps), 1, 2, 4]))
    sample = kept[:_SAMPLE], known[:_SAMPLE]
    # The strongest lag is picked from all of them, so it counts as that many tests.
    candidates = [(lag, len(usual)) for lag in usual] + [(_strongest_lag(*sample, keep), sample[0].size)]
    for lag, tests in candidates:
        for agree, pairs in _agreement(kept, known, lag):
            if _implausible(agree, pairs, expected, 2 * tests):
                what = "repeats" if agree == pairs else "is correlated"
                return (
                    f"The mask {what}: elements {lag} apart agree in {agree / pairs:.1%} of {pairs:,} pairs, "
                    f"where independent draws agree in {expected:.1%}."
                )
    return ""


def _uneven_lines(kept: Array, known: Array, keep: float) -> str:
    """Rows, columns and stretches of memory that keep too many or too few."""
    lines = [("Row {} of the mask", kept.shape[-1], 1), ("Column {} of the mask", kept.shape[-1], 0)]
    lines += [(f"Stretch {{}} of {length} mask elements", length, 1) for length in _STRETCHES]
    for name, width, axis in lines:
        whole = kept.size // width * width
        if not whole or (width if axis else whole // width) == 1:
            continue
        counts, totals = (part.reshape(-1)[:whole].reshape(-1, width).sum(axis) for part in (kept, known))
        # Lines with the same counts share one evaluation.
        _, places = np.unique(counts * (kept.size + 1) + totals, return_index=True)
        odd = places[_implausible(counts[places], totals[places], keep, len(lines) * counts.size)]
        if odd.size:
            at = int(odd.min())
            return f"{name.format(at)} keeps {counts[at]} of {totals[at]}, where the ratio asks for {keep:.1%}."
    return ""


def _equal_rows(kept: Array, known: Array, keep: float) -> str:
    kept, known = kept.reshape(-1, kept.shape[-1]), known.reshape(-1, kept.shape[-1])
    if len(kept) ** 2 * (keep**2 + (1 - keep) ** 2) ** kept.shape[1] >= FALSE_ALARM / _FAMILIES:
        return ""  # rows this short may be equal by chance
    packed, seen = np.packbits(kept, axis=1), dict[bytes, int]()
    for row in np.flatnonzero(known.all(axis=1)).tolist():
        if (earlier := seen.setdefault(packed[row].tobytes(), row)) != row:
            return f"The mask repeats: rows {earlier} and {row} are the same in all {kept.shape[1]:,} places."
    return ""


def unsound_mask(kept: Array, known: Array | None, ratio: float) -> str:
    """Why `kept` cannot be independent draws that drop with chance `ratio`, or "". Only `known` places count."""
    kept = np.atleast_1d(kept)
    known = np.ones(kept.shape, bool) if known is None else known
    kept, keep = np.ascontiguousarray(kept & known), 1 - ratio
    hits, trials = int(np.count_nonzero(kept)), int(np.count_nonzero(known))
    if _implausible(hits, trials, keep, 1):
        return f"The mask keeps {hits / trials:.2%} of {trials:,} elements, where the ratio asks for {keep:.2%}."
    if kept.size < 2:
        return ""
    strides = {math.prod(kept.shape[axis:]) for axis in range(1, kept.ndim)} - {kept.size}
    return (
        _equal_rows(kept, known, keep)
        or _correlation(kept.reshape(-1), known.reshape(-1), keep, strides)
        or _uneven_lines(kept, known, keep)
    )
