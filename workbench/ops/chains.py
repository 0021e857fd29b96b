"""How a chain shares out its inputs, and how the errors of each stage pass through the later ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

import numpy as np

from workbench.core.blocks import Block, Place, gather
from workbench.core.bounds import CEILING, Arithmetic, Range, envelope
from workbench.core.spec import Array, Arrays, Shape
from workbench.core.ulp import F32, Format, flush_subnormals, has_subnormals
from workbench.ops.base import Operator
from workbench.ops.elementwise.activation import Activation
from workbench.ops.elementwise.dropout import Dropout
from workbench.ops.errors import ErrorModel, RowErrors
from workbench.ops.families import Normalizer
from workbench.ops.faults.chain import chain_faults
from workbench.ops.rows.softmax import Softmax

_NUDGE = 2.0**-24
T = TypeVar("T")


def _carried(stage: Operator, operands: Arrays, exact: Array, error: Array) -> Array:
    """How far `error` in the first operand moves the stage's `exact` output."""
    x, spread = Range(operands[0] - error, operands[0] + error, Arithmetic.exact()), stage.errors.spread
    moved = spread(x, *operands[1:]) if spread else stage.formulas(x, *map(x.arithmetic.value, operands[1:]))[0]
    return np.asarray(np.fmax(np.fmax(moved.high - exact, exact - moved.low), 0))


def _leaves_f32(value: Array) -> bool:
    size = np.abs(value)
    if size.min(initial=1) >= F32.tiny and size.max(initial=1) < F32.overflow:
        return False
    return bool(((size >= F32.overflow) & (size < np.inf)).any()) or has_subnormals(size)


def _rectifies(stage: Operator) -> bool:
    return isinstance(stage, Activation) and stage.name in ("relu", "leaky_relu", "abs")


def has_magnitude(stage: Operator) -> bool:
    """Whether it may have, without the cost of its operands."""
    if isinstance(stage, Activation):
        return stage.name == "linear"
    return type(stage).magnitude is not Operator.magnitude


def with_inputs(stages: Sequence[Operator], further: Sequence[T]) -> Iterator[tuple[Operator, tuple[T, ...]]]:
    """Each stage with its share of the inputs after the first."""
    remaining = iter(further)
    for stage in stages:
        yield stage, tuple(islice(remaining, len(stage.input_names) - 1))


def with_operands(stages: Sequence[Operator], further: Sequence[T]) -> Iterator[tuple[Operator, tuple[T, ...]]]:
    """The same, where the inputs are followed by the draws."""
    draws = iter(further[sum(len(stage.input_names) - 1 for stage in stages) :])
    for stage, own in with_inputs(stages, further):
        yield stage, own + tuple(islice(draws, int(stage.errors.mask is not None)))


def steps(stages: Sequence[Operator], operands: Arrays) -> Iterator[tuple[Operator, Arrays]]:
    """Each stage with its exact operands."""
    value = operands[0]
    for position, (stage, others) in enumerate(with_operands(stages, operands[1:]), 1):
        yield stage, (value, *others)
        if position < len(stages):
            value = stage.exact(value, *others)


@dataclass(frozen=True)
class ChainErrors:
    op: Operator

    @property
    def stages(self) -> tuple[Operator, ...]:
        return self.op.chain

    def model(self) -> ErrorModel:
        mixing = self.stages[self._last_mixing].errors
        broken = self._broken_rows if mixing.rows and mixing.rows.broken else None
        return ErrorModel(
            pointwise=mixing.pointwise,
            rows=mixing.rows and RowErrors(mixing.rows.axes, self._directions, self.drifted, broken),
            other_references=self._other_references,
            accurate_gap=self._accurate_gap,
            faults=chain_faults,
            underflow=self._underflow,
            fast_algorithm_error=self._fast_algorithm_error,
            gathered=self._gathered if mixing.gathered and not self._last_mixing else None,
            carried=self._carried_terms if mixing.rows and self._cancels_before_the_end else None,
        )

    def _gathered(self, operands: Arrays, shape: Shape, place: Place) -> tuple[Arrays, Shape] | None:
        first, count = self.stages[0].errors.gathered, len(self.stages[0].input_names)
        if not (own := first and first(operands[:count], shape, place)):
            return None
        gathered, line = own
        return (*gathered, *(gather(later, shape, place).reshape(line) for later in operands[count:])), line

    @property
    def _cancels_before_the_end(self) -> bool:
        return self._last_mixing < len(self.stages) - 1 and has_magnitude(self.stages[self._last_mixing])

    def _carried_terms(self, reference: Array, *operands: Array) -> tuple[Array | None, Array]:
        """The terms of the last row, through the slope of each later stage, with those of that stage."""
        (mixing, own), *later = islice(steps(self.stages, operands), self._last_mixing, None)
        values, scale = [*(x for _, (x, *_) in later), reference], np.asarray(mixing.magnitude(*own))
        for (stage, (x, *others)), exact in zip(later, values[1:], strict=True):
            moved, magnitude = np.abs(stage.exact(x + _NUDGE * scale, *others) - exact), stage.magnitude(x, *others)
            scale = moved / _NUDGE + (np.abs(exact) if magnitude is None else magnitude)
        return values[0] if all(len(own) == 1 for _, own in later) else None, np.fmax(scale, F32.tiny)

    def scale(self, *operands: Array) -> Array:
        """That of the last stage that mixes elements, or else of the first, carried through the stages after it."""
        scale, axis = np.ones(()), None
        for position, (stage, own) in enumerate(steps(self.stages, operands)):
            if not (position and stage.errors.pointwise):
                scale, axis = stage.scale(*own), stage.axis if isinstance(stage, Normalizer) else None
                continue
            exact, magnitude = stage.exact(*own), stage.magnitude(*own)
            carried = _carried(stage, own, exact, CEILING * scale) / CEILING
            if isinstance(stage, Dropout):
                scale = carried
            elif axis is None:
                # The stage's own scale is at least 1, which would excuse the loss of a small output.
                rounding = envelope(stage.formulas(*map(Arithmetic.of("half").value, own)))
                added = np.fmax(rounding.high - exact, exact - rounding.low) / CEILING
                scale = np.fmax(carried + np.fmin(stage.scale(*own), added), np.abs(exact))
            else:  # a normalised row may be far below 1, and later stages do not make it less so
                largest = np.fmax.reduce(np.abs(exact) if magnitude is None else magnitude, axis, keepdims=True)
                usual = np.fmin(stage.scale(*own), np.fmax(largest, np.abs(stage.exact(scale, *own[1:]))))
                scale = np.fmax(carried, usual)
        return scale

    @property
    def _last_mixing(self) -> int:
        """The stage after which each element goes its own way."""
        return max((i for i, stage in enumerate(self.stages) if not stage.errors.pointwise), default=0)

    def _other_references(self, storage: Format, *operands: Array) -> Iterator[Array]:
        entering = [(stage, own[0]) for stage, own in steps(self.stages, operands)]
        if any(_leaves_f32(value) for _, value in entering):
            yield from self._held_in_f32(*operands)
        if any(isinstance(stage, Dropout) and not np.isfinite(value).all() for stage, value in entering):
            value = operands[0]
            for stage, others in with_operands(self.stages, operands[1:]):
                value = (stage.as_product if isinstance(stage, Dropout) else stage.exact)(value, *others)
            yield value

    def _held_in_f32(self, *operands: Array) -> Iterator[Array]:
        """Between stages a value is an F32, so it may overflow or be flushed there too."""
        for flushes in (False, True):
            value = operands[0]
            for stage, others in with_operands(self.stages, operands[1:]):
                held = np.where(np.abs(value) >= F32.overflow, value * np.inf, value)
                value = stage.exact(flush_subnormals(held) if flushes else held, *others)
            yield value

    def _underflow(self, computed_in: Format, *operands: Array) -> Array:
        error = np.zeros(())
        for position, (stage, own) in enumerate(steps(self.stages, operands)):
            carried = _carried(stage, own, stage.exact(*own), error) if position and stage.errors.pointwise else 0
            underflow = stage.errors.underflow
            error = np.fmax(carried, underflow(computed_in, *own) if underflow else computed_in.tiny)
        return error

    def _fast_algorithm_error(self, inputs: Arrays, block: Block, computed_in: Format) -> Array | None:
        first = self.stages[0].errors.fast_algorithm_error
        if (error := first(inputs, block, computed_in) if first else None) is None:
            return None
        for stage, own in islice(steps(self.stages, self.op.operands(inputs, block)), 1, None):
            error = _carried(stage, own, stage.exact(*own), error)
        return error

    def _accurate_gap(self, storage: Format, *operands: Array) -> Array:
        """Each stage's own limit, carried through the later stages. A runtime may store each one's result."""
        gap = np.zeros(())
        for position, (stage, own) in enumerate(steps(self.stages, operands)):
            exact = stage.exact(*own)
            if position:
                gap = _carried(stage, own, exact, gap)
            gap = gap + storage.accurate_ulps * storage.unit(np.abs(exact), stage.magnitude(*own))
            if storage.may_flush:
                gap = np.where(np.abs(exact) < F32.tiny, np.maximum(gap, np.abs(exact)), gap)
        return gap

    def drifted(self, amounts: Arrays, *operands: Range) -> Range:
        """Only the last row of a chain is told apart from its shared errors. Earlier ones count for each element."""
        value, arithmetic = operands[0], operands[0].arithmetic
        for position, (stage, others) in enumerate(with_operands(self.stages, operands[1:])):
            own = arithmetic if position == self._last_mixing else replace(arithmetic, exact_shared=False)
            ranges = [own.value(operand) for operand in (value, *others)]
            value = envelope(stage.formulas(*ranges))
            if amounts and position == self._last_mixing and (rows := stage.errors.rows):
                directions = rows.directions(value.middle, *(operand.middle for operand in ranges))
                drift = sum(amount * direction for amount, direction in zip(amounts, directions, strict=True))
                value = Range(value.low + drift, value.high + drift, own)
        return value

    def _directions(self, reference: Array, *operands: Array) -> Sequence[Array]:
        """Those of the last row, through the slope of each later stage."""
        (mixing, own), *later = islice(steps(self.stages, operands), self._last_mixing, None)
        assert mixing.errors.rows
        value, found = later[0][1][0] if later else reference, []
        for direction in mixing.errors.rows.directions(value, *own):
            nudged = value + _NUDGE * direction
            for stage, (_, *others) in later:
                nudged = stage.exact(nudged, *others)
            found.append((nudged - reference) / _NUDGE)
        return found

    def _broken_rows(self, reference: Array, output: Array, dtype: str, *operands: Array) -> tuple[Array, str] | None:
        mixing, *later = self.stages[self._last_mixing :]
        if not later:
            broken = mixing.errors.rows and mixing.errors.rows.broken
            return broken(reference, output, dtype) if broken else None
        if not isinstance(mixing, Normalizer) or (isinstance(mixing, Softmax) and mixing.log):
            return None
        # A softmax is never negative, so the likes of relu only multiply it too.
        if not all(stage.errors.proportional or (isinstance(mixing, Softmax) and _rectifies(stage)) for stage in later):
            return None
        gain = np.ones(())
        for stage, others in list(with_operands(self.stages, operands[1:]))[-len(later) :]:
            gain = stage.exact(gain, *others)
        whole = np.broadcast_to(mixing.shares(np.abs(gain)), output.shape).mean(mixing.axis, keepdims=True)
        return mixing.broken_scaled_rows(np.abs(reference), np.abs(output), dtype, whole)
