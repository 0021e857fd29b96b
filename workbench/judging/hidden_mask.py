"""Reads the mask of a dropout from its output, where the kernel does not return it."""

from typing import NamedTuple

import numpy as np

from workbench.core.blocks import Block, as_float64, in_parallel
from workbench.core.spec import Array
from workbench.judging.claim import Claim
from workbench.judging.mask_statistics import implausible, unsound_mask
from workbench.judging.measurement import Measurement
from workbench.judging.rules import accurate_limit, reach
from workbench.judging.screen import spread_sample

_PLAINLY_KEPT = 0.25  # of the way from an element's reference if it is kept to that if it is dropped
_MOST_LEFT_OUT = 0.1  # of the elements that tell their mask


class _Reading(NamedTuple):
    kept: Array
    known: Array  # those that can tell: a zero input, for one, says nothing about its mask
    faint: Array  # of the others, those that would show as kept if they were accurate
    blank: Array  # and those that need not, though they count in their row


def hidden_mask(if_kept: Claim, if_dropped: Claim, ratio: float) -> tuple[Array, str]:
    """Where the mask keeps, and what is wrong with it. A fault always rests on each element's own bounds."""
    if (plain := _plain_reading(if_kept, if_dropped)) is not None:
        kept, known, unclear = plain
        if not (_lost(kept, unclear, 1 - ratio) or unsound_mask(kept, known, ratio)):
            return kept, ""
    whole = _Reading(*np.empty((4, *if_kept.output.shape), bool))

    def read(block: Block) -> None:
        for flags, own in zip(whole, _reading(if_kept, if_dropped, block), strict=True):
            flags[block] = own

    in_parallel(read, if_kept.blocks())
    for unclear in (whole.faint, whole.blank):
        if share := _lost(whole.kept, unclear, 1 - ratio):
            dropped = unclear & ~whole.kept
            whole.kept[dropped] = np.random.default_rng(0).random(np.count_nonzero(dropped), np.float32) < share
    return whole.kept, unsound_mask(whole.kept, whole.known, ratio)


def _reaches(claim: Claim, found: Measurement) -> tuple[Array, Array]:
    """How far from its reference an element may be while it is accurate, and without being wrong."""
    accurate = accurate_limit(claim, found) * (found.reference != 0)
    return accurate, np.fmax(reach(claim, found), accurate)


def _reading(if_kept: Claim, if_dropped: Claim, block: Block) -> _Reading:
    a, b = if_kept.measure(block), if_dropped.measure(block)
    (accurate_a, reach_a), (accurate_b, reach_b) = _reaches(if_kept, a), _reaches(if_dropped, b)
    fits_a, fits_b, apart = a.gap <= reach_a, b.gap <= reach_b, np.abs(a.reference - b.reference)
    known, flushed = apart > reach_a + reach_b, if_kept.storage.may_flush * if_kept.storage.tiny
    unclear = fits_a & ~known & (apart > 0)
    faint = unclear & (apart > accurate_a + accurate_b + flushed)
    # What fits neither is wrong either way, and has visibly not been dropped.
    return _Reading(~fits_b | (fits_a & (a.gap < b.gap)), known, faint, unclear & ~faint)


def _references(if_kept: Claim, if_dropped: Claim, block: Block) -> list[Array]:
    return [claim.op.exact(*claim.operands(block)) for claim in (if_kept, if_dropped)]


def _plain_reading(if_kept: Claim, if_dropped: Claim) -> Array | None:
    """For a large output, with few bounds: which elements are kept, which can tell, and which may have been lost.

    A sample shows how far apart an element's two references must be. None if that alone leaves out too many.
    """
    if len(blocks := if_kept.blocks()) < 2:
        return None
    sample = spread_sample(if_kept)
    known = _reading(if_kept, if_dropped, sample).known
    apart = np.abs(np.subtract(*_references(if_kept, if_dropped, sample)))
    least_apart = np.fmax.reduce(apart, None, where=~known & (apart < np.inf), initial=0)
    if np.count_nonzero(apart > least_apart) < (1 - _MOST_LEFT_OUT) * np.count_nonzero(known):
        return None
    kept, known, unclear = flags = np.empty((3, *if_kept.output.shape), bool)

    def read(block: Block) -> None:
        (a, b), output = _references(if_kept, if_dropped, block), as_float64(if_kept.output[block])
        apart, dropped = np.abs(a - b), output == b
        kept[block], known[block] = ~dropped, apart > least_apart
        unclear[block] = (apart > 0) & ~known[block]
        if (doubtful := ~(dropped | (np.abs(output - a) < _PLAINLY_KEPT * apart))).any():
            part, _ = if_kept.narrowed(block, doubtful)
            kept[part] = _reading(if_kept, if_dropped, part).kept

    in_parallel(read, blocks)
    return flags


def _lost(kept: Array, unclear: Array, keep: float) -> float:
    """A flushed element reads as dropped, with no error. If too many do, this share of them counts as kept."""
    count, seen = int(np.count_nonzero(unclear)), int(np.count_nonzero(kept & unclear))
    return (keep * count - seen) / (count - seen) if seen < keep * count and implausible(seen, count, keep) else 0.0
