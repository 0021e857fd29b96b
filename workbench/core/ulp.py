"""Error in units in the last place (ULPs) of a storage format."""

from dataclasses import dataclass

import numpy as np

from workbench.core.spec import Array

_EXPONENT_BITS = np.uint64(0x7FF << 52)


@dataclass(frozen=True)
class Format:
    """A binary floating-point format and the error that still counts as accurate in it."""

    eps: float  # one ULP at 1.0
    tiny: float  # the smallest normal number
    largest: float
    accurate_ulps: float
    may_flush: bool  # whether a stored subnormal may count as zero

    def ulp(self, magnitude: Array, all_normal: bool = False) -> Array:
        """The spacing of this format at each float64 value; past its range, the spacing at its largest value."""
        binade = np.asarray(np.asarray(magnitude).view(np.uint64) & _EXPONENT_BITS).view(np.float64)
        if not all_normal:
            binade.clip(self.tiny, self.largest / (2 - self.eps), out=binade)
        binade *= self.eps
        return binade

    def nearest(self, x: Array) -> Array:
        """Float64 values rounded to this format's spacing, but not its range. numpy's cast crawls on subnormals."""
        ulp = self.ulp(x)
        rounded: Array = np.rint(x / ulp) * ulp
        return rounded

    @property
    def overflow(self) -> float:
        """The least value that rounds to infinity."""
        return self.largest * (2 - self.eps / 2) / (2 - self.eps)


F16 = Format(eps=2.0**-10, tiny=2.0**-14, largest=65504.0, accurate_ulps=1, may_flush=False)
F32 = Format(eps=2.0**-23, tiny=2.0**-126, largest=float(np.finfo("f4").max), accurate_ulps=8, may_flush=True)
FORMATS = {"float16": F16, "float32": F32}


def distance(output: Array, reference: Array, storage: Format, all_normal: bool = False) -> Array:
    """|output - reference|, with the rules for infinity, NaN and flushed subnormals. Never NaN.

    `all_normal` promises that every reference is a normal number of `storage`, and saves looking.
    """
    gap: Array = output - reference
    np.abs(gap, out=gap)
    largest = gap.max()
    if largest == 0:
        return gap
    if storage.may_flush and not all_normal and (zero := output == 0).any():
        zero &= gap < 2 * storage.tiny
        gap -= gap.clip(0, storage.tiny) * zero
    if not np.isfinite(largest):
        if (infinite := np.isinf(output)).any():
            # An infinity stands for every value that rounds to it.
            np.copyto(gap, (storage.overflow - reference * np.sign(output)).clip(0, np.inf), where=infinite)
        if (undefined := np.isnan(gap)).any():
            gap[undefined] = np.inf
            gap[np.isnan(output) & np.isnan(reference)] = 0
    return gap


def flush_subnormals(x: Array) -> Array:
    return np.where(np.abs(x) < F32.tiny, 0 * x, x)
