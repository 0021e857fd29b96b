"""Tests a dropout mask against independent draws.

Every test is exact or conservative, and each family shares its part of the false-alarm budget among its
members, so a sound mask fails less than once in a million.
"""

import math
from itertools import combinations

import numpy as np

from workbench.core.blocks import in_parallel
from workbench.core.spec import Array, ceil_div

FALSE_ALARM = 0.9e-6
# Keep rate, usual lags, the strongest lag, a long period, symmetry, lines, runs, equal rows, and other masks.
_FAMILIES = 9
_SAMPLE = 2**19  # the strongest lag is sought among this many elements from the start
_STRETCHES = (64, 4096)
_AT_ONCE = 2**18
_SYMMETRY_SAMPLE = 2**17

# Correlations that are let pass. Kernels draw from a hash of the index, and sound ones leave some: one round of PCG
# has up to 0.05 at a few far lags. A shared draw or a repeat has 1.
_OF_NEIGHBOURS, _OF_STRIDES, _OF_FAR_LAGS = 0.005, 0.05, 0.15


def implausible(hits: Array | int, trials: Array | int, chance: float, tests: int = 1, leeway: float = 0.0) -> Array:
    """Whether no chance within `leeway` of `chance` explains the count, as one of a family of `tests`."""
    from scipy.special import betainc  # slow to import

    hits, misses = np.asarray(hits, np.float64), np.asarray(trials, np.float64) - hits
    at_least = np.where(hits > 0, betainc(hits, misses + 1, min(1, chance + leeway)), 1)
    at_most = np.where(misses > 0, betainc(misses, hits + 1, min(1, 1 - chance + leeway)), 1)
    return np.asarray(np.minimum(at_least, at_most) < FALSE_ALARM / (_FAMILIES * 2 * tests))


def _agreeing(keep: float) -> float:
    """The chance that two independent draws are the same."""
    return keep**2 + (1 - keep) ** 2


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
    from scipy import fft  # twice as quick as numpy's in F32

    centred = (kept - np.float32(keep)) * known
    length = 1 << (2 * kept.size - 1).bit_length()
    products = fft.irfft(np.abs(fft.rfft(centred, length)) ** 2)[1 : kept.size]
    # The added 64 keeps the few pairs at the longest lags from winning by luck.
    return 1 + int((np.abs(products) / np.sqrt(64 + np.arange(kept.size - 1, 0, -1))).argmax())


def _period(kept: Array, keep: float) -> int:
    """Where the start of the mask first comes again, or 0."""
    likelier = max(keep, 1 - keep)
    length = math.ceil(math.log(1e-3 / kept.size) / math.log(likelier)) if likelier < 1 else kept.size
    flags = kept.tobytes()
    return max(0, flags.find(flags[:length], 1))


def _dependence(which: str, agree: int, pairs: int, keep: float, tests: int, correlation: float) -> str:
    expected = _agreeing(keep)
    if not implausible(agree, pairs, expected, tests, correlation * (1 - expected)):
        return ""
    return (
        f"The mask {'repeats' if agree == pairs else 'is correlated'}: {which} agree in {agree / pairs:.1%} of "
        f"{pairs:,} pairs, where independent draws agree in {expected:.1%}."
    )


def _correlation(kept: Array, known: Array, keep: float, strides: set[int]) -> str:
    wraps = {1 << bit for bit in range(_SAMPLE.bit_length() - 1, (kept.size - 1).bit_length())}  # of a short counter
    usual = {lag: _OF_STRIDES if lag in strides else _OF_FAR_LAGS for lag in sorted(strides | wraps)}
    usual |= dict.fromkeys((1, 2, 4), _OF_NEIGHBOURS)
    candidates = [(lag, len(usual), correlation) for lag, correlation in usual.items()]
    # A lag that is picked from many counts as that many tests.
    candidates.append((_strongest_lag(kept[:_SAMPLE], known[:_SAMPLE], keep), min(kept.size, _SAMPLE), _OF_FAR_LAGS))
    if kept.size > _SAMPLE and (period := _period(kept, keep)):
        candidates.append((period, kept.size, _OF_FAR_LAGS))
    for lag, tests, correlation in candidates:
        for agree, pairs in _agreement(kept, known, lag):
            if fault := _dependence(f"elements {lag} apart", agree, pairs, keep, 2 * tests, correlation):
                return fault
    return ""


def _symmetry(kept: Array, known: Array, keep: float) -> str:
    """Finds a generator that is seeded by the sum, the product or the exclusive or of two coordinates."""
    long = [axis for axis, length in enumerate(kept.shape) if length > 1]
    views = {f"along axes {a} and {b}": (kept.shape, (a, b)) for a, b in combinations(long, 2)}
    if len(long) > 2:
        views["of all the rows, as one matrix,"] = (-1, kept.shape[-1]), (0, 1)
    for which, (shape, axes) in views.items():
        flags, shown = (_squares(np.moveaxis(part.reshape(shape), axes, (-2, -1))) for part in (kept, known))
        counted = np.triu(shown & shown.mT, 1)
        agree, pairs = int(np.count_nonzero((flags == flags.mT) & counted)), int(np.count_nonzero(counted))
        if fault := _dependence(f"elements [i, j] and [j, i] {which}", agree, pairs, keep, len(views), _OF_STRIDES):
            return fault
    return ""


def _squares(flags: Array) -> Array:
    """A corner of `flags` that is square in its last two axes, and no larger than a test needs."""
    side = min(*flags.shape[-2:], math.isqrt(_SYMMETRY_SAMPLE))
    room, corner = _SYMMETRY_SAMPLE // side**2, [slice(side), slice(side)]
    for length in flags.shape[-3::-1]:
        corner.insert(0, slice(room))
        room //= min(room, length)
    return np.ascontiguousarray(flags[tuple(corner)])


def _line_sums(flags: Array) -> dict[str, Array]:
    """How many flags are set in each row, column, channel, plane and stretch of memory."""
    rows, flat = flags.reshape(-1, flags.shape[-1]), flags.reshape(-1)
    sums = {}
    if min(rows.shape) > 1:
        sums = {"Row {} of the mask": rows.sum(1), "Column {} of the mask": rows.sum(0)}
    for axis in range(flags.ndim - 1 if flags.ndim > 2 else 0):
        slices = flags.reshape(math.prod(flags.shape[:axis]), flags.shape[axis], -1)
        if slices.shape[2] > 1:
            planes = slices.sum(2)
            sums[f"Index {{}} on axis {axis} of the mask"] = planes.sum(0)
            sums[f"Block {{}} of {slices.shape[2]} mask elements"] = planes.reshape(-1)
    for length in _STRETCHES:
        whole = flat.size // length * length
        sums[f"Stretch {{}} of {length} mask elements"] = np.append(
            flat[:whole].reshape(-1, length).sum(1), np.count_nonzero(flat[whole:])
        )
    return sums


def _uneven_lines(kept: Array, known: Array, keep: float) -> str:
    """Lines that keep too many or too few."""
    lines = _line_sums(kept)
    for (name, counts), totals in zip(lines.items(), _line_sums(known).values(), strict=True):
        # Lines with the same counts share one evaluation.
        _, places = np.unique(counts * (kept.size + 1) + totals, return_index=True)
        odd = places[implausible(counts[places], totals[places], keep, len(lines) * counts.size)]
        if odd.size:
            at = int(odd.min())
            return f"{name.format(at)} keeps {counts[at]} of {totals[at]}, where the ratio asks for {keep:.1%}."
    return ""


def _long_run(kept: Array, known: Array, keep: float) -> str:
    """Finds a short piece, at any offset, that never draws."""
    flags = kept[known].tobytes()
    for flag, verb, chance in ((b"\0", "drops", 1 - keep), (b"\1", "keeps", keep)):
        if flags and 0 < chance < 1:
            length = math.ceil(math.log(FALSE_ALARM / (_FAMILIES * 2 * len(flags))) / math.log(chance))
            if length <= len(flags) and (at := flags.find(flag * length)) >= 0:
                start = at if len(flags) == kept.size else np.flatnonzero(known)[at]
                return (
                    f"The mask {verb} {length:,} or more elements in a row from flat index {start}, "
                    f"where the ratio asks to keep {keep:.1%}."
                )
    return ""


def _equal_rows(kept: Array, known: Array, keep: float) -> str:
    kept, known = kept.reshape(-1, kept.shape[-1]), known.reshape(-1, kept.shape[-1])
    if (whole := known.all(axis=1)).mean() < 0.5:  # compare the columns that every row shows instead
        kept, whole = kept[:, known.all(axis=0)], np.ones(len(kept), bool)
    # Bounds on the chance that some row equals an earlier one: for one such row, and for each of several.
    length, budget = kept.shape[1], math.log(FALSE_ALARM / (2 * _FAMILIES))
    once, each = (
        2 * math.log(len(kept)) + length * math.log(chance) for chance in (_agreeing(keep), max(keep, 1 - keep))
    )
    if min(once - budget, each) >= 0:
        return ""  # rows this short are often equal
    needed, repeats = 1 if once < budget else math.ceil(budget / each), 0
    packed, seen = np.packbits(kept, axis=1), dict[bytes, int]()
    for row in np.flatnonzero(whole).tolist():
        repeats += (earlier := seen.setdefault(packed[row].tobytes(), row)) != row
        if repeats == needed:
            return f"The mask repeats: rows {earlier} and {row} are the same in all {length:,} places."
    return ""


def _repetition(kept: Array, known: Array, keep: float) -> str:
    if kept.size < 2 or not 0 < keep < 1:
        return ""
    strides = {math.prod(kept.shape[axis:]) for axis in range(1, kept.ndim)} - {kept.size}
    rows = kept.reshape(-1, kept.shape[-1])
    # A symmetric mask has equal rows, and one whose rows are all equal is symmetric.
    first, second = (_equal_rows, _symmetry) if (rows[:2] == rows[0]).all() else (_symmetry, _equal_rows)
    return (
        first(kept, known, keep)
        or second(kept, known, keep)
        or _correlation(kept.reshape(-1), known.reshape(-1), keep, strides)
    )


def shared_draws(first: Array, second: Array, ratios: tuple[float, float], tests: int) -> str:
    """Why two masks cannot be independent of each other, or ""."""
    expected = ratios[0] * ratios[1] + (1 - ratios[0]) * (1 - ratios[1])
    agree = int(np.count_nonzero(first == second))
    if not implausible(agree, first.size, expected, tests, _OF_STRIDES * (1 - expected)):
        return ""
    return (
        f"Two masks of the chain agree in {agree / first.size:.1%} of {first.size:,} places, where independent "
        f"draws agree in {expected:.1%}. Each dropout needs its own seed."
    )


def unsound_mask(kept: Array, known: Array | None, ratio: float) -> str:
    """Why `kept` cannot be independent draws that drop with chance `ratio`, or "". Only `known` places count."""
    kept = np.atleast_1d(kept)
    known = np.ones(kept.shape, bool) if known is None else known
    kept, keep = np.ascontiguousarray(kept & known), 1 - ratio
    hits, trials = int(np.count_nonzero(kept)), int(np.count_nonzero(known))
    if implausible(hits, trials, keep):
        # A few draws that are used over and over miss the rate by chance, and then the repetition is the cause.
        return _repetition(kept, known, hits / trials) or (
            f"The mask keeps {hits / trials:.2%} of {trials:,} elements, where the ratio asks for {keep:.2%}."
        )
    if kept.size < 2:
        return ""
    tests = _repetition, _uneven_lines, _long_run
    if kept.size <= _SAMPLE:
        return next(filter(None, (test(kept, known, keep) for test in tests)), "")
    return next(filter(None, in_parallel(lambda test: test(kept, known, keep), tests)), "")
