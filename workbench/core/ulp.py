"""Error in units in the last place (ULPs) of a storage format."""

from dataclasses import dataclass

import numpy as np

from workbench.core.spec import Array

EXPONENT_BITS = 0x7FF << 52  # of a float64
F16_SIGN_BIT, F16_EXPONENT_BITS = 0x8000, 0x7C00


@dataclass(frozen=True)
class Format:
    """A binary floating-point format and the error that still counts as accurate in it."""

    eps: float  # one ULP at 1.0
    tiny: float  # the smallest normal number
    largest: float
    accurate_ulps: float
    may_flush: bool  # whether a stored subnormal may count as zero

    def ulp(self, magnitude: Array, out: Array | None = None) -> Array:
        """The spacing of this format at each float64 value; past its range, the spacing at its largest value."""
        bits = np.asarray(magnitude).view(np.uint64)
        binade = np.empty_like(bits, np.float64) if out is None else out
        np.bitwise_and(bits, EXPONENT_BITS, out=binade.view(np.uint64))
        binade.clip(self.tiny, self.largest / (2 - self.eps), out=binade)
        binade *= self.eps
        return binade

    def unit(self, size: Array, magnitude: Array | None, out: Array | None = None) -> Array:
        """The ULP in which the error of a result of `size` is counted. `magnitude` is that of its terms,
        if the result is a sum that can cancel.

        The store costs a ULP of the result. Only the arithmetic, which is accurate in F32, errs at the terms.
        """
        if magnitude is None:
            return self.ulp(size, out=out)
        of_size, of_terms = self.unit_weights
        if not of_size:
            return self.ulp(magnitude, out=out)
        return self.ulp(np.fmax(size, np.multiply(magnitude, of_terms, out=out), out=out), out=out)

    @property
    def unit_weights(self) -> tuple[float, float]:
        """The unit is the ULP at the greater of these shares of a result and of its terms.

        Outside F32, that is the greater of the result's own ULP and 16 of F32's at the terms.
        """
        return (0.0, 1.0) if self is F32 else (1.0, 2 * F32.accurate_ulps * F32.eps / self.eps)

    def nearest(self, x: Array) -> Array:
        """Float64 values rounded to this format's spacing, but not its range. numpy's cast crawls on subnormals."""
        ulp = self.ulp(x)
        steps = np.asarray(x / ulp)
        np.rint(steps, out=steps)
        steps *= ulp
        return steps

    @property
    def overflow(self) -> float:
        """The least value that rounds to infinity."""
        return self.largest * (2 - self.eps / 2) / (2 - self.eps)


class FixedPoint(Format):
    """Evenly spaced values from 0 to 1, as in an 8-bit image. Results beyond them are clamped."""

    @classmethod
    def with_step(cls, step: float) -> "FixedPoint":
        # Rounding to the nearest step costs half of one. Drivers convert a little less exactly than that.
        return cls(eps=step, tiny=step, largest=1.0, accurate_ulps=0.6, may_flush=False)

    def ulp(self, magnitude: Array, out: Array | None = None) -> Array:
        out = np.empty(np.shape(magnitude)) if out is None else out
        out[...] = self.eps
        return out


F16 = Format(eps=2.0**-10, tiny=2.0**-14, largest=65504.0, accurate_ulps=1, may_flush=False)
F32 = Format(eps=2.0**-23, tiny=2.0**-126, largest=float(np.finfo("f4").max), accurate_ulps=8, may_flush=True)
FORMATS = {"float16": F16, "float32": F32}


def distance(output: Array, reference: Array, storage: Format) -> Array:
    """|output - reference|, with the rules for infinity, NaN and flushed subnormals. Never NaN."""
    gap: Array = np.abs(output - reference)
    settle(gap, output, reference, storage, bool(gap.max() < np.inf))
    return gap


def settle(gap: Array, output: Array, reference: Array, storage: Format, finite: bool) -> None:
    """Applies the rules of `distance` to the plain `gap`, in place."""
    if storage.may_flush and (zero := output == 0).any():
        # A zero stands for every value below the normal range.
        below = zero & (gap < storage.tiny)
        if (above := zero & ~below).any():
            gap[above & (gap < 2 * storage.tiny)] -= storage.tiny
        gap *= (~below).view(np.uint8)
    if not finite:
        if (infinite := np.isinf(output)).any():
            # An infinity stands for every value that rounds to it.
            np.copyto(gap, (storage.overflow - reference * np.sign(output)).clip(0, np.inf), where=infinite)
        if (undefined := np.isnan(gap)).any():
            gap[undefined] = np.inf
            gap[np.isnan(output) & np.isnan(reference)] = 0


def flush_subnormals(x: Array) -> Array:
    return np.where(np.abs(x) < F32.tiny, 0 * x, x)


def has_subnormals(x: Array) -> bool:
    small = (x < F32.tiny) & (x > -F32.tiny)
    return bool(small.any() and (small & (x != 0)).any())
