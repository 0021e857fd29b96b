"""What was found in one output, and the figures of each of its elements."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.core.blocks import Block, in_parallel
from workbench.core.spec import Array, Arrays
from workbench.judging.claim import Claim
from workbench.judging.rules import check_invariants, rule
from workbench.judging.summary import ErrorSummary


@dataclass(frozen=True)
class Elements:
    """Arrays of the first output's shape."""

    reference: Array
    ulps: Array  # each element's error
    accurate_ulps: Array  # up to here it is accurate
    permitted_ulps: Array  # up to here it is permitted, on the side where it lies and beside the rest of the output


@dataclass(frozen=True, eq=False)
class Assessment:
    claim: Claim
    summary: ErrorSummary
    marked: Array  # the wrong elements, or only the plainest of them if `estimated`
    estimated: bool = False
    excused: bool = False  # it is sound for other inputs that the driver may have seen

    @property
    def inputs(self) -> Arrays:
        return self.claim.inputs

    @cached_property
    def elements(self) -> Elements:
        """Every element with its full bounds."""
        arrays = np.empty((4, *self.claim.output.shape))

        def fill(block: Block) -> None:
            found = self.claim.measure(block)
            ruling = rule(self.claim, found, together=True, always=True)
            check_invariants(self.claim, ruling)
            # The sample can show what no block does, such as parts of a long row that are out of step.
            shown = self.marked[block] & ~ruling.wrong & (not self.estimated or not ruling.wrong.any())
            allowed = np.where(shown, np.fmin(ruling.accurate, found.gap / 2), ruling.allowed)
            if self.excused:
                allowed = np.fmax(allowed, found.gap)
            limits = np.fmin(ruling.accurate, allowed) / found.ulp, allowed / found.ulp
            for array, values in zip(arrays, (found.reference, found.ulps, *limits), strict=True):
                array[block] = values

        in_parallel(fill, self.claim.blocks())
        return Elements(*arrays)

    @property
    def wrong(self) -> Array:
        return np.asarray(self.elements.ulps > self.elements.permitted_ulps) if self.estimated else self.marked

    @property
    def inaccurate(self) -> Array:
        return np.asarray(self.elements.ulps > self.elements.accurate_ulps)
