"""Interval arithmetic under the GLSL ES precision rules. docs/verdicts.md has the derivation.

An operator writes its ordinary formulas once over `Range` values. Each step widens the range by
what a conforming driver may get wrong, so the result holds every output that a sound kernel can give.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from workbench.core.spec import Array
from workbench.core.ulp import F16, F32, Format

# No error above this share of the output's scale is permitted, whatever the rules would allow.
CEILING = 0.05

_EXACT = Format(eps=0.0, tiny=0.0, largest=np.inf, accurate_ulps=0, may_flush=False)
Axes = int | tuple[int, ...]


@dataclass(frozen=True)
class Arithmetic:
    """The formats that a kernel computes and sums in."""

    format: Format
    sums: Format
    pin: Literal["low", "high"] | None = None  # holds each shared sum at one end of its range

    @classmethod
    def of(cls, math: str) -> "Arithmetic":
        return cls(F32 if math in ("careful", "highp") else F16, F16 if math in ("mediump", "half") else F32)

    @classmethod
    def exact(cls) -> "Arithmetic":
        """No error of its own: it only carries the width of its inputs through a formula."""
        return cls(_EXACT, _EXACT)

    def unpinned(self) -> "Arithmetic":
        return replace(self, pin=None)

    def value(self, x: "Operand") -> "Range":
        """An input or a constant, rounded on entry unless the format holds it exactly."""
        if isinstance(x, Range):
            return Range(x.low, x.high, self)
        x = np.asarray(x, np.float64)
        fits = self.format is _EXACT or x.astype("f2" if self.format is F16 else "f4") == x
        return self.rounded(x, x, ulps=np.where(fits, 0.0, 1.0))

    def rounded(self, low: Array, high: Array, ulps: Array | float = 1.0, absolute: Array | float = 0.0) -> "Range":
        """[low, high] widened by an operation's error, then allowed to flush and to overflow."""
        fmt, relative = self.format, ulps * self.format.eps
        # As factors, so that an infinite end stays infinite.
        low = low * (1 - np.copysign(relative, low)) - absolute
        high = high * (1 + np.copysign(relative, high)) + absolute
        # A subnormal result may be flushed, or rounded to the subnormal spacing.
        step = fmt.tiny * fmt.eps
        low = np.where(np.abs(low) < fmt.tiny, np.where(low < 0, low - step, 0), low)
        high = np.where(np.abs(high) < fmt.tiny, np.where(high > 0, high + step, 0), high)
        return Range(np.where(low < -fmt.largest, -np.inf, low), np.where(high > fmt.largest, np.inf, high), self)

    def accumulated(self, low: Array, high: Array, magnitude: Array, terms: int | Array) -> "Range":
        """A sum in any order, given its exact ends and the sum of its terms' magnitudes."""
        error = _growth(terms, self.sums.eps) * magnitude
        return self.rounded(low - error, high + error, absolute=terms * self.sums.tiny)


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

    def _corners(self, other: "Range", combine: np.ufunc, ulps: float) -> "Range":
        corners = [combine(a, b) for a in (self.low, self.high) for b in (other.low, other.high)]
        return self.arithmetic.rounded(reduce(np.fmin, corners), reduce(np.fmax, corners), ulps)

    def monotone(self, function: Callable[[Array], Array]) -> "Range":
        """Through a non-decreasing function that adds no error, such as a reshape or a maximum."""
        return Range(function(self.low), function(self.high), self.arithmetic)

    def widened(self, ulps: Array | float = 0.0, absolute: Array | float = 0.0) -> "Range":
        return self.arithmetic.rounded(self.low, self.high, ulps, absolute)

    @property
    def magnitude(self) -> Array:
        largest: Array = np.maximum(np.abs(self.low), np.abs(self.high))
        return largest

    def __neg__(self) -> "Range":
        return Range(-self.high, -self.low, self.arithmetic)

    def __abs__(self) -> "Range":
        return Range(np.maximum(np.maximum(self.low, -self.high), 0), self.magnitude, self.arithmetic)

    def __add__(self, other: "Operand") -> "Range":
        other = self._lift(other)
        return self.arithmetic.rounded(self.low + other.low, self.high + other.high)

    def __sub__(self, other: "Operand") -> "Range":
        return self + -self._lift(other)

    def __rsub__(self, other: "Operand") -> "Range":
        return -self + other

    def __mul__(self, other: "Operand") -> "Range":
        return self._corners(self._lift(other), np.multiply, 1.0)

    def __truediv__(self, other: "Operand") -> "Range":
        """2.5 ULP, and one more for multiplying by a reciprocal."""
        other = self._lift(other)
        quotient = self._corners(other, np.divide, 3.5)
        return where((other.low < 0) & (other.high > 0), self._unbounded(), quotient)

    def __rtruediv__(self, other: "Operand") -> "Range":
        return self._lift(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def _unbounded(self) -> "Range":
        return Range(np.array(-np.inf), np.array(np.inf), self.arithmetic)

    def square(self) -> "Range":
        return abs(self).monotone(np.square).widened(1.0)

    def maximum(self, other: "Operand") -> "Range":
        other = self._lift(other)
        return Range(np.maximum(self.low, other.low), np.maximum(self.high, other.high), self.arithmetic)

    def minimum(self, other: "Operand") -> "Range":
        return -(-self).maximum(-self._lift(other))

    def exp(self) -> "Range":
        # Past 200 the result has left F32 on either side, so the error term need not grow further.
        return self.monotone(np.exp).widened(3 + 2 * np.minimum(self.magnitude, 200))

    def log(self) -> "Range":
        near_one = (self.high >= 0.5) & (self.low <= 2)
        absolute = np.where(near_one, 4 * self.arithmetic.format.eps, 0)
        return self.maximum(0.0).monotone(np.log).widened(3.0, absolute)

    def inversesqrt(self) -> "Range":
        positive = self.maximum(0.0)
        return self.arithmetic.rounded(1 / np.sqrt(positive.high), 1 / np.sqrt(positive.low), 2.0)

    def sqrt(self) -> "Range":
        """Inherited from 1 / inversesqrt(x)."""
        return self.maximum(0.0).monotone(np.sqrt).widened(4.5)

    def tanh(self) -> "Range":
        """Inherited from exp, whose error reaches the result scaled by the slope, and from a division."""
        exact = self.monotone(np.tanh)
        size = exact.magnitude
        ulps = (3 + 2 * np.minimum(self.magnitude, 200)) * (1 - size**2) + 2 + 6 * size
        return exact.widened(absolute=ulps * self.arithmetic.format.eps)

    def max(self, axis: Axes) -> "Range":
        return self.monotone(lambda x: x.max(axis, keepdims=True))

    def sum(self, axis: Axes, *, shared: bool = False) -> "Range":
        """Added in any order. A `shared` sum is one that every element of its row is then scaled or shifted by."""
        arithmetic, eps = self.arithmetic, self.arithmetic.sums.eps
        exact = self.monotone(lambda x: x.sum(axis, keepdims=True))
        terms, sizes = self.low.size // exact.low.size, self.magnitude
        size, growth = sizes.sum(axis, keepdims=True), _growth(terms, eps)
        error, floor = growth * size, np.array(-np.inf)
        if not (self.low < 0).any():
            # An addition errs by no more than its smaller operand, and the sum never falls below a term.
            losable = np.minimum(sizes, eps * (size + error)).sum(axis, keepdims=True)
            error, floor = np.fmin(error, losable * (1 + 2 * growth)), self.low.max(axis, keepdims=True)
        total = arithmetic.rounded(np.fmax(exact.low - error, floor), exact.high + error)
        if shared and arithmetic.pin:
            end = total.low if arithmetic.pin == "low" else total.high
            return Range(end, end, arithmetic)
        return total


Operand = Range | Array | float


def where(condition: Array, chosen: Range, other: Range) -> Range:
    low, high = np.where(condition, chosen.low, other.low), np.where(condition, chosen.high, other.high)
    return Range(low, high, chosen.arithmetic)


def envelope(formulas: Iterable[Range]) -> Range:
    """The range that holds all of `formulas`. One that may overflow counts only where they all may."""
    first, *others = formulas
    for other in others:
        first_finite, other_finite = np.isfinite(first.magnitude), np.isfinite(other.magnitude)
        both = Range(np.fmin(first.low, other.low), np.fmax(first.high, other.high), first.arithmetic)
        first = where(first_finite == other_finite, both, where(first_finite, first, other))
    return first
