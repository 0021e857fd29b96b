"""Measures an output against the reference, block by block, and finds the elements that are wrong."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import gcd, inf

import numpy as np

from workbench.core.blocks import Block, as_float64, in_parallel, positions
from workbench.core.bounds import CEILING, Arithmetic
from workbench.core.spec import Array, Arrays, Shape
from workbench.core.ulp import F32, FORMATS, distance
from workbench.lab.permission import Permission
from workbench.lab.softmax_shortcut import factor_limits, has_shortcut, permitted_with_exact_sum, surely_permitted
from workbench.lab.tally import Measured, Tally
from workbench.ops.base import Operator

# glibc hands large blocks back to the system as they are freed, until it has seen a larger one go. Without this,
# every temporary of every block would be paid for in page faults.
np.empty(30 * 2**20, np.uint8)

_FLUSHED = 2**30 * F32.tiny  # more than a sum can lose to flushed subnormals


def _spread(values: Array, shape: Shape) -> Array:
    return values if np.shape(values) == shape else np.broadcast_to(values, shape)


def _sum_of_squares(values: Array) -> float:
    """BLAS is quickest, but on long vectors it starts threads of its own."""
    rows = values.ravel("K").reshape(-1, gcd(values.size, 4096))
    return float(np.vecdot(rows, rows).sum() if rows.shape[1] >= 64 else np.einsum("ij,ij", rows, rows))


@dataclass
class Assessment:
    """Judges one output. `inputs` end with the operator's draws; `uncast` are the same before the cast, if any."""

    op: Operator
    inputs: Arrays
    output: Array
    math: str
    uncast: Arrays | None = None
    inaccurate: Array = field(init=False)
    wrong: Array = field(init=False)

    def __post_init__(self) -> None:
        self._dtype = self.output.dtype.name
        self.storage = FORMATS[self._dtype]
        self._axes = self.op.row_axes(self.output.shape)
        self.output = np.atleast_1d(self.output)
        # Untouched pages of these cost no memory.
        self.inaccurate, self.wrong = np.zeros(self.output.shape, bool), np.zeros(self.output.shape, bool)

    @property
    def blocks(self) -> list[Block]:
        return self.op.blocks(self.inputs, self.output.shape, self._axes)

    def tally(self) -> Tally:
        total = Tally()
        for part in in_parallel(self.tally_block, self.blocks):
            total.absorb(part)
        return total

    def measure(self, block: Block) -> Measured:
        started = time.perf_counter()
        operands = self.op.operands(self.inputs, block)
        output = as_float64(self.output[block])
        reference = _spread(self.op.exact(*operands), output.shape)
        reference_s = time.perf_counter() - started
        size, magnitude = self._normal_size(reference), self.op.magnitude(*operands)
        all_normal = size is not None
        if magnitude is None:
            ulp = self.storage.ulp(reference, all_normal)
        else:
            ulp = self.storage.ulp(_spread(magnitude, output.shape))
        gap = distance(output, reference, self.storage, all_normal)
        ulps = gap / ulp
        if (max_ulp := float(ulps.max())) > self.storage.accurate_ulps:
            for other in self.op.other_references(self.storage, *operands):
                gap = np.minimum(gap, distance(output, other, self.storage))
                ulps = gap / ulp
                max_ulp = float(ulps.max())
        return Measured(
            block, operands, output, reference, gap, ulp, ulps, reference_s, max_ulp, size, magnitude is not None
        )

    def _normal_size(self, reference: Array) -> Array | None:
        tiny, largest = self.storage.tiny, self.storage.largest
        if (least := reference.min()) >= tiny:
            return reference if reference.max() <= largest else None
        if not -largest <= least <= -tiny:
            return None
        size = np.abs(reference)
        return size if size.min() >= tiny and size.max() <= largest else None

    def tally_errors(self, found: Measured) -> Tally:
        """The part of a tally that decides the verdict. It zeroes the error of swallowed NaNs in `found`."""
        tally = Tally(count=found.ulps.size, reference_s=found.reference_s, max_ulp=found.max_ulp)
        if tally.max_ulp == inf and (swallowed := np.isnan(found.reference) & (found.gap > 0)).any():
            tally.swallowed = found.element(swallowed)
            found.gap[swallowed] = found.ulps[swallowed] = 0
            tally.max_ulp = float(found.ulps.max())
        if tally.max_ulp:
            tally.total_ulps = float(found.ulps.sum())
        suspect = tally.max_ulp > self.storage.accurate_ulps or (found.cancels and self._useless(found).any())
        doubtful = suspect and self._tally_inaccurate(found, tally)
        # Rows of accurate F32 elements cannot break an invariant; in F16, one ULP can be all that there is.
        if doubtful or not self.storage.may_flush:
            broken = self.op.broken_rows(found.reference, found.output, self._dtype)
            if broken:
                self.blame_rows(found, *broken, tally)
        return tally

    def blame_rows(self, found: Measured, rows: Array, why: str, tally: Tally) -> None:
        """Mark `rows` of a block as wrong. `why` speaks of the first."""
        # With no wrong element so far, it is the accurate ones together that break the row.
        self.wrong[found.block] |= rows & self.inaccurate[found.block] if tally.worst_wrong else rows
        first = rows & (rows.cumsum().reshape(rows.shape) == 1)
        tally.worst_wrong = tally.worst_wrong or found.element(first, why)

    def tally_block(self, block: Block) -> Tally:
        found = self.measure(block)
        tally = self.tally_errors(found)
        tally.max_abs = float(found.gap.max())
        size = found.size
        if size is None:
            # Below the normal range an error is relative to that range, or every underflow would read as 100%.
            size = np.abs(found.reference).clip(self.storage.tiny, self.storage.largest)
        relative = np.divide(found.gap, size, out=found.ulp)  # done with, and still in the cache
        tally.max_rel = float(np.fmax.reduce(relative, axis=None, initial=0))
        tally.max_cast_gap, tally.finite = tally.max_abs, size.size
        if self.uncast is None and found.size is not None and tally.max_rel < 1e-3:
            tally.squares = _sum_of_squares(size)  # nothing can have overflowed or vanished
        else:
            self._tally_cast(found, tally)
        return tally

    def _tally_cast(self, found: Measured, tally: Tally) -> None:
        """The cost of the dtype: the output against the reference on the values that the user had."""
        output, reference = found.output, found.reference
        if self.uncast is not None:
            reference = _spread(self.op.exact(*self.op.operands(self.uncast, found.block)), output.shape)
        tally.squares = _sum_of_squares(reference)
        suspect = not (tally.squares < F32.largest and -inf < output.min() and output.max() < inf)
        if suspect:
            finite = np.abs(reference) <= F32.largest
            output, reference = output[finite], reference[finite]
            tally.squares, tally.finite = _sum_of_squares(reference), reference.size
            tally.overflowed = int(np.count_nonzero(~np.isfinite(output)))
        if suspect or self.uncast is not None:
            tally.max_cast_gap = inf if tally.overflowed else float(np.abs(output - reference).max(initial=0))
        if (zero := output == 0).any():
            tally.vanished = int(np.count_nonzero(zero & (np.abs(reference) >= F32.tiny)))

    def _narrowed(self, found: Measured, suspects: Array) -> Measured:
        """Only the slices that hold a suspect: bounds cost far more than the reference does."""
        free = [axis for axis in range(suspects.ndim) if axis not in self._axes and suspects.shape[axis] > 1]
        if not free:
            return found
        axis = max(free, key=lambda axis: suspects.shape[axis])
        hit = suspects.any(tuple(other for other in range(suspects.ndim) if other != axis))
        if hit.mean() > 0.75:
            return found
        block = list(found.block)
        block[axis] = positions(block[axis])[hit]
        return self.measure(tuple(block))

    def permission(self, found: Measured) -> Permission:
        permission = Permission.derive(self.op, found.operands, self.math)
        if underflow := self.op.underflow(Arithmetic.of(self.math).format, *found.operands):
            # Only beside larger outputs. A kernel cannot inflate those without being wrong there.
            return replace(permission, ceiling=np.maximum(permission.ceiling, min(underflow, CEILING * self._largest)))
        return permission

    @cached_property
    def _largest(self) -> float:
        return max(float(np.fmax.reduce(self.output, None)), -float(np.fmin.reduce(self.output, None)), 0.0)

    def cleared_rows(self, found: Measured, inaccurate: Array) -> Array:
        """Rows that are known to be permitted without their full bounds."""
        if not has_shortcut(op := self.op, self.math, self.storage):
            return np.zeros((), bool)
        (x,), relative = found.operands, found.ulps  # in the normal range, an error in ULPs is at least that in eps
        if found.size is None:
            relative = found.gap * inaccurate / ((found.reference + 1e-300) * F32.eps)
        if (cleared := permitted_with_exact_sum(op, x, relative)).all():
            return cleared
        return surely_permitted(factor_limits(op, x, op.peak(x), found.reference, found.output, inaccurate))

    def _useless(self, found: Measured) -> Array:
        """A limit that is taken at cancelling terms, or carried through a chain, can be as large as the output."""
        far: Array = found.gap > CEILING * np.abs(found.reference) + _FLUSHED
        if far.any():
            far &= found.gap > self.storage.accurate_ulps * self.storage.ulp(found.reference)
        return far & (found.gap > CEILING * self.op.scale(*found.operands)) if far.any() else far

    def _inaccurate_in(self, found: Measured) -> Array:
        inaccurate: Array = found.ulps > self.storage.accurate_ulps
        if (allowed := self.op.accurate_gap(self.storage, *found.operands)) is not None:
            inaccurate &= ~(found.gap <= allowed) | (found.gap == inf)
        return inaccurate | self._useless(found) if found.cancels or allowed is not None else inaccurate

    def _tally_inaccurate(self, found: Measured, tally: Tally) -> bool:
        """Returns whether the invariants still need checking."""
        if not (inaccurate := self._inaccurate_in(found)).any():
            return True  # the limits that a chain carries can be of any size
        self.inaccurate[found.block] = inaccurate
        tally.worst_inaccurate = found.element()
        if not self.inaccurate[tally.worst_inaccurate.index]:  # a chain's limit differs from element to element
            tally.worst_inaccurate = found.element(inaccurate)
        cleared = self.cleared_rows(found, inaccurate)
        if cleared.all() or not (suspects := inaccurate & ~cleared).any():
            return False
        found = self._narrowed(found, suspects)
        for places, why in self._broken_rules(found, self.inaccurate[found.block]):
            self.wrong[found.block] |= places
            tally.worst_wrong = tally.worst_wrong or found.element(places, why)
        return True

    def _broken_rules(self, found: Measured, inaccurate: Array) -> list[tuple[Array, str]]:
        permission = self.permission(found)
        rules = (
            (~np.isfinite(found.output) | (found.gap == inf), "only one of them is finite"),
            (permission.outside(found.output, self.storage), f"beyond what {self.math} arithmetic permits"),
            (~(found.gap <= permission.ceiling), "past the ceiling on what any arithmetic is permitted"),
        )
        broken = [(places, why) for rule, why in rules if (places := inaccurate & rule).any()]
        if not self.op.shares_row_factor:
            return broken
        undecided = inaccurate.any(self._axes, keepdims=True)
        for places, _ in broken:
            undecided &= ~places.any(self._axes, keepdims=True)
        if undecided.any():
            torn = undecided & permission.off_their_row(found.output, self.slack(found, inaccurate), self._axes)
            broken += [(torn, self.out_of_step)] if torn.any() else []
        return broken

    @property
    def out_of_step(self) -> str:
        return f"out of step with its row by more than {self.math} arithmetic permits"

    def slack(self, found: Measured, inaccurate: Array) -> Array:
        """How far each element may be from its range: the store's rounding, or whatever is accurate anyway."""
        rounding = self.storage.ulp(found.output)
        slack: Array = rounding + ~inaccurate * (self.storage.accurate_ulps * found.ulp + found.gap)
        return slack
