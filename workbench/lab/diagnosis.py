"""Names the likely cause of a failure from its pattern."""

from collections.abc import Sequence

import numpy as np

from workbench.core.spec import Arrays
from workbench.gl.poison import MemoryFault
from workbench.lab.assessment import Assessment, Element


def likely_cause(assessment: Assessment, worst: Element) -> str:
    """A sentence, or "" where the failures show no pattern."""
    if not assessment.output.any():
        return "The whole output is zero."
    return "" if np.isfinite(worst.output) else "An intermediate value probably overflowed."


def explain_memory_fault(faults: Sequence[MemoryFault], inputs: Arrays, outputs: Arrays) -> str:
    fault = faults[0]
    return f"{fault.kind} in {fault.buffer}: {fault.count:,} elements from flat index {fault.first}."
