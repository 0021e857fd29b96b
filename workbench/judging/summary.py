"""What judging finds in one block, or in several together: the error columns, and the elements that a reason names."""

from dataclasses import dataclass, field
from math import gcd, inf, isnan, log10, nan, sqrt

import numpy as np

from workbench.core.blocks import row_products
from workbench.core.spec import Array
from workbench.core.ulp import F16, F32
from workbench.judging.measurement import Element, Measurement, Pair

_SUMS = "count total_ulps reference_s signal noise cast_noise finite cast overflowed vanished".split()  # noqa: SIM905
_MAXIMA = "max_ulp", "max_abs", "max_rel", "max_cast_gap"


def sum_of_squares(values: Array) -> float:
    """On long vectors BLAS starts threads of its own, and for a few numpy holds the interpreter."""
    rows = values.ravel("K").reshape(-1, gcd(values.size, 128))
    return float(row_products(rows, rows).sum())


def _decibels(signal: float, noise: float) -> float:
    if isnan(noise):
        return nan
    if not noise:
        return inf if signal else nan
    return 10 * (log10(signal) - log10(noise)) if signal else -inf


@dataclass
class ErrorSummary:
    count: int = 0
    total_ulps: float = 0.0
    max_ulp: float = 0.0
    max_abs: float = 0.0
    max_rel: float = 0.0
    reference_s: float = 0.0

    worst_inaccurate: Element | None = None
    worst_wrong: Element | None = None
    too_noisy: Element | None = None  # the worst of a block whose errors are wrong only together
    swallowed: Element | None = None  # a number where the reference is NaN
    liberties: dict[str, Element] = field(default_factory=dict)  # what the driver did that GLES allows, and where

    # Against the reference on the uncast input, where that is a finite F32:
    max_cast_gap: float = 0.0
    signal: float = 0.0  # the sum of its squares
    noise: float = 0.0  # of the squares of the output's errors
    cast_noise: float = 0.0  # of those that a perfect F16 kernel would have
    finite: int = 0
    cast: int = 0  # the blocks whose inputs were cast to F16
    overflowed: int = 0
    vanished: int = 0

    @classmethod
    def of(cls, found: Measurement) -> "ErrorSummary":
        """The errors against the reference on the inputs as stored."""
        total = float(np.einsum("i->", found.ulps.ravel("K"))) if found.max_ulp else 0.0  # quicker than sum
        summary = cls(count=found.ulps.size, total_ulps=total, max_ulp=found.max_ulp, max_abs=found.max_gap)
        summary.max_rel, summary.reference_s, summary.swallowed = found.max_rel, found.reference_s, found.swallowed
        return summary

    @classmethod
    def with_cost(cls, found: Measurement) -> "ErrorSummary":
        """The same, with the cost of the dtype if the inputs were not cast."""
        (summary := cls.of(found)).set_cost(found, found.reference)
        return summary

    @property
    def worst_fault(self) -> Element | None:
        return self.worst_wrong or self.too_noisy

    def set_cost(self, pair: Pair, reference: Array) -> None:
        """The cost of the dtype: the output against `reference`, which is that on the user's own values."""
        output, exact, was_cast = pair.output, pair.reference, reference is not pair.reference
        reference = np.broadcast_to(reference, output.shape) if was_cast else reference
        self.signal, self.overflowed = sum_of_squares(reference), 0
        if isinstance(pair, Measurement) and pair.finite and not was_cast:
            gap, self.max_cast_gap = pair.gap, pair.max_gap
        else:
            self.max_cast_gap = float((gap := np.abs(output - reference)).max())
        if not (self.signal < F32.largest and self.max_cast_gap < inf):
            finite = np.abs(reference) <= F32.largest
            output, reference, exact = output[finite], reference[finite], exact[finite]
            self.signal, self.overflowed = sum_of_squares(reference), int(np.count_nonzero(~np.isfinite(output)))
            gap = np.abs(output - reference)
            self.max_cast_gap = inf if self.overflowed else float(gap.max(initial=0))
        self.finite, self.noise = reference.size, inf if self.overflowed else self.max_cast_gap and sum_of_squares(gap)
        if pair.storage is F16 and was_cast:
            overflows = self.signal > F16.largest**2 / 2 and not np.abs(exact).max(initial=0) < F16.overflow
            self.cast, rounded = 1, F16.nearest(exact)
            self.cast_noise = inf if overflows else sum_of_squares(np.subtract(rounded, reference, out=rounded))
        zero = output == 0
        self.vanished = int(np.count_nonzero(zero & (np.abs(reference) >= F32.tiny))) if zero.any() else 0

    def absorb(self, other: "ErrorSummary") -> None:
        for name in _SUMS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for name in _MAXIMA:
            setattr(self, name, max(getattr(self, name), getattr(other, name)))
        for name in ("worst_inaccurate", "worst_wrong", "too_noisy", "swallowed"):
            own, new = getattr(self, name), getattr(other, name)
            if new and (not own or new.ulps > own.ulps):
                setattr(self, name, new)
        self.liberties = other.liberties | self.liberties

    def columns(self) -> dict[str, float]:
        """Those of a results table."""
        rms = sqrt(self.signal / self.finite) if self.signal else 0.0
        from_sums = {
            "mean_ulp": self.total_ulps / max(1, self.count),
            "error_vs_f32": self.max_cast_gap and (self.max_cast_gap / rms if rms else inf),
            "snr_db": _decibels(self.signal, self.noise),
            "cost_snr_db": _decibels(self.signal, self.cast_noise) if self.cast else nan,
        }
        return {
            **{name: getattr(self, name) for name in ("max_ulp", "max_abs", "max_rel", "overflowed", "vanished")},
            # Further digits depend on the order of the additions, which numpy and the compiled loop do not share.
            **{name: float(f"{value:.10g}") for name, value in from_sums.items()},
            "reference_us": self.reference_s * 1e6,
        }
