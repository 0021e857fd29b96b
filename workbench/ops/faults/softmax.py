"""The faults of softmax and log-softmax."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from workbench.core.spec import Array
from workbench.core.ulp import F16, F32
from workbench.ops.faults.fitting import fitted
from workbench.ops.faults.formats import NAMES, Function, flushed
from workbench.ops.faults.model import Fault, Model, Sample
from workbench.ops.faults.steps import (
    INPUT,
    WIDTHS,
    Steps,
    altered,
    composed,
    format_faults,
    of_first_row,
    partial_ranges,
    row_maximum,
    sound_steps,
    sum_faults,
    total,
    within_range,
)

_MAXIMUM, _EXP, _SUM, _LOG = "the maximum", "exp(x - max)", "the sum", "the logarithm"
_QUOTIENT = "the quotient"
_HARMLESS = 8  # no shift of logits below this size takes their exponentials out of F16's range


def _beta(sample: Sample) -> float:
    return float(getattr(sample.op, "beta", 1.0))  # a flattened softmax has none


def _softmax(sample: Sample, step: Steps, padding: int = 0, of_quotient: bool = False) -> Array:
    """`padding` zeros join each row. With `of_quotient`, log-softmax is the logarithm of a softmax."""
    logits = step(INPUT, sample.rows(sample.operands[0]))
    if _beta(sample) != 1:
        logits = logits * _beta(sample)
    maximum = step(_MAXIMUM, logits, row_maximum)
    terms = step(_EXP, lambda: logits - maximum, np.exp)
    divisor = step(_SUM, terms, total) + (padding and padding * np.exp(-maximum))
    if sample.op.log and not of_quotient:
        return sample.from_rows(logits - maximum - step(_LOG, divisor, np.log))
    return sample.from_rows(np.log(step(_QUOTIENT, terms / divisor)) if sample.op.log else terms / divisor)


def _padded(sample: Sample, count: int) -> Array:
    return _softmax(sample, Steps({_LOG: np.log}, sound_steps(sample, _softmax)), padding=count)


def _wrong_maxima(sample: Sample) -> Iterator[Fault]:
    """Any shift cancels, so a wrong maximum shows only where exp then leaves its format's range."""
    steps = sound_steps(sample, _softmax)
    logits = steps[_MAXIMUM].argument
    if not np.abs(logits).max(where=np.isfinite(logits), initial=0) > _HARMLESS:
        return
    first = tuple(slice(None) if axis in sample.row_axes else slice(1) for axis in range(len(sample.shape)))
    maxima: dict[str, Function] = {
        "starts at 0 or takes in zero padding": lambda z: np.maximum(row_maximum(z), 0),
        "is not subtracted": lambda z: np.zeros(()),
        **dict(partial_ranges(logits.shape[-1], row_maximum)),
    }
    if sample.inputs[0].shape == sample.shape:
        first_row = sample.inputs[0][first].astype(np.float64) * _beta(sample)
        maxima["of the first row is used for all"] = lambda z: first_row.max()
    for what, function in maxima.items():
        for number in (F32, F16):
            changes = within_range(steps, number, {_MAXIMUM: function})
            yield Fault(f"{_MAXIMUM} {what}, so exp leaves its range", altered(_softmax, changes), of_range=True)


def _log_of_underflow(sample: Sample) -> Iterator[Fault]:
    formula = partial(_softmax, of_quotient=True)
    for number in (F32, F16):
        cause = f"it takes the log of an exponential that underflowed {NAMES[number]}"
        # Some drivers flush in exp alone.
        losses: list[Function] = [partial(flushed, number=number), number.nearest]
        for in_exp, in_quotient in combinations_with_replacement(losses, 2):
            changes = {_EXP: composed(np.exp, in_exp), _QUOTIENT: in_quotient}
            yield Fault(cause, altered(formula, changes), of_range=True)


def _unshifted(sample: Sample) -> Array:
    return sample.from_rows(sample.rows(sample.reference) + sound_steps(sample, _softmax)[_MAXIMUM].value)


def _with_added(extra: float) -> Model:
    return altered(_softmax, {_SUM: lambda terms: total(terms) + max(extra, 0)})


def _clamped(least: float) -> Model:
    return altered(_softmax, {_EXP: lambda z: np.exp(np.maximum(z, least))})


def softmax_faults(sample: Sample) -> Iterator[Fault]:
    length, beta = sample.row_length, _beta(sample)
    yield from format_faults(sample, _softmax)
    yield from sum_faults(sample, _softmax)
    yield from of_first_row(sample, _softmax, _SUM)
    yield from _wrong_maxima(sample)
    paddings = {count: f"zero padding joins the sum ({count} terms too many)" for count in (1, 2, 3, 4)}
    for width in (width for width in reversed(WIDTHS) if length % width):
        paddings[-length % width] = f"zero padding joins the sum ({length:,} is not divisible by {width})"
    yield from (Fault(cause, partial(_padded, count=count)) for count, cause in paddings.items())
    changes: dict[str, dict[str, Function]] = {
        "it takes exp2 in place of exp": {_EXP: np.exp2},
        "it takes the mean in place of the sum": {_SUM: lambda terms: total(terms) / length},
        "it does not divide by the sum": {_SUM: lambda terms: np.ones(())},
    }
    if beta not in (0, 1):
        changes["beta is left out of the sum"] = {_SUM: lambda terms: total(terms ** (1 / beta))}
    if sample.op.log:
        changes["it takes log2 in place of log"] = {_LOG: np.log2}
        yield Fault("the maximum is subtracted only inside the sum", _unshifted)
        yield from _log_of_underflow(sample)
    yield from (Fault(cause, altered(_softmax, change)) for cause, change in changes.items())
    yield from fitted(sample, "{} is added to the sum", _with_added, 0.0)
    rows = sample.rows(sample.output)
    if not sample.op.log and (ratio := (rows.min(1) / rows.max(1)).min()) > 0:
        least = round(math.log(ratio), 1)
        yield Fault(f"the argument of exp is clamped at {least:g}", _clamped(least))
