"""How an operator errs: all that the judge is told about it, besides its reference and its formulas."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from workbench.core.blocks import Place, gather
from workbench.core.bounds import Range
from workbench.core.spec import Array, Arrays, Shape
from workbench.ops.faults.model import FaultModels, no_faults


@dataclass(frozen=True)
class RowErrors:
    """The elements of a row share a sum, so they share its error. That error makes the whole row drift."""

    axes: Callable[[Shape], tuple[int, ...]]
    # (reference, *operands): for each shared error, how far a unit of it moves each output.
    directions: Callable[..., Sequence[Array]]
    # (amounts, *ranges): the formulas after so much of each error, if the outputs do not move in a straight line.
    drifted: Callable[..., Range] | None = None
    # (reference, output, dtype, *operands): the rows that break an invariant, and a phrase on the first of them.
    broken: Callable[..., tuple[Array, str] | None] | None = None
    # (x): statistics of each row. Given as further operands, they let a part of a long row be judged alone.
    summary: Callable[[Array], Arrays] | None = None


@dataclass(frozen=True)
class RandomMask:
    """The operator drops each element with chance `ratio`."""

    ratio: float
    seed: int
    written: bool  # as a further output


def gathered_pointwise(operands: Arrays, shape: Shape, place: Place) -> tuple[Arrays, Shape]:
    return tuple(gather(operand, shape, place) for operand in operands), place[0].shape


@dataclass(frozen=True, kw_only=True)
class ErrorModel:
    """Every field has a default that is right for most operators. `operands` are those of `Operator.exact`."""

    # Each output depends only on the operands at its place, so any few can be judged alone.
    pointwise: bool = False
    # The output is the first input times something that does not depend on it.
    proportional: bool = False
    rows: RowErrors | None = None
    mask: RandomMask | None = None
    # (storage, *operands): results that are as right as the reference, besides that of flushed inputs.
    other_references: Callable[..., Iterable[Array]] | None = None
    # (storage, *operands): an absolute error that counts as accurate, however many ULPs it is.
    accurate_gap: Callable[..., Array | None] | None = None
    # (format, *operands): the most that flushing subnormals plausibly costs, if that is more than one normal number.
    underflow: Callable[..., Array] | None = None
    # (inputs, block, format): the typical error of a fast algorithm that the formulas do not describe.
    fast_algorithm_error: Callable[..., Array | None] | None = None
    # (range, *other operands): the exact outputs for every first operand in the range, if `formulas` overstate them.
    spread: Callable[..., Range] | None = None
    # (operands, shape, place): operands that give only those elements of a block, and the shape that these come in.
    gathered: Callable[[Arrays, Shape, Place], tuple[Arrays, Shape] | None] | None = None
    # (reference, *operands): where element-wise stages follow terms that can cancel, the value that enters those
    # stages (None if they have further operands), and the size that each output's error is proportional to.
    carried: Callable[..., tuple[Array | None, Array]] | None = None
    # The faults that its kernels are prone to, besides those that any operator can have.
    faults: FaultModels = no_faults
    # What a `wrong` verdict must add.
    caveat: Callable[[], str] | None = None
