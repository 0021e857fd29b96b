"""Chooses how the gather skeleton lays a box of the output over invocations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workbench.core.spec import ceil_div
from workbench.ops.kernels.kernel import Box, KernelBuilder
from workbench.ops.kernels.ramps import Ramp
from workbench.ops.kernels.windows import Slide

Rule = Slide | Ramp

MOST_STEPS = 50_000  # loop iterations for one invocation; llvmpipe stops it silently after 65,535
_SOFTWARE_ROUNDS = 64  # a software driver pays for each invocation that it starts, so each does more
_TILE_JOBS = 128  # of a transpose: quads along the output's rows, times stacks along the input's
_MOST_STACKED_STEPS = 42  # of a 5 × 5 window; a stack of larger ones would not fit in registers
_MOST_STACKED_TAPS = 9
_LIGHT_STEPS = 12  # of a 2 × 2 window; a larger one keeps enough loads in flight by itself


@dataclass(frozen=True)
class Axis:
    """An axis of the output, and the axis of the input that it reads."""

    count: int  # positions in the output
    length: int  # positions in the input
    stride: int  # in the input
    rule: Rule | None = None  # without one, output `start + i` reads input i
    start: int = 0

    @property
    def is_copied(self) -> bool:
        return self.rule is None and self.count == self.length

    @property
    def outputs(self) -> range:
        return range(self.start, self.start + (self.count if self.rule else self.length))

    def reach(self, outputs: range) -> range:
        """The input positions that shaders load for `outputs`. They clamp those that lie outside."""
        cells = self.rule.reach(outputs) if self.rule else range(outputs.start - self.start, outputs.stop - self.start)
        first, last = (max(0, min(cell, self.length - 1)) for cell in (cells[0], cells[-1]))
        return range(first, last + 1)

    @property
    def shares_cells(self) -> bool:
        """Whether neighbouring outputs read mostly the same cells."""
        if isinstance(self.rule, Slide):
            return 1 < self.rule.size <= _MOST_STACKED_TAPS and self.rule.stride == self.rule.dilation == 1
        return self.rule is not None and self.rule.step < self.rule.unit


@dataclass(frozen=True)
class GatherSchedule:
    """`shaders/skeletons/gather.comp` explains the terms."""

    groups: int
    defines: dict[str, Any]
    numbers: dict[str, int]
    starts: dict[str, int]


def _stack_axis(axes: Sequence[Axis], pitches: Sequence[int], overlaps: bool) -> tuple[int | None, bool]:
    """The axis along which an invocation's quads read neighbouring cells, and whether this is a transpose."""
    *upper, last = axes
    if last.stride > 1 and (last.count >= 16 or last.count % 4 == 0):
        fastest = next((a for a, axis in enumerate(upper) if axis.stride == 1), None)
        return fastest, fastest is not None
    sharing = (a for a, axis in reversed(list(enumerate(upper))) if axis.shares_cells and pitches[a] % 4 == 0)
    return next(sharing, None) if overlaps else None, False


def _tile_width(kernel: KernelBuilder, row_length: int) -> int:
    """Wider where the output's rows do not start on sectors, since two tiles then share the sector between them."""
    if kernel.options.target == "software" or row_length % (4 * kernel.sector_quads) == 0:
        return 8
    return 16 if row_length % 4 else 16 * kernel.sector_quads


def choose_schedule(
    kernel: KernelBuilder, axes: Sequence[Axis], box: Box, overlaps: bool, steps: int
) -> GatherSchedule:
    options, rank = kernel.options, len(axes)
    software, large = options.target == "software", kernel.is_worth_compiling()
    pitches = [math.prod(axis.count for axis in axes[a + 1 :]) for a in range(rank)]
    stack, tiled = _stack_axis(axes, pitches, overlaps)
    if not tiled and steps > _MOST_STACKED_STEPS:
        stack = None

    whole_rows = axes[-1].count % 4 == 0
    if stack is not None:
        usual = 8 if tiled and whole_rows and len(box[stack]) % 8 == 0 else 4
    else:
        usual = 1 if steps > _LIGHT_STEPS else 2 if kernel.stores_f32 or overlaps or not whole_rows else 4
    held = min(
        options.schedule.held or (usual if not software else 1 if stack is None or (tiled and not large) else 4),
        max(1, MOST_STEPS // (steps + 1)),
    )
    if stack is not None:
        held = min(held, len(box[stack]))

    cut = max((a for a in range(rank) if len(box[a]) < axes[a].count), default=0)
    outer = rank - 1 if tiled else max(cut, 0 if stack is None else stack + 1)
    run_first, run_length = box[outer].start * pitches[outer], len(box[outer]) * pitches[outer]
    shifted = any(number % 4 for number in (run_first, *pitches[:outer]))
    # Small software cases all take the general program.
    partial_quads = shifted or run_length % 4 != 0 or (software and kernel.size < 2**16)
    in_row = not partial_quads and (outer == rank - 1 or whole_rows)
    quads = ceil_div(run_length + 3 * shifted, 4)

    # A job's number, as digits from the fastest: (what the digit counts, its radix, its weight).
    digits = [("along", quads, 1)]
    for a in reversed(range(outer)):
        digits.append((f"outer{a}", ceil_div(len(box[a]), held), held) if a == stack else (f"outer{a}", len(box[a]), 1))
    if tiled:
        width = _tile_width(kernel, axes[-1].count)
        tile = {"along": width, f"outer{stack}": _TILE_JOBS // width}
        inner = {name: min(tile[name], radix) for name, radix, _ in digits if name in tile}
        digits = [(name, inner[name], weight) for name, _, weight in digits if name in tile] + [
            (name, ceil_div(radix, inner.get(name, 1)), weight * inner.get(name, 1)) for name, radix, weight in digits
        ]
    jobs = math.prod(radix for _, radix, _ in digits)

    local_size = options.local_size(8 if software else 128)  # llvmpipe runs 8 invocations at a time
    blocks = ceil_div(jobs, local_size * (held if stack is None else 1))
    rounds = max(1, min(_SOFTWARE_ROUNDS, blocks, MOST_STEPS // (held * (steps + 1)))) if software else 1
    even = stack is not None and box[stack].start % held == 0 and len(box[stack]) % held == 0
    transposes = stack is not None and tiled and even and not shifted and held % 4 == 0 and axes[stack].length % 4 == 0

    numbers = {"jobs": jobs, "rounds": rounds, "run_length": run_length}
    numbers |= {f"extent{a}": len(box[a]) for a in range(outer)}
    for place, (_, radix, weight) in enumerate(digits):
        numbers |= {f"radix{place}": radix, f"weight{place}": weight}
    starts = {"run_first": run_first, **{f"first{a}": box[a].start for a in range(outer)}}
    defines: dict[str, Any] = {
        "local_size": local_size,
        "held": held,
        "looped": software,
        "outer": outer,
        "stack": stack,
    }
    defines |= {"even": even, "partial_quads": partial_quads, "in_row": in_row, "transposes": transposes}
    defines["digits"] = tuple(name for name, _, _ in digits)
    return GatherSchedule(groups=ceil_div(blocks, rounds), defines=defines, numbers=numbers, starts=starts)
