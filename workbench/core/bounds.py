"""Interval arithmetic under the GLSL ES precision rules. docs/derivations/error-bounds.md has the derivation.

An operator writes its ordinary formulas once over `Range` values. Each step widens the range by
what a conforming driver may get wrong, so the result holds every output that a sound kernel can give.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, reduce

import numpy as np

from workbench.core.spec import Array
from workbench.core.ulp import F16, F32, Format

# No error above this share of the output's scale is permitted, whatever the rules would allow.
CEILING = 0.05

_EXACT = Format(eps=0.0, tiny=0.0, largest=np.inf, accurate_ulps=0, may_flush=False)
Axes = int | tuple[int, ...]
Contraction = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class WholeRow:
    """What a sum over a part of each row must know about all of it."""

    total: Array
    largest_term: Array | float
    length: int


@dataclass(frozen=True)
class Arithmetic:
    """The worst that each operation may do, in the formats that a kernel computes and sums in."""

    format: Format
    sums: Format
    exact_shared: bool = False  # leaves out the errors that a whole row shares, so that each element's own remain
    flushes_reciprocals: bool = False  # as a driver may for a divisor above 2^126

    @classmethod
    def of(cls, mode: str) -> "Arithmetic":
        return cls(F32 if mode in ("careful", "highp") else F16, F16 if mode in ("mediump", "half") else F32)

    @classmethod
    def exact(cls) -> "Arithmetic":
        """No error of its own: it only carries the width of its inputs through a formula."""
        return cls(_EXACT, _EXACT)

    def relative(self, ulps: Array | float) -> Array | float:
        """The relative error of a step that the specification allows `ulps`."""
        return ulps * self.format.eps

    def value(self, x: "Operand") -> "Range":
        """An input or a constant, rounded on entry unless the format holds it exactly."""
        if isinstance(x, Range):
            return Range(x.low, x.high, self)
        if isinstance(x, float | int):
            return _constant(self, x)
        x = np.asarray(x, np.float64)
        inexact = (F16.nearest(x) if self.format is F16 else x.astype(np.float32)) != x
        return self.rounded(x, x, ulps=inexact if inexact.any() else 0.0)

    def rounded(self, low: Array, high: Array, ulps: Array | float = 1.0, absolute: Array | float = 0.0) -> "Range":
        """[low, high] widened by an operation's error, then allowed to flush and to overflow."""
        low, high = self.widen(low, high, self.relative(ulps), absolute)
        return Range(self._in_format(low, -1, ulps), self._in_format(high, 1, ulps), self)

    def widen(self, low: Array, high: Array, relative: Array | float, absolute: Array | float) -> tuple[Array, Array]:
        if isinstance(relative, np.ndarray) or relative:
            # As factors, so that an infinite end stays infinite.
            less, more = 1 - relative, 1 + relative
            if np.asarray(low).min(initial=np.inf) >= 0:
                low, high = low * less, high * more
            else:
                low, high = np.minimum(low * less, low * more), np.maximum(high * less, high * more)
        if isinstance(absolute, np.ndarray) or absolute:
            low, high = low - absolute, high + absolute
        return low, high

    def _in_format(self, end: Array, outward: int, ulps: Array | float) -> Array:
        """One end of a range, moved `outward` where it leaves the normal numbers."""
        fmt, end = self.format, np.asarray(end)
        if not fmt.eps:
            return end
        sizes = np.abs(end)
        if not sizes.min(initial=np.inf) >= fmt.tiny and (at := np.flatnonzero((sizes < fmt.tiny) & (sizes > 0))).size:
            # A subnormal result may be flushed, and its ULP no longer shrinks with it.
            end = end.copy()
            steps = np.broadcast_to(ulps, end.shape).flat[at] if np.ndim(ulps) else ulps
            size = outward * (small := end.take(at))
            moved = (size > 0) * (size + steps * np.minimum(np.abs(size), fmt.tiny * fmt.eps))
            end.put(at, np.copysign(moved, small))  # a zero keeps its sign, which matters to a divisor
        if not sizes.max(initial=0) <= fmt.largest:
            # An overflow gives infinity, or stops at the largest finite value.
            size = outward * end
            end = outward * np.where(size > fmt.largest, np.inf, np.maximum(size, -fmt.largest))
        return end

    def multiplied(self, a: "Range", b: "Range", low: Array, high: Array) -> tuple[Array, Array]:
        """The ends of a product or quotient, given those at which both operands are at their worst."""
        return low, high

    def added(self, terms: "Range", add: Callable[[Array], Array]) -> tuple[Array, Array]:
        """The ends of the sum of `terms`, if adding itself were exact."""
        return add(terms.low), add(terms.high)

    def contracted(self, a: "Range", b: "Range", contract: Contraction) -> "Terms":
        """The sums of the products of two factors, if multiplying and adding were exact."""
        middles = a.middle, b.middle
        centre, magnitude = contract(*middles), contract(a.magnitude, b.magnitude)
        radius = np.maximum(magnitude - contract(*map(np.abs, middles)), 0)
        return Terms(centre - radius, centre + radius, magnitude)

    def accumulated(self, terms: "Terms", count: int | Array, ulps: float = 0.0, weight: Array | float = 1) -> "Range":
        """A sum of `count` terms in any order, each first rounded by `ulps`. `weight` is that of a term in `terms`."""
        own = self.relative(ulps) * terms.magnitude + count * weight * (self.format if ulps else self.sums).tiny
        error = own + _growth(count, self.sums.eps) * (terms.magnitude + own)
        return self.stored_sum(terms.low - error, terms.high + error)

    def adding_error(self, total: Array, count: int, losable: Array) -> Array:
        """Of adding `count` terms, none negative. `losable` totals the smaller of each term and a ULP of the sum."""
        growth = _growth(count, self.sums.eps)
        return np.asarray(np.fmin(growth * total, losable * (1 + 2 * growth)))

    def carrying_error(self, size: Array, count: int) -> Array:
        """What a first term of `size` adds to the error of the `count` additions after it."""
        return _growth(count + 1, self.sums.eps) * size

    def stored_sum(self, low: Array, high: Array) -> "Range":
        """A sum that has overflowed leaves nothing of its result, so the range is that of the finite sums."""
        total = replace(self, format=_unbounded(self.format)).rounded(low, high)
        return Range(total.low, total.high, self)


@dataclass(frozen=True)
class Terms:
    """What is known of the terms of each sum."""

    low: Array  # the ends of their exact sum
    high: Array
    magnitude: Array  # the sum of their magnitudes
    norm: Array | None = None  # the root of the sum of their squares, if it is at hand


@lru_cache(256)
def _constant(arithmetic: Arithmetic, x: float) -> "Range":
    return arithmetic.value(np.array(x, np.float64))


@cache
def _unbounded(number: Format) -> Format:
    return replace(number, largest=np.inf)


def _growth(terms: int | Array, eps: float) -> Array:
    """The relative error of adding `terms` numbers in the worst order, each addition one ULP off."""
    growth: Array = np.expm1(np.minimum(np.maximum(terms - 1, 0) * eps, 16.0))
    return growth


@dataclass(frozen=True)
class Range:
    """For each element, the least and greatest value that a sound kernel can hold at this step."""

    low: Array
    high: Array
    arithmetic: Arithmetic

    __array_ufunc__ = None  # makes `array * range` defer to this class

    def _lift(self, other: "Operand") -> "Range":
        return other if isinstance(other, Range) else self.arithmetic.value(other)

    @property
    def _ends(self) -> tuple[Array, ...]:
        return (self.low,) if self.low is self.high else (self.low, self.high)

    def _corners(self, other: "Range", combine: np.ufunc, ulps: float) -> "Range":
        positive = np.min(other.low, initial=np.inf) > 0 and np.max(other.high, initial=0) < np.inf
        if positive and np.min(self.low, initial=0) >= 0:
            small, large = (other.low, other.high) if combine is np.multiply else (other.high, other.low)
            low, high = combine(self.low, small), combine(self.high, large)
        else:
            corners = [combine(a, b) for a in self._ends for b in other._ends]
            low, high = reduce(np.fmin, corners), reduce(np.fmax, corners)
        if not positive and np.isnan(low).any():
            # 0 × inf and 0 / 0, where the other operand has merely left the format.
            zero = (self.low == 0) & (self.high == 0)
            low, high = np.where(zero, 0, low), np.where(zero, 0, high)
        return self.arithmetic.rounded(*self.arithmetic.multiplied(self, other, low, high), ulps)

    def monotone(self, function: Callable[[Array], Array]) -> "Range":
        """Through a non-decreasing function that adds no error, such as a reshape or a maximum."""
        return Range(function(self.low), function(self.high), self.arithmetic)

    def widened(self, ulps: Array | float = 0.0, absolute: Array | float = 0.0) -> "Range":
        return self.arithmetic.rounded(self.low, self.high, ulps, absolute)

    def widened_at(self, size: Array | float, ulps: Array | float) -> "Range":
        """For a step whose error is `ulps` of `size`, and not of its own result."""
        return self.widened(absolute=self.arithmetic.relative(ulps) * size)

    def shared(self) -> "Range":
        """Marks a value that a whole row shares, such as its mean."""
        middle = self.middle
        return Range(middle, middle, self.arithmetic) if self.arithmetic.exact_shared else self

    @property
    def middle(self) -> Array:
        return self.low if self.low is self.high else np.asarray((self.low + self.high) / 2)

    @property
    def radius(self) -> Array:
        return np.asarray((self.high - self.low) / 2)

    @property
    def magnitude(self) -> Array:
        largest: Array = np.maximum(-self.low, self.high)
        return largest

    def __neg__(self) -> "Range":
        return Range(-self.high, -self.low, self.arithmetic)

    def __abs__(self) -> "Range":
        return Range(np.maximum(np.maximum(self.low, -self.high), 0), self.magnitude, self.arithmetic)

    def __add__(self, other: "Operand") -> "Range":
        other = self._lift(other)
        return self.arithmetic.rounded(self.low + other.low, self.high + other.high)

    def __sub__(self, other: "Operand") -> "Range":
        other = self._lift(other)
        return self.arithmetic.rounded(self.low - other.high, self.high - other.low)

    def __rsub__(self, other: "Operand") -> "Range":
        return -self + other

    def __mul__(self, other: "Operand") -> "Range":
        return self._corners(self._lift(other), np.multiply, 1.0)

    def __truediv__(self, other: "Operand") -> "Range":
        """2.5 ULP, and one more for multiplying by a reciprocal."""
        other = self._lift(other)
        quotient = self._corners(other, np.divide, 3.5)
        if self.arithmetic.flushes_reciprocals:
            huge = (other.magnitude > 1 / F32.tiny) & (other.magnitude < np.inf)
            quotient = where(huge, self.arithmetic.value(0.0), quotient)
        anything = Range(np.array(-np.inf), np.array(np.inf), self.arithmetic)
        return where((other.low < 0) & (other.high > 0), anything, quotient)

    def __rtruediv__(self, other: "Operand") -> "Range":
        return self._lift(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def square(self) -> "Range":
        return abs(self).monotone(np.square).widened(1.0)

    def maximum(self, other: "Operand") -> "Range":
        other = self._lift(other)
        return Range(np.maximum(self.low, other.low), np.maximum(self.high, other.high), self.arithmetic)

    def minimum(self, other: "Operand") -> "Range":
        return -(-self).maximum(-self._lift(other))

    def exp(self) -> "Range":
        return self._exponential(1.0)

    def exp2(self) -> "Range":
        return self._exponential(math.log(2))

    def _exponential(self, rate: float) -> "Range":
        """3 + 2|x| ULP. The second part is the same as a relative error in x."""
        # Past 200 the result has left F32 on either side. Stopping there spares float64's slow underflow.
        low, high = (end.clip(-200.0, 200.0) * rate for end in (self.low, self.high))
        low, high = self.arithmetic.widen(low, high, self.arithmetic.relative(2 / rate), 0.0)
        return self.arithmetic.rounded(np.exp(low), np.exp(high), 3.0)

    def log(self) -> "Range":
        near_one = (self.high >= 0.5) & (self.low <= 2)
        return self.maximum(0.0).monotone(np.log).widened(3.0, near_one * self.arithmetic.relative(4.0))

    def inversesqrt(self) -> "Range":
        positive = self.maximum(0.0)
        return self.arithmetic.rounded(1 / np.sqrt(positive.high), 1 / np.sqrt(positive.low), 2.0)

    def sqrt(self) -> "Range":
        """Inherited from 1 / inversesqrt(x)."""
        return self.maximum(0.0).monotone(np.sqrt).widened(4.5)

    def tanh(self) -> "Range":
        """Covers sinh / cosh and 2 / (1 + exp(-2x)) - 1. The error of exp reaches the result scaled by the slope."""
        exact = self.monotone(np.tanh)
        size = exact.magnitude
        ulps = (1.5 + 2 * np.minimum(self.magnitude, 200)) * (1 - size**2) + 4.5 + 5.5 * size
        return exact.widened_at(1.0, ulps)

    def max(self, axis: Axes) -> "Range":
        return self.monotone(lambda x: x.max(axis, keepdims=True))

    def sum(self, axis: Axes, *, shared: bool = False, row: WholeRow | None = None) -> "Range":
        """Added in any order. A `shared` sum is one that every element of its row is then scaled or shifted by.

        With `row`, these terms are a part of it, none is negative, and they stand for the errors of the others.
        """

        def add(terms: Array) -> Array:
            return np.asarray(terms.sum(axis, keepdims=True))

        arithmetic, (low, high) = self.arithmetic, self.arithmetic.added(self, add)
        count = self.low.size // low.size
        if not shared and (self.low < 0).any():
            return arithmetic.accumulated(Terms(low, high, add(self.magnitude), np.sqrt(add(self.middle**2))), count)
        part = (low + high) / 2
        if row:
            low, high = (row.total * np.where(part > 0, end / part, 1) for end in (low, high))
        if shared and arithmetic.exact_shared:
            return Range(low, high, arithmetic).shared()
        most = high * (1 + min(float(_growth(count, arithmetic.sums.eps)), 1 if shared else np.inf))
        # Past the format's range, a sound kernel has scaled its terms, and the spacing goes on growing.
        spacing = _unbounded(arithmetic.sums).ulp(most) if arithmetic.sums.eps else np.zeros(())
        losable = add(np.minimum(self.high, spacing))
        if row:
            others = np.maximum(row.total - np.maximum(part, row.largest_term), 0)
            losable, count = losable + np.minimum(others, (row.length - count) * spacing), row.length
        error = arithmetic.adding_error(high, count, losable)
        return arithmetic.stored_sum(np.fmax(low - error, self.max(axis).low), high + error)

    def mean(self, axis: Axes, *, shared: bool = False) -> "Range":
        """The count is rounded, and then divided by."""
        total = self.sum(axis, shared=shared)
        count = self.low.size // total.low.size
        return total.monotone(lambda end: end / count).widened(4.5)


Operand = Range | Array | float


def where(condition: Array, chosen: Range, other: Range) -> Range:
    if not np.any(condition) and _spans(other, condition, chosen):
        return other
    if np.all(condition) and _spans(chosen, condition, other):
        return chosen
    low, high = np.where(condition, chosen.low, other.low), np.where(condition, chosen.high, other.high)
    return Range(low, high, chosen.arithmetic)


def _spans(kept: Range, condition: Array, dropped: Range) -> bool:
    """Whether `kept` already has the shape that a choice between the two would have."""
    shape = np.broadcast_shapes(np.shape(kept.low), np.shape(condition), np.shape(dropped.low))
    return np.shape(kept.low) == np.shape(kept.high) == shape


def envelope(formulas: Iterable[Range]) -> Range:
    """The range that holds all of `formulas`. One that may overflow counts only where they all may."""
    first, *others = formulas
    for other in others:
        first_finite, other_finite = np.isfinite(first.high - first.low), np.isfinite(other.high - other.low)
        both = Range(np.fmin(first.low, other.low), np.fmax(first.high, other.high), first.arithmetic)
        alike = first_finite == other_finite
        first = both if alike.all() else where(alike, both, where(first_finite, first, other))
    return first
