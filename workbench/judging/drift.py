"""Tests that the elements of a row are in step: one error of the row's sum, and of its mean, must explain them all.

A sequential F32 sum of 50,000 terms may be off by 0.6%. Allowing each element that much on its own would hide F16
arithmetic. So the shared errors are fitted to the output, and each element is held to its own error around the fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.core.bounds import envelope
from workbench.core.spec import Array, Arrays
from workbench.judging.claim import Claim
from workbench.judging.measurement import Measurement
from workbench.ops.errors import RowErrors

_REFITS = 3  # where the outputs do not move in a straight line


@dataclass(frozen=True)
class Fit:
    """Of each row's errors to some directions, by least squares."""

    amounts: Arrays  # of each direction
    residual: Array  # what they leave of each error, in the units of the fit
    basis: Arrays  # orthonormal, and spanning the directions


def fit(error: Array, directions: Sequence[Array], unit: Array, usable: Array | None, axes: tuple[int, ...]) -> Fit:
    def in_units(values: Array) -> Array:
        return values / unit if usable is None else np.where(usable, values / unit, 0)

    def dot(a: Array, b: Array) -> Array:
        return np.asarray((a * b).sum(axes, keepdims=True))

    residual, amounts = in_units(error), np.zeros(())
    basis, mixes = list[Array](), list[Array]()  # each vector, and how much of each direction it holds
    for direction, mix in zip(map(in_units, directions), np.eye(len(directions)), strict=True):
        mix, original = mix.reshape(-1, *[1] * error.ndim), dot(direction, direction)
        for vector, its_mix in zip(basis, mixes, strict=True):
            overlap = dot(vector, direction)
            direction, mix = direction - overlap * vector, mix - overlap * its_mix
        squares = dot(direction, direction) if basis else original
        scale = np.where(squares > 1e-12 * original, 1 / np.sqrt(squares), 0)  # or it is none of its own
        basis.append(direction * scale)
        mixes.append(mix * scale)
        along = dot(basis[-1], residual)
        residual, amounts = residual - along * basis[-1], amounts + along * mixes[-1]
    return Fit(tuple(amounts), residual, tuple(basis))


def own_errors(rows: RowErrors, found: Measurement, unit: Array) -> Array:
    """Roughly what is left of each gap without its row's drift. It needs no bounds."""
    directions, error = rows.directions(found.reference, *found.operands), found.error
    usable = found.output != 0 if found.finite else (found.output != 0) & np.isfinite(sum(directions, error + unit))
    fitted = fit(error, directions, unit, None if usable.all() else usable, rows.axes(error.shape))
    return (
        np.abs(fitted.residual) * unit if usable.all() else np.where(usable, np.abs(fitted.residual) * unit, found.gap)
    )


def in_step(claim: Claim, rows: RowErrors, found: Measurement, accurate: Array, tested: Array) -> tuple[Array, Array]:
    """Each element's bound with no drift, and how far it lies beyond what is allowed around its row's drift.

    Only the elements that are `tested` take part.
    """
    axes, directions = rows.axes(found.output.shape), rows.directions(found.reference, *found.operands)
    ranges = claim.ranges(found.operands, replace(claim.arithmetic, exact_shared=True))
    expected = envelope(claim.op.formulas(*ranges))
    own = np.fmin(expected.high - found.reference, found.reference - expected.low)
    # An accurate element is taken at its reference. It may have been flushed, or follow another reference.
    output, amounts = found.reference + found.error, [np.zeros(())] * len(directions)
    excess = np.zeros(output.shape)
    if not (tested & (found.gap > np.fmax(own, accurate))).any():
        return own, excess
    for attempt in range(_REFITS if rows.drifted else 1):
        if attempt and rows.drifted:
            expected = rows.drifted(tuple(amounts), *ranges)
        error, unit = output - expected.middle, expected.radius + accurate
        fitted = fit(error, directions, unit, tested & np.isfinite(sum(directions, error + unit)), axes)
        # A sound row's own errors pull the fit too, so their most is allowed for.
        pull = sum(np.abs(vector) * np.abs(vector).sum(axes, keepdims=True) for vector in fitted.basis)
        excess = np.fmax((np.abs(fitted.residual) - 1 - pull) * unit, 0)
        if not excess.any():
            break
        amounts = [amount + more for amount, more in zip(amounts, fitted.amounts, strict=True)]
    return own, excess
