"""A block of an output beside its reference, and the error of each of its elements.

Judging costs about as much as the passes over a block that are made here, so each is made once, and only if needed.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import inf
from typing import Any, Self

import numpy as np

from workbench.core.blocks import Block, as_float64, positions, shape_of
from workbench.core.spec import Array, Arrays, Shape
from workbench.core.ulp import Format, distance, settle


@dataclass(frozen=True)
class Element:
    """An output element that a reason names."""

    index: Shape
    output: float
    reference: float
    ulps: float
    why: str = ""

    def against_reference(self, dtype: str) -> str:
        digits = 5 if dtype == "float16" else 9
        size = f"{self.ulps:,.0f}" if 100 <= self.ulps < 1e9 else f"{self.ulps:.3g}"
        distance = f" ({size} ULP)" if self.ulps < inf else ""
        return f"{self.output:.{digits}g} where the reference is {self.reference:.{digits}g}{distance}"


@dataclass(frozen=True, kw_only=True)
class Pair:
    """A block of the output beside its reference. All its arrays but the operands have one shape."""

    block: Block
    storage: Format
    operands: Arrays
    output: Array  # an F32 stays as it is until it is `measured`, and all else is float64
    reference: Array
    magnitude: Array | None  # of the terms, where the result is a sum that can cancel
    argument: Array | None  # the first input or an inner value, where one lines up with the output
    error_scale: Array | None  # see `ErrorModel.carried`
    reference_s: float
    at: Array | None = None  # the flat positions in the block, if only some elements were gathered

    def element_of(self, place: tuple[Any, ...], ulps: float, why: str = "") -> Element:
        """The element at `place` in these arrays."""
        within = place if self.at is None else np.unravel_index(self.at[place], shape_of(self.block))
        index = tuple(int(positions(part)[i]) for part, i in zip(self.block, within, strict=True))
        return Element(index, float(self.output[place]), float(self.reference[place]), float(ulps), why)

    def in_block(self, marks: Array | None = None) -> Array:
        """Marks on these elements, or else all of them, as marks on the whole block."""
        marks = np.ones(self.output.shape, bool) if marks is None else marks
        if self.at is None:
            return marks
        whole = np.zeros(shape_of(self.block), bool)
        whole.flat[self.at[marks]] = True
        return whole

    def gathered(self, among: Array) -> Self:
        """Only some elements, in a line. They come without operands."""
        at, shape = np.flatnonzero(among), self.output.shape

        def picked(array: Array) -> Array:
            return array.take(at) if array.flags.c_contiguous else array[np.unravel_index(at, shape)]

        return replace(self._with_arrays(picked), operands=(), at=at if self.at is None else self.at.take(at))

    def _with_arrays(self, change: Callable[[Array], Array]) -> Self:
        arrays: dict[str, Any] = {name: change(own) for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **arrays)

    def with_operands(self, operands: Arrays, shape: Shape) -> Self:
        """Gathered elements, with operands that give them in `shape`."""
        return replace(self._with_arrays(lambda array: array.reshape(shape)), operands=operands)

    def measured(self, others: Callable[[], Iterable[Array]] = tuple) -> "Measurement":
        """Each element's error. Where the reference is not met, it is taken from the nearest of `others` too."""
        storage, reference = self.storage, self.reference
        output = self.output if self.output.dtype == np.float64 else as_float64(self.output)
        gap = output - reference
        max_gap = float(np.abs(gap, out=gap).max())
        finite = max_gap < inf
        size = reference
        if not (least := size.min()) >= 0:
            least = (size := np.abs(reference)).min()
        normal = bool(least >= 2 * storage.tiny and size.max() <= storage.largest)
        if not normal:
            size = size.clip(storage.tiny, storage.largest, out=None if size is reference else size)
        if max_gap and not (normal and finite):
            settle(gap, output, reference, storage, finite)
            max_gap = max_gap if finite and max_gap >= 2 * storage.tiny else float(gap.max())

        def with_gap(gap: Array, max_gap: float) -> Measurement:
            ulps, max_rel = gap, 0.0
            if max_gap:
                # Below the normal range an error is relative to that range, or every underflow would read as 100%.
                max_rel = float(np.fmax.reduce(ulps := gap / size, axis=None, initial=0))
                np.divide(gap, storage.unit(size, self.magnitude, out=ulps), out=ulps)
            maxima: dict[str, Any] = {"max_gap": max_gap, "max_ulp": max_gap and float(ulps.max()), "max_rel": max_rel}
            return Measurement(
                **{**vars(self), "output": output}, **maxima, size=size, gap=gap, ulps=ulps, finite=finite
            )

        found = with_gap(gap, max_gap)
        for other in others() if found.max_ulp > storage.accurate_ulps else ():
            gap = np.minimum(gap, distance(output, other, storage))
            found = with_gap(gap, float(gap.max()))
        return _excusing_swallowed_nans(found) if found.max_ulp == inf else found


@dataclass(frozen=True, kw_only=True)
class Measurement(Pair):
    """A pair with the error of each element."""

    size: Array  # |reference|, held to the normal range of the output's format
    gap: Array  # |output - reference|, by the rules for infinity, NaN and flushed F32 subnormals
    ulps: Array
    max_gap: float
    max_ulp: float
    max_rel: float
    finite: bool  # the output and the reference both are
    swallowed: Element | None = None  # a number where the reference is NaN; its gap is 0

    def measured(self, others: Callable[[], Iterable[Array]] = tuple) -> "Measurement":
        return self

    def element(self, among: Array | None = None, why: str = "") -> Element:
        """The worst element, or the worst of those `among`."""
        worst = self.ulps.argmax()
        if among is not None and not among.flat[worst]:
            worst = np.where(among, self.ulps, -1).argmax()
        place = np.unravel_index(worst, self.ulps.shape)
        return self.element_of(place, self.ulps[place], why)

    def worst_over(self, limit: Array) -> Element | None:
        """Of the elements whose gap is over `limit`, if there is any."""
        return self.element(over) if (over := self.gap > limit).any() else None

    @property
    def terms(self) -> Array:
        """The size that each element's arithmetic errs at."""
        return next(each for each in (self.error_scale, self.magnitude, self.size) if each is not None)

    @property
    def signal(self) -> Array:
        """What the errors of many elements are weighed against."""
        return self.reference if self.error_scale is None else self.error_scale

    @property
    def ulp(self) -> Array:
        return self.storage.unit(self.size, self.magnitude)

    @property
    def error(self) -> Array:
        """The gap with its sign."""
        return np.asarray(np.copysign(self.gap, self.output - self.reference))


def _excusing_swallowed_nans(found: Measurement) -> Measurement:
    """GLES need not produce or keep a NaN."""
    if not (swallowed := np.isnan(found.reference) & (found.gap > 0)).any():
        return found
    first = found.element(swallowed)
    found.gap[swallowed] = found.ulps[swallowed] = 0
    return replace(found, swallowed=first, max_gap=float(found.gap.max()), max_ulp=float(found.ulps.max()))
