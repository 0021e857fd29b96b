"""Chooses how a matrix product is laid over invocations."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from workbench.core.spec import ceil_div
from workbench.ops.kernels import multiprocessor
from workbench.ops.kernels.kernel import next_power_of_two
from workbench.ops.kernels.options import Options
from workbench.ops.kernels.product.tiling import LONGEST_RUN, Summation, Tiling

# llvmpipe stops an invocation after 65,535 trips through all of its loops. A slab takes at most 23 × 2,049 of them.
_LONGEST_SLAB = 2**13
MOST_TERMS = _LONGEST_SLAB * 2**15  # the pass that adds the slabs takes one trip for each
SMALL_WORK = 2**20  # multiply-adds that a software driver does in less time than it takes to compile a shader

_THIN_DEPTH = _SLABS_AT_ONCE = 8  # more were no faster on an H100
_BUSY = {"desktop": 2**15, "mobile": 2**12, "software": 1}  # invocations that fill the device

_TEAM_SIDES = (2, 4, 6, 8, 16, 32, 64)
_TILES = tuple(Tiling(*sides) for sides in ((4, 1), (4, 2), (8, 1), (4, 3), (12, 1), (8, 2), (20, 1)))
_MOST_WANTED_REGISTERS = 280  # the compiler fits so many into the 255 that there are, without spilling
_MOST_KEPT_TERMS = 40  # an invocation keeps four lines of so many terms in registers
_MOST_WHOLE_BYTES = 2**14  # of a factor that is shared whole; with more, too few groups fit a multiprocessor


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What the choice of a tiling depends on."""

    options: Options
    batches: int
    rows: int
    columns: int
    terms: int
    itemsize: int
    longest_run: int  # of a careful sum; 0 for a plain one
    left_quads_along: str | None  # as `Loader` has it
    right_quads_along: str | None

    @property
    def gathers(self) -> bool:
        return not (self.left_quads_along and self.right_quads_along)

    @property
    def has_registers(self) -> bool:
        """Phones need theirs for more invocations, and rounding each step to F16 is much code."""
        return self.options.target == "desktop" and not self.options.rounds_each_step

    @property
    def is_thin(self) -> bool:
        """Such a product is bound by memory, so few registers and many loads under way serve it best."""
        return min(self.rows, self.columns) <= 32

    def summation(self, tiling: Tiling) -> Summation:
        most_levels = 3 if self.has_registers and not self.is_thin else 2
        return Summation.of(self.longest_run, self.terms, tiling.depth, most_levels)

    def registers(self, tiling: Tiling) -> float:
        """About how many NVIDIA's compiler wants: for the sums, for a factor that is kept, and for the rest."""
        kept = 0 if tiling.shares_left and tiling.shares_right else 4 * tiling.depth - 30
        return (1.45 * tiling.sums + 6) * self.summation(tiling).levels + kept + 24 * self.gathers + 42

    def resident_groups(self, tiling: Tiling) -> int:
        return multiprocessor.resident_groups(tiling.team, self.registers(tiling), tiling.shared_bytes)

    def reserved_quads(self, tiling: Tiling) -> int:
        """It is the outer levels of a careful sum that the compiler would spill."""
        if not (self.has_registers and tiling.via_shared and self.longest_run):
            return 0
        return multiprocessor.reserved_quads(self.options.limits, self.resident_groups(tiling), tiling.shared_bytes)


def _cost(problem: Problem, tiling: Tiling) -> float:
    """In proportion to a GPU's time. The weights were fitted to 1 × 1 convolutions and matrix products on an H100."""
    (height, width), steps = tiling.shape, ceil_div(problem.terms, tiling.depth)
    # An invocation's work for each k: multiplying, reading shared memory, and filling it. Padding costs like the rest.
    multiplying = tiling.sums * (1 + problem.summation(tiling).additions)
    reading = (6 if problem.gathers else 2.8) * (tiling.rows // 4 + tiling.quads)  # gathers queue in the same unit
    filling = (5.5 * (height + width) + 5 * width * problem.gathers) / tiling.team
    if steps > 1 and tiling.depth * problem.itemsize % 32:  # loads along k then take parts of 32-byte sectors
        along_k = height * (problem.left_quads_along == "k") + width * (problem.right_quads_along == "k")
        filling += 4 * along_k / tiling.team
    work = tiling.turns * (steps * tiling.depth * (multiplying + reading) + 12 * tiling.sums)
    work += steps * tiling.depth * filling
    # A multiprocessor takes its groups in waves, and the more groups a wave has, the more of their waits overlap.
    groups = ceil_div(math.prod(tiling.counts(problem.batches, problem.rows, problem.columns)), multiprocessor.COUNT)
    waves = ceil_div(groups, problem.resident_groups(tiling))
    return groups * tiling.team / 128 * work + waves * (0.8 * work + 450 * steps)


def _own_tile(held: int) -> Tiling:
    return Tiling(8, 2) if held >= 16 else Tiling(8, 1) if held >= 8 else Tiling(4, 1) if held >= 4 else Tiling(1, 1)


def _sharing_both(problem: Problem) -> Iterator[Tiling]:
    options, asked = problem.options, problem.options.schedule
    tiles = _TILES if problem.has_registers and not problem.is_thin else _TILES[:1]
    if problem.longest_run > LONGEST_RUN:  # totals that are seldom used are not worth the registers of a large tile
        tiles = tuple(tile for tile in tiles if tile.sums <= 32)
    teams = [options.local_size(128)]
    if problem.is_thin and problem.has_registers and not asked.local_size and options.most_invocations >= 192:
        teams.append(192)  # fits 24 lines without padding
    sides = [(down, across) for down, across in itertools.product(_TEAM_SIDES, repeat=2) if down * across in teams]
    for tile in tiles if asked.held is None else [_own_tile(max(4, asked.held))]:
        for (down, across), depth in itertools.product(sides, (16, 12, 8)):
            tiling = Tiling(tile.rows, tile.quads, down, across, depth, shares_left=True, shares_right=True)
            # An invocation has registers for one block of each factor.
            fits = max(tiling.shape) * depth <= 16 * tiling.team and tiling.shared_bytes <= options.limits.shared_bytes
            if fits and (asked.held is not None or problem.registers(tiling) <= _MOST_WANTED_REGISTERS):
                yield tiling


def _sharing_one(problem: Problem) -> Iterator[Tiling]:
    """For short sums. An invocation keeps four lines of the larger factor, and takes turns through the smaller."""
    asked, shares_left = problem.options.schedule, problem.rows <= problem.columns
    lines, depth = min(problem.rows, problem.columns), ceil_div(problem.terms, 4) * 4
    is_readable = problem.right_quads_along == "lines" if shares_left else problem.left_quads_along == "k"
    # Where it mostly reads, F32 needs the registers for more invocations.
    pays = depth <= _MOST_KEPT_TERMS and (problem.itemsize == 2 or lines > depth)
    if not (problem.has_registers and is_readable and pays) or asked.held is not None or asked.local_size:
        return
    if shares_left:
        tiling = Tiling(4, 1, 2, 64, depth, shares_left=True)
    else:  # neighbours should together store at least 32 bytes of a row
        tiling = Tiling(4, 1, 32, 4, depth, shares_right=True)
    with_turns = (replace(tiling, turns=turns) for turns in range(1, ceil_div(lines, min(tiling.shape)) + 1))
    yield from itertools.takewhile(lambda tiling: tiling.shared_bytes <= _MOST_WHOLE_BYTES, with_turns)


@lru_cache(maxsize=1024)
def choose_tiling(problem: Problem) -> Tiling:
    """The preferred tiling, with the schedule's `held`, `via_shared` and `local_size` applied as far as they can be."""
    options, rows, columns, terms = problem.options, problem.rows, problem.columns, problem.terms
    asked, software = options.schedule, options.target == "software"
    via_shared = not software and min(rows, columns) >= 16 and terms >= 8
    if (via_shared if asked.via_shared is None else asked.via_shared) and terms:
        tilings = list(_sharing_one(problem)) or _sharing_both(problem)
        if best := min(tilings, key=lambda tiling: _cost(problem, tiling), default=None):
            return best
    rounds = options.rounds_each_step
    if rows == 1 or (software and problem.batches * rows * columns * terms < SMALL_WORK):
        held = 1
    else:
        held = 16 if software and min(rows, columns) >= 16 and not rounds else 4
    tiling = _own_tile(held if asked.held is None else asked.held)
    # A long thin product waits on memory, unless each invocation has several loads under way.
    waits = not software and tiling.rows <= 4 and terms >= 128 and not rounds
    return replace(tiling, depth=_THIN_DEPTH) if waits else tiling


def slab_length(options: Options, invocations: int, depth: int, interleaves: bool) -> int:
    """The values of k that one invocation sums. A product with too few outputs to fill the device is cut along k.

    So is one that `interleaves` its slabs, until neighbours together read a whole cache line.
    """
    slabs = min(_BUSY[options.target] // invocations, math.isqrt(depth), depth // 128)
    if interleaves and depth >= 512:
        slabs = max(slabs, 8)
    if options.schedule.split is not None:
        slabs = max(slabs, 2) if options.schedule.split else 1
    elif options.math not in ("careful", "highp"):
        slabs = 1  # an F16 sum's error depends on its order, which should not change with the device
    return min(_LONGEST_SLAB, 16 * max(1, ceil_div(depth, 16 * max(1, slabs))))


def slabs_at_once(options: Options, slabs: int) -> int:
    """How many the pass that adds them loads together."""
    return 1 if options.target == "software" else min(_SLABS_AT_ONCE, next_power_of_two(slabs))
