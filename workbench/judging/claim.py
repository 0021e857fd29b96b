"""An output that claims to be an operator's, and the blocks in which it is set beside its reference."""

import time
from collections.abc import Iterator
from functools import cached_property, partial
from math import prod

import numpy as np

from workbench.core.blocks import Block, as_float64, cut, positions, take
from workbench.core.bounds import Arithmetic, Range
from workbench.core.spec import Array, Arrays, Shape
from workbench.core.ulp import F32, FORMATS, FixedPoint, Format, flush_subnormals, has_subnormals
from workbench.judging.measurement import Measurement, Pair
from workbench.ops.base import Operator
from workbench.ops.errors import gathered_pointwise

_LONGEST_WHOLE_ROW = 2**14  # longer ones are judged in parts, if the operator can summarise them


class Claim:
    """That `output` is `op` of `inputs`, computed at `math`. The inputs end with the operator's random draws."""

    def __init__(self, op: Operator, inputs: Arrays, output: Array, math: str, storage: Format | None = None) -> None:
        self.op, self.errors, self.inputs, self.math = op, op.errors, inputs, math
        self.storage, self.arithmetic = storage or FORMATS[output.dtype.name], Arithmetic.of(math)
        self.uncut_axes = op.row_axes(output.shape)
        self.output, self._row_summary = np.atleast_1d(output), Arrays()
        rows, length = self.errors.rows, prod(output.shape[axis] for axis in self.uncut_axes)
        if rows and rows.summary and output.size and length > _LONGEST_WHOLE_ROW:
            self.uncut_axes, self._row_summary = (), rows.summary(inputs[0])

    def with_inputs(self, inputs: Arrays) -> "Claim":
        return Claim(self.op, inputs, self.output, self.math, self.storage)

    @property
    def cuts_rows(self) -> bool:
        return bool(self._row_summary)

    @property
    def argument_decides(self) -> bool:
        """Whether each element is a function of its pair's `argument` alone."""
        return bool(self.errors.carried) or (self.errors.pointwise and len(self.inputs) == 1)

    def blocks(self) -> list[Block]:
        shape = self.output.shape
        return cut(shape) if self.cuts_rows else self.op.blocks(self.inputs, shape, self.uncut_axes)

    def narrowed(self, block: Block, suspects: Array) -> tuple[Block, Array]:
        """Only the slices of a block that hold a suspect, and the suspects in them. Rows stay whole."""
        axes = range(suspects.ndim)
        free = [axis for axis in axes if axis not in self.op.row_axes(suspects.shape)]
        # A block can pick positions along only one axis.
        free = [axis for axis in axes if isinstance(block[axis], np.ndarray) and axis in free] or free
        hits = {axis: suspects.any(tuple(other for other in axes if other != axis)) for axis in free}
        axis = min(hits, key=lambda axis: hits[axis].mean(), default=None)
        if axis is not None and (hit := hits[axis]).mean() <= 0.5:
            return (*block[:axis], positions(block[axis])[hit], *block[axis + 1 :]), suspects.compress(hit, axis)
        return block, suspects

    def operands(self, block: Block) -> Arrays:
        return *self.op.operands(self.inputs, block), *(take(each, block) for each in self._row_summary)

    def ranges(self, operands: Arrays, arithmetic: Arithmetic) -> tuple[Range | Array, ...]:
        """The arguments of the operator's formulas. A row's summary is no input of the kernel, so it stays exact."""
        count = len(operands) - len(self._row_summary)
        return *map(arithmetic.value, operands[:count]), *operands[count:]

    def fast_algorithm_error(self, pair: Pair) -> Array | None:
        """None for gathered elements, which are then held to more than they need be."""
        error = self.errors.fast_algorithm_error
        return error(self.inputs, pair.block, self.arithmetic.format) if error and pair.at is None else None

    def isolated(self, pair: Pair, few: Measurement) -> Measurement | None:
        """Elements that were gathered from `pair`, with operands of their own. None if they depend on too much."""
        gathered = gathered_pointwise if self.errors.pointwise else self.errors.gathered
        assert few.at is not None
        own = gathered and gathered(pair.operands, pair.output.shape, np.unravel_index(few.at, pair.output.shape))
        return few.with_operands(*own) if own else None

    @cached_property
    def _has_subnormal_inputs(self) -> bool:
        """Operands can be many times the size of the inputs, as a convolution's patches are."""
        floats = (array for array in self.inputs if array.dtype != bool)
        return any(has_subnormals(array[block]) for array in floats for block in cut(array.shape))

    def _other_references(self, operands: Arrays) -> Iterator[Array]:
        # GPUs flush subnormal inputs.
        if self.storage.may_flush and self._has_subnormal_inputs and any(map(has_subnormals, operands)):
            yield self.op.exact(*map(flush_subnormals, operands))
        if self.errors.other_references:
            yield from self.errors.other_references(self.storage, *operands)

    def has_other_references(self, operands: Arrays) -> bool:
        return next(self._other_references(operands), None) is not None

    def pair(self, block: Block) -> Pair:
        storage, started = self.storage, time.perf_counter()
        operands = self.operands(block)
        output = self.output[block] if storage is F32 else as_float64(self.output[block])
        reference = _broadcast(self.op.exact(*operands), output.shape)
        reference_s = time.perf_counter() - started
        carried = self.errors.carried
        argument, error_scale = carried(reference, *operands) if carried else (operands[0], None)
        if isinstance(storage, FixedPoint):
            output, reference = storage.nearest(output), reference.clip(0, 1)
        magnitude = self.op.magnitude(*operands)
        return Pair(
            block=block,
            storage=storage,
            operands=operands,
            output=output,
            reference=reference,
            magnitude=None if magnitude is None else _broadcast(magnitude, output.shape),
            argument=argument if argument is not None and argument.shape == output.shape else None,
            error_scale=error_scale,
            reference_s=reference_s,
        )

    def compare(self, pair: Pair) -> Measurement:
        return pair.measured(partial(self._other_references, pair.operands))

    def measure(self, block: Block) -> Measurement:
        return self.compare(self.pair(block))


def _broadcast(values: Array, shape: Shape) -> Array:
    return values if np.shape(values) == shape else np.broadcast_to(values, shape)
