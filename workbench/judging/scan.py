"""The look that every element of a large output gets: it adds up the errors, and picks those that need more.

numpy makes a pass over the block for each figure. Where the values are ordinary, one compiled loop finds them all.
"""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from workbench.core.compiled import Workload, loop, read_only
from workbench.core.spec import Array
from workbench.core.ulp import EXPONENT_BITS, F32, FixedPoint
from workbench.judging.claim import Claim
from workbench.judging.measurement import Element, Measurement, Pair
from workbench.judging.slices import Energies
from workbench.judging.summary import ErrorSummary

_RECIPROCAL_BITS = 2046 << 52  # less the bits of a power of two, these are the bits of its reciprocal
_LEAST_VANISHED = F32.tiny


class Threshold(NamedTuple):
    """An error exceeds it if it is over `share` of its terms or over `amount`, or if its result is at most `floor`."""

    share: float
    amount: float
    floor: float = 0.0

    def exceeded(self, found: Measurement, error: Array) -> Array:
        return np.asarray((error > self.share * found.terms) | (error > self.amount) | (found.size <= self.floor))


class Scan(NamedTuple):
    pair: Pair
    summary: ErrorSummary
    worst: Element | None  # if it is over the accurate ULPs
    picked: Array | None  # those that exceed the threshold, of those over the accurate ULPs or far from their result
    energies: Callable[[], Energies]


def scan(claim: Claim, pair: Pair, threshold: Threshold, far: float) -> Scan:
    """ULPs at cancelling terms can excuse a useless result. An error is `far` from it at that share of it."""
    storage, far = pair.storage, inf if pair.magnitude is None else far
    ordinary = pair.error_scale is None and not isinstance(storage, FixedPoint)
    fused = Workload.compiles and ordinary and _in_one_loop(pair, threshold, far)
    if fused and not (fused.worst and claim.has_other_references(pair.operands)):
        return fused
    found, worst, picked = claim.compare(pair), None, np.zeros(0, bool)
    if found.max_ulp > storage.accurate_ulps:
        worst = found.element()
    if worst or found.max_rel > far:
        picked = found.ulps > storage.accurate_ulps
        if found.max_rel > far:
            picked |= found.gap > far * found.size
        picked &= threshold.exceeded(found, found.gap)
    return Scan(
        found, ErrorSummary.with_cost(found), worst, picked if picked.any() else None, lambda: Energies.of(found)
    )


class _Totals(NamedTuple):
    max_gap: float
    max_ulp: float
    max_rel: float
    total_ulps: float
    worst: int  # a flat position
    vanished: int
    flushed: int


def _in_one_loop(pair: Pair, threshold: Threshold, far: float) -> Scan | None:
    """None if the block holds an infinity, a NaN or a flushed subnormal, which have rules of their own."""
    storage, output = pair.storage, pair.output
    order = sorted(range(output.ndim), key=lambda axis: (output.shape[axis] > 1, -pair.reference.strides[axis]))
    shape, back = tuple(output.shape[axis] for axis in order), np.argsort(order)

    def lines(values: Array) -> Array:
        return read_only(np.ascontiguousarray(values.transpose(order)).reshape(-1, shape[-1]))

    reference, has_magnitude = lines(pair.reference), pair.magnitude is not None
    totals, picked, by_line, by_column = _scan_lines(
        lines(output),
        reference,
        reference if pair.magnitude is None else lines(pair.magnitude),
        has_magnitude,
        storage.unit_weights if has_magnitude else (1.0, 0.0),
        (storage.tiny, storage.largest, storage.eps, float(storage.accurate_ulps), far),
        threshold,
    )
    noise, signal = by_line.sum(1).tolist()
    if not (totals.max_gap < inf and signal < F32.largest) or (totals.flushed and storage.may_flush):
        return None
    summary = ErrorSummary(
        count=output.size,
        total_ulps=totals.total_ulps,
        max_ulp=totals.max_ulp,
        max_abs=totals.max_gap,
        max_rel=totals.max_rel,
        reference_s=pair.reference_s,
        max_cast_gap=totals.max_gap,
        signal=signal,
        noise=noise,
        finite=output.size,
        vanished=totals.vanished,
    )
    place = tuple(np.array(np.unravel_index(totals.worst, shape))[back])
    return Scan(
        pair,
        summary,
        pair.element_of(place, totals.max_ulp) if totals.max_ulp > storage.accurate_ulps else None,
        picked.reshape(shape).transpose(back) if picked.any() else None,
        lambda: Energies.from_lines(by_line.reshape(2, *shape[:-1]), by_column, order),
    )


@loop
def _scan_lines(
    output: Array,
    reference: Array,
    magnitude: Array,
    has_magnitude: bool,
    unit_weights: tuple[float, float],
    limits: tuple[float, float, float, float, float],
    threshold: Threshold,
) -> tuple[_Totals, Array, Array, Array]:
    """Also gives the picked elements, and the squared errors and references summed along and across the lines."""
    (of_size, of_terms), (tiny, largest, eps, accurate_ulps, far) = unit_weights, limits
    (count, length), per_eps = output.shape, 1 / eps
    picked, by_line, by_column = np.empty(output.shape, np.bool_), np.empty((2, count)), np.zeros((2, length))
    # Maxima are taken of the bits, which order as the values do. That keeps a NaN, and lets the compiler use vectors.
    max_gap = max_ulp = max_rel = vanished = flushed = worst_line = worst = 0
    total_ulps = 0.0

    def bits(value: float) -> Any:
        return np.float64(value).view(np.int64)

    def number(pattern: int) -> float:
        return np.int64(pattern).view(np.float64)

    def errors(line: int, i: int) -> tuple[float, float, float]:
        gap, size = abs(output[line, i] - reference[line, i]), min(max(abs(reference[line, i]), tiny), largest)
        counted_at = min(max(max(of_size * size, of_terms * magnitude[line, i]), tiny), largest)
        return gap, size, gap * number(_RECIPROCAL_BITS - (bits(counted_at) & EXPONENT_BITS)) * per_eps

    for line in range(count):
        noise, signal, line_ulp, lost = 0.0, 0.0, 0, 0
        for i in range(length):
            gap, size, ulps = errors(line, i)
            relative, squared = gap / size, reference[line, i] ** 2
            max_gap = max(max_gap, bits(gap))
            max_rel = max(max_rel, bits(relative))
            line_ulp = max(line_ulp, bits(ulps))
            total_ulps += ulps
            noise += gap * gap
            signal += squared
            by_column[0, i] += gap * gap
            by_column[1, i] += squared
            lost += (output[line, i] == 0) & (gap > 0)
            cleared = min(threshold.share * (magnitude[line, i] if has_magnitude else size), threshold.amount)
            picked[line, i] = ((gap > cleared) | (size <= threshold.floor)) & (
                (ulps > accurate_ulps) | (relative > far)
            )
        by_line[0, line], by_line[1, line] = noise, signal
        for i in range(length if lost else 0):
            zero, gap = output[line, i] == 0, abs(reference[line, i])
            vanished += zero & (gap >= _LEAST_VANISHED)
            flushed += zero & (gap > 0) & (gap < 2 * tiny)
        if line_ulp > max_ulp:
            max_ulp, worst_line = line_ulp, line
    while worst < length - 1 and bits(errors(worst_line, worst)[2]) != max_ulp:
        worst += 1
    maxima = number(max_gap), number(max_ulp), number(max_rel)
    totals = _Totals(*maxima, total_ulps, worst_line * length + worst, vanished, flushed)
    return totals, picked, by_line, by_column
