"""Tests the errors of each channel, row or other slice along one axis, since the rest of the output dilutes them.

A slice's elements share operands, so they may all err alike, and its limit is that of a single error.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import log, prod, sqrt

import numpy as np

from workbench.core.blocks import Block, positions, row_products, shape_of
from workbench.core.spec import Array
from workbench.judging import noise
from workbench.judging.claim import Claim
from workbench.judging.measurement import Measurement

_FEWEST_ELEMENTS = 8  # of a slice that is tested
_MOST_SUSPECTS = 4  # along one axis of a block
_ROWS = 32  # enough to show a fault in a slice that crosses them


@dataclass(frozen=True)
class Energies:
    """For each axis whose slices are large enough to test, the sums of squares of two arrays over each slice."""

    by_axis: dict[int, Array]

    @classmethod
    def from_lines(cls, by_line: Array, by_column: Array, order: Sequence[int]) -> "Energies":
        """From the sums along and across the last axis, each stacked, of arrays whose axes are in `order`."""
        shape, axes = (*by_line.shape[1:], by_column.shape[1]), list(range(len(order)))
        wanted = (axis for axis in axes if shape[axis] <= prod(shape) / _FEWEST_ELEMENTS)
        sums = {order[a]: by_column if a == axes[-1] else np.einsum(by_line, axes, [0, a + 1]) for a in wanted}
        return cls(dict(sorted(sums.items())))

    @classmethod
    def between(cls, first: Array, second: Array) -> "Energies":
        axes = list(range(first.ndim))
        by_line = np.stack([row_products(each, each) for each in (first, second)])
        by_column = np.stack([np.einsum(each, axes, each, axes, axes[-1:]) for each in (first, second)])
        return cls.from_lines(by_line, by_column, axes)

    @classmethod
    def of(cls, found: Measurement) -> "Energies":
        """Of the errors and of the signal, where both are finite."""
        if found.finite:
            return cls.between(found.gap, found.signal)
        finite = np.isfinite(found.gap + found.signal)
        return cls.between(np.where(finite, found.gap, 0), np.where(finite, found.signal, 0))


def _allowed(claim: Claim) -> float:
    """How many times its predicted sum of squared errors a slice may have."""
    return noise.tail_bound(log(claim.output.size * claim.output.ndim / noise.FALSE_ALARMS))


def excess(claim: Claim, found: Measurement, sigma: Array, among: Array) -> tuple[Array, float, str] | None:
    """If some slices err too much: their elements, how many times `sigma` they may err, and a phrase on the worst."""
    among, allowed = among & np.isfinite(sigma + found.gap + found.reference), _allowed(claim)
    sums = Energies.between(np.where(among, found.gap, 0), np.where(among, sigma, 0)).by_axis
    ratios = {axis: np.where(predicted > 0, errors / predicted, 0) for axis, (errors, predicted) in sums.items()}
    axis = max(ratios, key=lambda axis: ratios[axis].max(), default=None)
    if axis is None or (worst := ratios[axis].max()) <= allowed:
        return None
    failing = np.expand_dims(ratios[axis] > allowed, [other for other in range(among.ndim) if other != axis])
    why = (
        f"the errors together at index {positions(found.block[axis])[ratios[axis].argmax()]} of axis {axis} are "
        f"{sqrt(worst / allowed):.3g} times the most that {claim.math} arithmetic leaves (RMS)"
    )
    return among & failing, sqrt(allowed), why


def suspects(claim: Claim, whole: Block, energies: Energies, maybe_noisy: Callable[[float], bool]) -> Iterator[Block]:
    """Small parts of a block, which hold the slices whose errors are the largest share of their values.

    `maybe_noisy` says whether a share would be too much for a whole block.
    """
    leeway = _allowed(claim) / noise.MARGIN**2 / 2  # halved, since the screen's prediction is for other elements
    for axis, (errors, signals) in energies.by_axis.items():
        if errors.size > 1 and maybe_noisy(np.fmax.reduce(shares := errors / signals, initial=0) / leeway):
            shares = np.where(errors > 0, shares / leeway, 0)
            worst = [at for at in np.argsort(shares)[-_MOST_SUSPECTS:] if maybe_noisy(shares[at])]
            yield _around(claim, whole, axis, np.sort(worst))


def _around(claim: Claim, whole: Block, axis: int, slices: Array) -> Block:
    """Rows must stay whole, so a slice that crosses them is seen in only some of them."""
    block, shape = list(whole), shape_of(whole)
    if axis not in claim.uncut_axes:
        block[axis] = positions(block[axis])[slices]
    elif free := [other for other in range(len(block)) if other not in claim.uncut_axes]:
        longest = max(free, key=shape.__getitem__)
        block[longest] = positions(block[longest])[:: max(1, shape[longest] // _ROWS)]
    return tuple(block)
