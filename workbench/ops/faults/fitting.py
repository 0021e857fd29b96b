"""Finds the number that a faulty kernel used in place of the right one."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from workbench.core.errors import ArgumentError
from workbench.core.spec import Array
from workbench.ops.faults.model import Fault, Model, Rank, Sample

_MOST_STEPS = 12
_LEAST_VALUES = 3  # a free number can explain any one or two


def _dot(a: Array, b: Array) -> np.float64:
    """BLAS would wake its threads for a long row, which takes longer than the sum."""
    return np.float64(np.einsum("i,i", a, b))


def _norm(a: Array) -> np.float64:
    return np.float64(np.sqrt(_dot(a, a)))


def _best_value(sample: Sample, model_of: Callable[[float], Model], start: float) -> float | None:
    """Least squares by the secant method. It gives up at once where the number cannot explain the errors."""
    usable = np.isfinite(sample.output) & np.isfinite(sample.reference)
    off = int(np.count_nonzero((np.abs(sample.output - sample.reference) > sample.noise) & usable))
    if min(off, len(set(sample.output[usable][:512].tolist()))) < _LEAST_VALUES:
        return None

    def residual_of(value: float) -> Array:
        residual: Array = sample.output - model_of(value)(sample)
        residual /= sample.noise
        return residual.ravel() if usable.all() else residual[usable]

    values = [start, start + max(abs(start), 1e-4) / 16]
    residuals = [residual_of(value) for value in values]
    for _ in range(_MOST_STEPS):
        slope, residual = (residuals[-2] - residuals[-1]) / (values[-1] - values[-2]), residuals[-1]
        step = (along := _dot(slope, residual)) / _dot(slope, slope)
        explained = step * along / _dot(residual, residual)
        if not explained > 0.02:
            break
        # Many of these numbers must stay positive, so a step across zero is first tried a part of the way.
        value = values[-1] + float(step)
        values.append(values[-1] / 16 if value < 0 < start / 256 < values[-1] else value)
        residuals.append(residual_of(values[-1]))
    if not _norm(residuals[-1]) < _norm(residuals[0]) / 2:
        return None
    # The number that was typed is short, so take the fewest digits that fit about as well.
    limit = 1.25 * _norm(residuals[-1])
    short = (float(f"{values[-1]:.{digits}g}") for digits in range(1, 8))
    return next((value for value in short if _norm(residual_of(value)) <= limit), values[-1])


def fitted(
    sample: Sample, cause: str, model_of: Callable[[float], Model], start: float, rank: Rank = Rank.FITTED
) -> Iterator[Fault]:
    """The fault `model_of(value)` for the value that fits best, if one does. `cause` has `{}` for that value."""
    with suppress(ArgumentError):  # the search left the values that the operator takes
        if (value := _best_value(sample, model_of, start)) is not None:
            yield Fault(cause.replace("{}", f"{value:.7g}"), model_of(value), rank)
