"""Chooses how a matrix product is laid over invocations."""

import math
from dataclasses import dataclass, replace

from workbench.core.spec import ceil_div
from workbench.ops.kernels.kernel import next_power_of_two
from workbench.ops.kernels.options import Options

# llvmpipe stops an invocation after 65,535 trips through all of its loops. A slab takes at most 17 × 2,049 of them.
_LONGEST_SLAB = 2**13
MOST_TERMS = _LONGEST_SLAB * 2**15  # the pass that adds the slabs takes one trip for each
SMALL_WORK = 2**20  # multiply-adds that a software driver does in less time than it takes to compile a shader

_THIN_DEPTH = _SLABS_AT_ONCE = 8  # more were no faster on an H100
_BUSY = {"desktop": 2**15, "mobile": 2**12, "software": 1}  # invocations that fill the device


@dataclass(frozen=True)
class Tiling:
    """Each invocation sums `rows` × `quads` quads. A team of `down` × `across` invocations shares its factors."""

    rows: int
    quads: int
    down: int = 1
    across: int = 1
    depth: int = 4  # values of k in one step

    gap = 2  # quads of shared memory left empty after each four values of k

    @property
    def via_shared(self) -> bool:
        return self.down * self.across > 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows * self.down, 4 * self.quads * self.across

    @property
    def shared_bytes(self) -> int:
        return 2 * self.depth // 4 * 16 * (sum(self.shape) + 2 * self.gap)

    def counts(self, batches: int, rows: int, columns: int) -> tuple[int, int, int]:
        return batches, ceil_div(rows, self.shape[0]), ceil_div(columns, self.shape[1])

    def invocations(self, batches: int, rows: int, columns: int) -> int:
        return math.prod(self.counts(batches, rows, columns)) * self.down * self.across


def _own_tile(held: int) -> Tiling:
    return Tiling(8, 2) if held >= 16 else Tiling(8, 1) if held >= 8 else Tiling(4, 1) if held >= 4 else Tiling(1, 1)


def choose_tiling(options: Options, batches: int, rows: int, columns: int, depth: int) -> Tiling:
    """The preferred tiling, with the schedule's `held`, `via_shared` and `local_size` applied as far as they can be."""
    asked, outputs = options.schedule, batches * rows * columns
    rounds = options.math in ("mixed", "half")  # which is much code
    roomy = min(rows, columns) >= 64 and not rounds
    if options.target == "software":
        via_shared, held = False, 1 if rows == 1 or outputs * depth < SMALL_WORK else 16 if roomy else 4
    else:
        via_shared = min(rows, columns) >= 16 and depth >= 8
        # Large tiles pay once there are enough of them, and enough terms to spread their start and end over.
        large = options.target == "desktop" and roomy and outputs >= 2**21 and depth >= 256
        held = 1 if rows == 1 else 16 if large else 4
    tiling = _own_tile(held if asked.held is None else asked.held)
    local_size = options.local_size(256 if options.target == "desktop" else 128)
    squares = local_size >= 4 and local_size == next_power_of_two(local_size)
    if not ((via_shared if asked.via_shared is None else asked.via_shared) and squares and depth):
        # A long thin product waits on memory, unless each invocation has several loads under way.
        waits = options.target != "software" and tiling.rows <= 4 and depth >= 128 and not rounds
        return replace(tiling, depth=_THIN_DEPTH) if waits else tiling
    own_rows = max(4, tiling.rows)
    down = max(2, min(next_power_of_two(ceil_div(rows, own_rows)), next_power_of_two(math.isqrt(local_size))))
    for step in (16, 8, 4):
        shared = replace(tiling, rows=own_rows, down=down, across=local_size // down, depth=step)
        if shared.shared_bytes <= options.limits.shared_bytes:
            return shared
    return tiling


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
