"""Finds the dropout masks behind an output. Another generator is as good as ours, so a foreign kernel has its own."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from workbench.core.spec import Array, Arrays
from workbench.judging.claim import Claim
from workbench.judging.hidden_mask import hidden_mask
from workbench.judging.mask_statistics import shared_draws, unsound_mask
from workbench.ops.base import Operator

_UNREADABLE = (
    "The output does not follow this package's own masks, and the kernel's cannot be read from it: that takes a "
    "single dropout without a mask, followed only by element-wise stages. Return the masks, with mask=True."
)


@dataclass(frozen=True)
class Masks:
    draws: Arrays = ()  # one for each forward dropout, true where it keeps
    fault: str = ""  # what is wrong with them
    unreadable: str = ""  # why `draws` may not be the kernel's


def observed_masks(op: Operator, inputs: Arrays, outputs: Arrays, math: str, foreign: bool) -> Masks:
    stages = op.chain
    drawing = [(at, mask) for at, stage in enumerate(stages) if (mask := stage.errors.mask)]
    hidden = [at for at, mask in drawing if not mask.written]
    readable = len(hidden) == 1 and all(stage.errors.pointwise for stage in stages[hidden[0] :])
    shape, written = outputs[0].shape, iter(outputs[1:])
    draws, faults = [], []
    for at, mask in drawing:
        if mask.written:
            kept, fault = _written_mask(stages[at], mask.ratio, next(written), foreign)
            faults.append(fault)
        else:
            kept = np.zeros((), bool) if foreign and readable else stages[at].draws(shape)[0]
        draws.append(kept)
    if foreign and readable:
        which, ratio = next((i, mask.ratio) for i, (_, mask) in enumerate(drawing) if not mask.written)
        either = [(*draws[:which], np.array(keep), *draws[which + 1 :]) for keep in (True, False)]
        if_kept, if_dropped = (Claim(op, inputs + each, outputs[0], math) for each in either)
        kept, fault = hidden_mask(if_kept, if_dropped, ratio)
        draws[which] = kept.reshape(shape)
        faults.append(fault)
    shown = [(mask, kept) for (_, mask), kept in zip(drawing, draws, strict=True) if foreign and mask.written]
    for (a, kept_a), (b, kept_b) in combinations(shown, 2):
        if a.seed != b.seed:
            faults.append(shared_draws(kept_a, kept_b, (a.ratio, b.ratio), len(shown)))
    if drawing and drawing[-1][0] == len(stages) - 1 and (leaks := _leaks(outputs[0], draws[-1])).any():
        faults.append(_element_fault("Element", leaks, outputs[0], "and the mask drops it"))
    masks = Masks(tuple(draws), next(filter(None, faults), ""))
    return replace(masks, unreadable=_UNREADABLE) if foreign and hidden and not readable else masks


def _bits(values: Array) -> Array:
    """numpy compares F16 in software, which is far slower."""
    return values.view(f"u{values.itemsize}")


def _nonzero(values: Array) -> Array:
    return np.asarray(_bits(values) << 1 != 0)


def _leaks(output: Array, kept: Array) -> Array:
    """A dropped element may be NaN, since kernels multiply by the mask."""
    leaks = _nonzero(output) & ~kept
    return np.asarray(leaks & ~np.isnan(output) if leaks.any() else leaks)


def _written_mask(stage: Operator, ratio: float, mask: Array, foreign: bool) -> tuple[Array, str]:
    kept = _nonzero(mask)
    if (stray := kept & (_bits(mask) != _bits(np.ones((), mask.dtype)))).any():
        return kept, _element_fault("Mask element", stray, mask, "and a mask holds only 0 and 1")
    if foreign:
        return kept, unsound_mask(kept, None, ratio)
    (ours,) = stage.draws(mask.shape)
    differing = kept != ours
    return ours, _element_fault("Mask element", differing, mask, "unlike Philox's") if differing.any() else ""


def _element_fault(name: str, places: Array, array: Array, why: str) -> str:
    index = tuple(int(i) for i in np.unravel_index(places.argmax(), places.shape))
    return f"{name} {list(index)} is {array[index]:.6g}, {why} ({np.count_nonzero(places):,} such elements)."
