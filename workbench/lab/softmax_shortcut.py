"""A quick proof that an F32 softmax row is permitted, which spares most sound rows their full bounds.

It allows only a part of what `Softmax.formulas` does, and a test holds it to that. It never makes a row wrong.
"""

from typing import TypeGuard

import numpy as np

from workbench.core.bounds import CEILING, Arithmetic
from workbench.core.spec import Array
from workbench.core.ulp import F32, Format
from workbench.ops.base import Operator
from workbench.ops.parameters import f32
from workbench.ops.softmax import Softmax

_ULPS, _ULPS_PER_LOGIT = 6, 3  # exp and the division; exp and the rounding of its argument
_MOST_ULPS = _ULPS + 104 * _ULPS_PER_LOGIT  # past a logit of -104 no F32 is left


def has_shortcut(op: Operator, math: str, storage: Format) -> TypeGuard[Softmax]:
    return isinstance(op, Softmax) and not op.log and storage is F32 and Arithmetic.of(math).format is F32


def _allowed(op: Softmax, x: Array, peak: Array, unit: float) -> Array:
    allowed: Array = peak - x
    allowed *= _ULPS_PER_LOGIT * unit * f32(op.beta)
    allowed += _ULPS * unit
    return allowed


def permitted_with_exact_sum(op: Softmax, x: Array, relative: Array) -> Array:
    """The rows that need no shared factor, given at least each element's relative error, in units of F32's eps."""
    excess = _allowed(op, x, op.peak(x), -1.0)
    excess.clip(-_MOST_ULPS, 0, out=excess)
    excess += relative
    return np.asarray(excess.max(op.axis, keepdims=True) <= 0)


def factor_limits(op: Softmax, x: Array, peak: Array, reference: Array, output: Array, inaccurate: Array) -> Array:
    """A stack, for each row: the least factor that its elements admit, minus the greatest, and the sum's leeway."""
    allowed = _allowed(op, x, peak, F32.eps)
    ratio = output / reference
    if not (reference.min() >= F32.tiny and ratio.max() < np.inf):
        # What is accurately flushed says nothing about the factor. Infinity sends a row to the full bounds.
        ratio[~(reference >= F32.tiny) & ~inaccurate] = np.nan
        ratio[inaccurate & (np.isnan(ratio) | (reference < F32.tiny * F32.eps))] = np.inf
        allowed.clip(0, _MOST_ULPS * F32.eps, out=allowed)
    least = np.fmax.reduce(ratio - allowed, op.axis, keepdims=True, initial=-np.inf)
    greatest = np.fmin.reduce(np.add(ratio, allowed, out=ratio), op.axis, keepdims=True, initial=np.inf)
    # Each addition may lose its term, or else one ULP of the sum.
    leeway = reference.clip(0, F32.eps / 2, out=allowed).sum(op.axis, keepdims=True)
    return np.stack([least, -greatest, leeway])


def joined_limits(first: Array, second: Array) -> Array:
    """Of two pieces of the same rows."""
    return np.concatenate([np.maximum(first[:2], second[:2]), first[2:] + second[2:]])


def surely_permitted(limits: Array) -> Array:
    """The rows for which one factor, within the leeway, suits every element."""
    leeway = np.minimum(0.95 * limits[2], CEILING / 2)  # short of all of it, since the factor is the sum's reciprocal
    return np.asarray(np.maximum(limits[0], 1 - leeway) <= np.minimum(-limits[1], 1 + leeway))
