"""Turns measurements into a verdict and the sentence that explains it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.blocks import positions
from workbench.core.hashing import hash_arrays
from workbench.core.outcome import MemoryFault
from workbench.core.record import VERDICTS
from workbench.core.spec import Array, Arrays
from workbench.core.ulp import F16, F16_EXPONENT_BITS, F16_SIGN_BIT, FixedPoint
from workbench.judging.assessment import Assessment
from workbench.judging.causes.diagnosis import likely_cause
from workbench.judging.causes.memory import explain_memory_fault
from workbench.judging.claim import Claim
from workbench.judging.filtering import WEIGHT_BITS, within_filter_error
from workbench.judging.masks import observed_masks
from workbench.judging.measurement import Element
from workbench.judging.rules import rule
from workbench.judging.screen import sample_around
from workbench.judging.search import assess
from workbench.ops.base import Operator


@dataclass(frozen=True)
class Judgement:
    columns: dict[str, Any]  # the error columns of a record
    assessment: Assessment  # of the first output


def _describe(element: Element, claim: Claim) -> str:
    return f"Element {list(element.index)} is {element.against_reference(claim.output.dtype.name)}"


def _why_wrong(assessment: Assessment, element: Element) -> str:
    claim, marked = assessment.claim, assessment.marked if assessment.summary.worst_wrong else None
    if marked is None:
        finding = f"{element.why[0].upper()}{element.why[1:]}. {_describe(element, claim)}."
    else:
        count = f"{'At least ' if assessment.estimated else ''}{np.count_nonzero(marked):,} of {marked.size:,}"
        finding = f"{_describe(element, claim)}: {element.why}. {count} elements are wrong."
    cause = likely_cause(claim.op, claim.inputs, claim.output, claim.math, element.index, marked)
    return " ".join(filter(None, (finding, cause, claim.errors.caveat and claim.errors.caveat())))


def _why_permitted(assessment: Assessment) -> str:
    """Empty if the output is accurate."""
    claim, summary = assessment.claim, assessment.summary
    notes = [f"{_describe(element, claim)}: {what}, which GLES allows." for what, element in summary.liberties.items()]
    if (element := summary.worst_inaccurate) and element not in summary.liberties.values():
        limit = claim.storage.accurate_ulps
        notes.append(
            f"{_describe(element, claim)}: over {limit:g} ULP, but within what {claim.math} arithmetic permits."
        )
    if element := summary.swallowed:
        notes.append(f"{_describe(element, claim)}: the NaN was swallowed, which GLES allows.")
    return " ".join(notes)


def _sound_with_flushed_inputs(claim: Claim, worst: Element) -> bool:
    """Unpacking may flush subnormal F16 inputs. Judging again is worth it only if that brings the output closer."""
    if claim.inputs[0].dtype != np.float16:
        return False
    flushed, block = claim.with_inputs(tuple(map(_flushed, claim.inputs))), sample_around(claim, worst.index)
    before, after = (np.fmin(each.measure(block).gap, F16.largest) for each in (claim, flushed))
    at = tuple(index - positions(part)[0] for index, part in zip(worst.index, block, strict=True))
    if after[at] >= 0.99 * before[at] and after.sum() >= 0.99 * before.sum():
        return False
    ruling = rule(flushed, flushed.measure(block), together=True)
    return not (ruling.worst_fault or assess(flushed).summary.worst_fault)


def _flushed(array: Array) -> Array:
    if array.dtype != np.float16:
        return array
    bits = array.view(np.uint16)  # far quicker than F16 arithmetic
    return np.asarray(bits * (bits & F16_EXPONENT_BITS != 0) | bits & F16_SIGN_BIT).view(np.float16)


def _conclude(claim: Claim, uncast: Arrays | None = None) -> tuple[str, str, Assessment]:
    """The verdict on one output, its reason, and what was found."""
    assessment = assess(claim, uncast)
    summary = assessment.summary
    if worst := summary.worst_fault:
        if _sound_with_flushed_inputs(claim, worst):
            excused = Assessment(claim, summary, np.zeros_like(assessment.marked), excused=True)
            what = "the driver flushed subnormal F16 inputs to zero"
            return "permitted", f"{_describe(worst, claim)}: {what}, which GLES allows.", excused
        return "wrong", _why_wrong(assessment, worst), assessment
    if reason := _why_permitted(assessment):
        return "permitted", reason, assessment
    limit = claim.storage.accurate_ulps
    within = f"{limit:g} ULP" if summary.max_ulp <= limit else "the stages' limits, carried through the chain"
    return "accurate", f"Every element is within {within}; the worst is {summary.max_ulp:.3g} ULP.", assessment


def judge_outputs(
    op: Operator,
    inputs: Arrays,
    outputs: Arrays,
    math: str,
    *,
    foreign: bool,
    uncast: Arrays | None = None,
    faults: Sequence[MemoryFault] = (),
    output_step: float | None = None,
    filtered: bool = False,
) -> Judgement:
    """`foreign` outputs come from a kernel that is not ours, and may have their own random generator.

    `output_step` says that the first output was stored in even steps from 0 to 1, as 1 / 255 for an 8-bit image.
    `filtered` says that the first input was sampled through a texture unit's linear filter.
    """
    with np.errstate(all="ignore"):
        masks = observed_masks(op, inputs, outputs, math, foreign)
        storage = FixedPoint.with_step(output_step) if output_step else None
        claim = Claim(op, inputs + masks.draws, outputs[0], math, storage)
        verdict, reason, assessment = _conclude(claim, uncast and uncast + masks.draws)
        if verdict == "wrong" and filtered and within_filter_error(claim, output_step):
            assessment = Assessment(claim, assessment.summary, np.zeros_like(assessment.marked), excused=True)
            verdict, reason = (
                "permitted",
                (
                    f"The errors are beyond {math} arithmetic, but within those of a linear texture filter that keeps "
                    f"{WEIGHT_BITS} bits of each weight, which GLES allows."
                ),
            )
        if verdict == "wrong" and masks.unreadable:
            verdict, reason = "error", masks.unreadable
        for number, side in enumerate(op.side_operators, 1):
            side_verdict, side_reason, _ = _conclude(Claim(side, inputs, outputs[number], math))
            if VERDICTS.index(side_verdict) > VERDICTS.index(verdict):
                verdict, reason = side_verdict, f"Output {number} ({side.label}): {side_reason}"
    # Wrong values can spoil a mask that is read from them, so they come first. Our own mask explains its values.
    if masks.fault and not (foreign and verdict == "wrong"):
        verdict, reason = "wrong", masks.fault
    if faults:
        verdict, reason = "wrong", explain_memory_fault(faults, inputs, outputs)
    columns = {"verdict": verdict, "reason": reason, "output_hash": hash_arrays(*outputs)}
    return Judgement(columns | assessment.summary.columns(), assessment)
