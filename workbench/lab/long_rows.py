"""Judges softmax and L2 rows that are too long for one block, piece by piece and in bounded memory."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from workbench.core.blocks import Block, cut, in_parallel, positions, take
from workbench.core.bounds import Arithmetic, Range, greatest_sum
from workbench.core.spec import Array, Arrays, Shape
from workbench.core.ulp import Format, flush_subnormals
from workbench.lab.assessment import Assessment
from workbench.lab.permission import Permission
from workbench.lab.softmax_shortcut import factor_limits, has_shortcut, joined_limits, surely_permitted
from workbench.lab.tally import Measured, Tally
from workbench.ops.base import Operator
from workbench.ops.families import Normalizer

LONGEST_WHOLE_ROW = 2**17
_SAMPLE = 256


@dataclass(frozen=True)
class _Summarized(Operator):
    """A normaliser whose inputs are followed by each row's summary, so that any block of it can be measured."""

    op: Normalizer

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        return shapes[:1]

    def exact(self, x: Array, *summary: Array) -> Array:
        return self.op.normalized(x, *summary)

    def other_references(self, storage: Format, *operands: Array) -> Iterator[Array]:
        if storage.may_flush:
            yield self.exact(flush_subnormals(operands[0]), *operands[1:])

    @property
    def shares_row_factor(self) -> bool:
        return True

    def formulas(self, *operands: Any) -> Sequence[Range]:
        raise NotImplementedError  # the range of the sum needs the whole row: see LongRows.permission

    def lower(self, *arguments: Any, **named: Any) -> None:
        raise NotImplementedError  # it is never run


class LongRows(Assessment):
    """Stands in for `whole`, and marks the same arrays."""

    def __init__(self, whole: Assessment, op: Normalizer) -> None:
        self._op, self._axes, self._dtype = op, op.row_axes(whole.output.shape), whole.output.dtype.name
        self.output, self.math, self.storage = whole.output, whole.math, whole.storage
        self.inaccurate, self.wrong = whole.inaccurate, whole.wrong
        self._length = self.output.shape[op.axis]
        self.op, self.inputs = _Summarized(op), self._with_summary(whole.inputs[0])
        self.uncast = whole.uncast and self._with_summary(whole.uncast[0])
        self._lock = threading.Lock()
        self._shared: Arrays = ()
        self._cleared: Array | None = None

    @property
    def blocks(self) -> list[Block]:
        return cut(self.output.shape)

    def _per_row(self, part: Callable[[Block], Array], join: Callable[[Array, Array], Array] = np.add) -> Array:
        """Joins, over the blocks, the stack of values that `part` gives for each row of a block."""
        blocks, joined = self.blocks, np.empty(0)
        rows = tuple(1 if axis in self._axes else length for axis, length in enumerate(self.output.shape))
        for block, values in zip(blocks, in_parallel(part, blocks), strict=True):
            joined = joined if joined.size else np.empty((len(values), *rows))
            own = take(joined, (slice(None), *block))
            own[...] = join(own, values) if positions(block[self._op.axis])[0] else values
        return joined

    def _with_summary(self, x: Array) -> Arrays:
        op = self._op
        (peak,) = self._per_row(
            lambda block: op.peak(x[block].astype(np.float64))[None],
            lambda old, new: op.peak(np.concatenate([old[0], new[0]], op.axis))[None],
        )
        sums = self._per_row(lambda block: np.stack(op.sums(x[block].astype(np.float64), take(peak, block))))
        return x, peak, *sums

    def tally(self) -> Tally:
        tally = super().tally()
        doubtful = bool(self._shared)  # some element needed its full bounds
        if doubtful and not tally.worst_wrong:
            self._tally_accurate_pieces(tally)
        if not tally.worst_wrong and (doubtful or not self.storage.may_flush):
            self._tally_totals(tally)
        return tally

    def _tally_accurate_pieces(self, tally: Tally) -> None:
        """An accurate piece has its row's exact sum, and the row's other pieces may have shown another."""
        axis, suspect_rows = self._op.axis, np.asarray(self.inaccurate.any(self._axes, keepdims=True))
        for block in self.blocks:
            if (rows := take(suspect_rows, block) & ~self.inaccurate[block].any(axis, keepdims=True)).any():
                sample = list(block)
                sample[axis] = positions(block[axis])[:_SAMPLE]
                found = self.measure(tuple(sample))
                slack = self.slack(found, np.zeros((), bool))
                if (rows & self.permission(found).off_their_row(found.output, slack, self._axes)).any():
                    self.wrong |= suspect_rows & self.inaccurate
                    tally.worst_wrong = tally.worst_inaccurate and replace(tally.worst_inaccurate, why=self.out_of_step)
                    return

    def _tally_totals(self, tally: Tally) -> None:
        op = self._op

        def of_reference(dtype: str, *factors: float) -> Array:
            def part(block: Block) -> Array:
                reference = self.op.exact(*self.op.operands(self.inputs, block))
                return np.stack([op.share_of_rows(reference, dtype, factor) for factor in factors])

            return self._per_row(part)

        (found,) = self._per_row(lambda block: op.share_of_rows(self.output[block].astype(np.float64))[None])
        if broken := op.broken_totals(found, of_reference("", 1)[0], partial(of_reference, self._dtype)):
            self.wrong |= broken[0]
            block = next(block for block in self.blocks if take(broken[0], block).any())
            self.blame_rows(self.measure(block), take(broken[0], block), broken[1], tally)

    def cleared_rows(self, found: Measured, inaccurate: Array) -> Array:
        if not has_shortcut(op := self._op, self.math, self.storage):
            return np.zeros((), bool)

        def limits(block: Block) -> Array:
            piece = self.measure(block)
            x, peak, _ = piece.operands
            return factor_limits(op, x, peak, piece.reference, piece.output, self._inaccurate_in(piece))

        with self._lock:
            if self._cleared is None:
                self._cleared = surely_permitted(self._per_row(limits, joined_limits))
        return take(self._cleared, found.block)

    def _sum_ranges(self) -> Arrays:
        op, arithmetic = self._op, Arithmetic.of(self.math)

        def part(block: Block) -> Array:
            x, peak, *sums = self.op.operands(self.inputs, block)
            value = arithmetic.value(x)
            terms = op.addends(op.terms(value, peak), value)
            losable = arithmetic.losable(terms.high, greatest_sum(sum(sums[1:], sums[0])))
            return np.stack([each.sum(op.axis, keepdims=True) for each in (terms.low, terms.high, losable)])

        low, high, losable = self._per_row(part)
        total = arithmetic.shared_sum(low, high, high, self._length, losable)
        return total.low, total.high

    def _permission(self, operands: Arrays, low: Array, high: Array) -> Permission:
        x, peak, *_ = operands
        value = Arithmetic.of(self.math).value(x)
        total, scale = Range(low, high, value.arithmetic), self._op.scale_of(self._length, *operands)
        return Permission.given_sum(self._op, value, peak, self._op.terms(value, peak), total, scale)

    def _row_bounds(self) -> Arrays:
        """The range of each row's sum, and where in it the kernel's must lie, going by the row's largest output."""
        op, summary = self._op, self.inputs[1:]

        def largest(block: Block) -> Array:
            found = self.measure(block)
            at = op.shares(found.reference).argmax(op.axis, keepdims=True)
            slack = self.slack(found, found.ulps > self.storage.accurate_ulps)
            columns = op.shares(found.reference), found.operands[0], found.output, slack
            return np.stack([np.take_along_axis(column, at, op.axis) for column in columns])

        low, high = self._sum_ranges()
        _, x, output, slack = self._per_row(largest, lambda old, new: np.where(new[0] > old[0], new, old))
        return low, high, *self._permission((x, *summary), low, high).places_in_row(output, slack)

    def permission(self, found: Measured) -> Permission:
        with self._lock:
            self._shared = self._shared or self._row_bounds()
        low, high, *between = (take(each, found.block) for each in self._shared)
        return replace(self._permission(found.operands, low, high), between=(between[0], between[1]))
