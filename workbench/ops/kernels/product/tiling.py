"""The ways to lay a matrix product over invocations, and to add up its terms."""

import math
from dataclasses import dataclass

from workbench.core.spec import ceil_div

LONGEST_RUN = 16  # of an F32 sum. Each term's rounding may cost half an ULP
_MOST_ROUNDINGS = 24  # that one term meets. If their signs are random, they pass 8 ULP once in 10⁹ sums at worst


@dataclass(frozen=True)
class Tiling:
    """Each invocation sums `rows` × `quads` quads. A team of `down` × `across` invocations works on one tile."""

    rows: int
    quads: int
    down: int = 1
    across: int = 1
    depth: int = 4  # values of k in one step
    shares_left: bool = False  # through shared memory; otherwise each invocation reads the factor itself
    shares_right: bool = False
    turns: int = 1  # sets of sums, one after another along the shared factor, where one step holds every term

    gap = 2  # quads of shared memory left empty after each four values of k

    @property
    def sums(self) -> int:
        return 4 * self.rows * self.quads

    @property
    def team(self) -> int:
        return self.down * self.across

    @property
    def via_shared(self) -> bool:
        return self.shares_left or self.shares_right

    @property
    def shape(self) -> tuple[int, int]:
        height, width = self.rows * self.down, 4 * self.quads * self.across
        return (height * self.turns, width) if self.shares_left else (height, width * self.turns)

    @property
    def shared_bytes(self) -> int:
        sides = zip(self.shape, (self.shares_left, self.shares_right), strict=True)
        return self.depth // 4 * 16 * sum(lines + self.gap for lines, shared in sides if shared)

    def counts(self, batches: int, rows: int, columns: int) -> tuple[int, int, int]:
        height, width = self.shape
        return batches, ceil_div(rows, height), ceil_div(columns, width)

    def invocations(self, batches: int, rows: int, columns: int) -> int:
        return math.prod(self.counts(batches, rows, columns)) * self.team


@dataclass(frozen=True)
class Summation:
    """Terms are added in runs, the runs into a partial sum, and that is carried into a total by Kahan's summation.

    Adding a run costs one instruction, and a carry four. Each level costs a register.
    """

    run: int = 0  # its most terms; 0 for one plain sum
    steps_per_run: int = 0  # 1 also where a step holds several runs
    runs_per_carry: int = 0  # with 0 there is no total, and with 1 no partial sum

    @classmethod
    def of(cls, longest_run: int, terms: int, depth: int, most_levels: int) -> "Summation":
        """The cheapest for sums of `terms`, taken `depth` at a step.

        Only with `LONGEST_RUN` may runs be added plainly. A caller that asks for another length wants each carried.
        """
        if not longest_run or (longest_run == LONGEST_RUN and terms <= LONGEST_RUN):
            return cls()
        # A sum of one step has no loop over steps, so its run must end within that step.
        steps = max(1, longest_run // depth) if terms > depth else 1
        run = min(longest_run, steps * depth)
        if longest_run != LONGEST_RUN:
            return cls(run, steps, 1)
        if run + ceil_div(terms, run) <= _MOST_ROUNDINGS:  # the first run is added exactly, and the bias is not
            return cls(run, steps)
        return cls(run, steps, _MOST_ROUNDINGS - run - 2 if most_levels > 2 else 1)  # the total and the bias take two

    @property
    def levels(self) -> int:
        return 1 if not self.run else 3 if self.runs_per_carry > 1 else 2

    @property
    def additions(self) -> float:
        """For each term, beside its multiply-add."""
        if not self.run:
            return 0
        to_partial = 0 if self.runs_per_carry == 1 else 1
        to_total = 4 / self.runs_per_carry if self.runs_per_carry else 0
        return (to_partial + to_total) / self.run
