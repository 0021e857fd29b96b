"""Puts faults into a formula that is written in named steps.

    def mean(sample, step):
        return step("the sum", sample.operands[0], total) / length

A fault replaces the function of one step. The faults of formats and of sums then need writing only once.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.core.spec import Array, ceil_div
from workbench.core.ulp import F16, F32, Format
from workbench.ops.faults.formats import NAMES, Function, flushed, in_f16, overflowed
from workbench.ops.faults.model import Fault, Model, Rank, Sample

INPUT = "the input"  # the name of a formula's first step
WIDTHS = (4, 2, 8, 16, 32, 64, 128, 256)  # of vectors and work groups, the most usual first
_LANES = (1, 2, 4, 8, 32, 64, 128, 256)  # the separate sums that a vector or a work group keeps
_TILES = (1, 4, 8, 16, 32)
# A reduction misses its first step, or stays within one subgroup: the size of the work group, and the lanes that count.
_LOST_LANES = ((64, 32), (128, 64), (128, 32), (256, 128), (256, 32))


class Step(NamedTuple):
    argument: Array
    function: Function
    value: Array


class Steps:
    """Computes the steps of one run of a formula, with the functions in `changes` in place of their own."""

    def __init__(self, changes: Mapping[str, Function], sound: Mapping[str, Step]) -> None:
        self._changes, self._sound = changes, sound
        self.taken: dict[str, Step] = {}

    def __call__(
        self, name: str, argument: Array | float | Callable[[], Array], function: Function = np.asarray
    ) -> Array:
        """A costly `argument` may be given as a function, since most steps are already known."""
        if name in self._changes:
            self._sound = {}  # up to here, the run was the same as the sound one
        elif name in self._sound:
            return self._sound[name].value
        argument = np.asarray(argument() if callable(argument) else argument, np.float64)
        self.taken[name] = Step(argument, function, self._changes.get(name, function)(argument))
        return self.taken[name].value


Formula = Callable[[Sample, Steps], Array]


def total(terms: Array) -> Array:
    """The function of a step that sums. The terms lie along the last axis."""
    return np.asarray(terms.sum(-1, keepdims=True))


def sound_steps(sample: Sample, formula: Formula) -> Mapping[str, Step]:
    if formula not in sample.memo:
        formula(sample, steps := Steps({}, {}))
        sample.memo[formula] = steps.taken
    return sample.memo[formula]  # type: ignore[no-any-return]


def altered(formula: Formula, changes: Mapping[str, Function]) -> Model:
    return lambda sample: formula(sample, Steps(changes, sound_steps(sample, formula)))


def composed(first: Function, second: Function) -> Function:
    return lambda x: second(first(x))


def within_range(steps: Mapping[str, Step], number: Format, changes: Mapping[str, Function]) -> dict[str, Function]:
    """`changes`, with every step held to the range of `number`."""
    functions = {name: step.function for name, step in steps.items()} | dict(changes)
    return {name: composed(own, lambda x: flushed(overflowed(x, number), number)) for name, own in functions.items()}


def range_rank(sample: Sample, number: Format) -> Rank:
    """The range of the format that the kernel claims is a likelier cause than any fault of logic. Another's is not."""
    return Rank.FORMAT if number is sample.arithmetic else Rank.COMMON


def _overflows(sample: Sample, formula: Formula, number: Format) -> Iterator[Fault]:
    """The first step whose overflow matters: alone, with all but the sums as narrow, and with all as narrow."""
    steps = sound_steps(sample, formula)
    for name, step in steps.items():
        if overflowed(step.value, number) is step.value:
            continue
        alone = altered(formula, {name: composed(step.function, partial(overflowed, number=number))})
        if np.allclose(alone(sample), sample.reference, rtol=1e-3, atol=0, equal_nan=True):
            continue
        cause = f"{name} overflows {NAMES[number]} at {number.largest:.5g}"
        for narrow in ([name], [other for other in steps if steps[other].function is not total], steps):
            for saturates in (False, True):
                limit = partial(overflowed, number=number, saturates=saturates)
                changes = {other: composed(steps[other].function, limit) for other in (name, *narrow)}
                yield Fault(cause, altered(formula, changes), range_rank(sample, number), of_range=True)
        return


def format_faults(sample: Sample, formula: Formula) -> Iterator[Fault]:
    """A step overflows, underflows, or is rounded to F16."""
    for number in (F16, F32):
        yield from _overflows(sample, formula, number)
    for name, step in sound_steps(sample, formula).items():
        sizes = np.abs(step.value)
        least = np.inf if name == INPUT else np.where(sizes > 0, sizes, np.inf).min()  # drivers may flush inputs
        for number in (number for number in (F16, F32) if least < number.tiny):
            # A driver may keep subnormal numbers, or flush them.
            for lose in (partial(flushed, number=number), partial(_subnormal, number=number)):
                changes = {name: composed(step.function, lose)}
                yield Fault(
                    f"{name} underflows {NAMES[number]}",
                    altered(formula, changes),
                    range_rank(sample, number),
                    of_range=True,
                )
        if sample.inputs[0].dtype != np.float16:
            changes = {name: composed(step.function, in_f16)}
            yield Fault(f"{name} is rounded to F16", altered(formula, changes), Rank.FITTED)


def _subnormal(x: Array, number: Format) -> Array:
    return np.where(np.abs(x) < number.tiny, number.nearest(np.asarray(x, np.float64)), x)


def _f16_sum(terms: Array, lanes: int) -> Array:
    rounded = np.zeros((*terms.shape[:-1], ceil_div(terms.shape[-1], lanes) * lanes), np.float16)
    rounded[..., : terms.shape[-1]] = terms
    sums = total(rounded.reshape(*terms.shape[:-1], -1, lanes).cumsum(-2)[..., -1, :].astype(np.float64))
    return np.where(np.isfinite(sums), sums, total(terms))  # an overflow is a fault of its own


def _of_lanes(terms: Array, group: int, kept: int) -> Array:
    """Invocation i of a work group adds the terms i, i + `group` and so on."""
    whole = terms.shape[-1] // group * group
    lanes = terms[..., :whole].reshape(*terms.shape[:-1], -1, group).sum(-2)
    return np.asarray(total(lanes[..., :kept]) + total(terms[..., whole : whole + kept]))


def part_of(part: slice, function: Function = total) -> Function:
    return lambda terms: function(terms[..., part])


def partial_ranges(length: int, function: Function = total) -> Iterator[tuple[str, Function]]:
    """The usual ways in which a loop misses some of its `length` terms, each as a predicate and a function."""
    if length < 2:
        return
    tails = {length % width: f" ({length:,} is not divisible by {width})" for width in reversed(WIDTHS)}
    for count in dict.fromkeys([1, *(length % width or width for width in WIDTHS)]):
        if count < length:
            which = f"{count} terms" if count > 1 else "term"
            yield f"leaves out the last {which}{tails.get(count, '')}", part_of(slice(-count), function)
    yield "leaves out the first term", part_of(slice(1, None), function)
    for count in (2**bit for bit in range(1, (length - 1).bit_length())):
        yield f"stops after {count:,} terms", part_of(slice(count), function)
    for stride in (2, 4):
        if length > 2 * stride:
            yield f"takes only one term in {stride}", part_of(slice(None, None, stride), function)


def sum_faults(sample: Sample, formula: Formula, *names: str, subject: str = "") -> Iterator[Fault]:
    """The faults that the steps `names`, whose function is `total`, have together."""
    names = names or ("the sum",)
    subject, length = subject or names[0], sound_steps(sample, formula)[names[0]].argument.shape[-1]
    sums = list(partial_ranges(length))
    if length > 1:
        sums.append(("takes the first term twice", lambda terms: total(terms) + terms[..., :1]))
        sums.append(("takes the last term twice", lambda terms: total(terms) + terms[..., -1:]))
    for tile in (tile for tile in _TILES if tile < length):
        last = part_of(slice((length - 1) // tile * tile, None))
        sums.append(
            (f"starts again at each {f'tile of {tile}' if tile > 1 else 'term'}, so only the last counts", last)
        )
    for group, kept in (pair for pair in _LOST_LANES if pair[0] <= length):
        sums.append((f"joins only the first {kept} of {group} invocations", partial(_of_lanes, group=group, kept=kept)))
    for what, function in sums:
        yield Fault(f"{subject} {what}", altered(formula, dict.fromkeys(names, function)))
    rank = Rank.FORMAT if sample.arithmetic is F16 else Rank.OWN
    for lanes in (lanes for lanes in _LANES if lanes * max(4, min(lanes, 32)) <= length):
        changes = dict.fromkeys(names, partial(_f16_sum, lanes=lanes))
        yield Fault(f"{subject} is kept in F16", altered(formula, changes), rank, coarse=True)


def row_maximum(terms: Array) -> Array:
    return np.asarray(terms.max(-1, keepdims=True))


def maximum_faults(sample: Sample, formula: Formula) -> Iterator[Fault]:
    """The faults of a formula whose result is its step "the maximum", with the function `row_maximum`."""
    start = float(sample.output[sample.focus])
    # Any one raised value fits some start, so it takes two, or a number that someone would type.
    if np.unique(sample.reference[sample.output == start]).size > 1 or float(f"{start:.5g}") == start:
        yield Fault(f"the maximum starts at {start:.6g}", lambda own: np.maximum(own.reference, start))
    length = sound_steps(sample, formula)["the maximum"].argument.shape[-1]
    maxima = {f"the maximum {what}": function for what, function in partial_ranges(length, row_maximum)}
    maxima["it takes the minimum"] = lambda x: -row_maximum(np.where(x == -np.inf, x, -x))  # -inf marks padding
    yield from (Fault(cause, altered(formula, {"the maximum": function})) for cause, function in maxima.items())


def of_first_row(sample: Sample, formula: Formula, name: str) -> Iterator[Fault]:
    """A row's offset is missing from one loop, so the step `name` has the value of the first row in every row."""
    shape, axes = sample.shape, sample.row_axes
    block = tuple(slice(0, length if axis in axes else 1) for axis, length in enumerate(shape))
    if sample.inputs[0].shape == shape and all(sample.output.shape[axis] == shape[axis] for axis in axes):
        operands = sample.op.operands(sample.inputs, block)
        first = replace(sample, block=block, operands=operands, output=operands[0])
        value = sound_steps(first, formula)[name].value
        yield Fault(f"{name} of the first row is used for all", altered(formula, {name: lambda terms: value}))
