"""Settles how the row skeletons lay a shape over invocations, from a preference, the user's settings and the limits."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from workbench.core.spec import ceil_div
from workbench.ops.kernels.kernel import KernelBuilder, next_power_of_two
from workbench.ops.kernels.options import Options, Schedule
from workbench.ops.kernels.rows.preferences import (
    MOST_HELD,
    MOST_STEPS,
    Preference,
    longest_tile,
    owned_quads,
    places_in,
    preference_for,
)
from workbench.ops.kernels.stages import RowReduction

_BYTES_IN_FLIGHT = 32  # that each invocation should be loading, to keep a GPU's memory busy


@dataclass(frozen=True, kw_only=True)
class Columns:
    """How a work group lies over lines that are not along the last axis. Each of its slots has a quad of columns."""

    stagger: int = 0  # how much further into a quad each lane's columns start than those of the lane before
    sector: int = 1  # quads that only one group writes to; 0 where groups may share even a quad
    joined: int = 1  # columns that make one line
    period: int = 1  # the distance between those

    @property
    def halo_before(self) -> int:
        """The slots by which a group reaches into the columns of the group before it."""
        return self.sector - 1 + bool(self.stagger) if self.sector else 0

    @property
    def halo(self) -> int:
        """The same, on both sides together."""
        return self.halo_before + bool(self.stagger)


@dataclass(frozen=True, kw_only=True)
class RowSchedule:
    """A `Schedule` with every choice made."""

    length: int
    inner: int
    tile_length: int
    local_size: int
    lanes: int
    held: int  # with nothing held or parked, the tile is read again for each sweep
    parked: int = 0
    split: bool = False  # one pass reduces tiles, and another writes
    subgroup: int
    columns: Columns | None = None  # None for lines along the last axis
    unaligned: bool  # lines do not start on quads
    partial_quads: bool  # stores may cover part of a quad
    full_steps: range  # the steps at which every lane is wholly inside its tile
    via_shared: bool = False
    stretches: int = 1  # via shared memory, the sets of rows that a group takes in turn

    @property
    def defines(self) -> dict[str, Any]:
        """Without the sizes, so that one program can serve many."""
        defines = {name: value for name, value in vars(self).items() if name not in ("length", "inner", "tile_length")}
        return defines | {"shared_length": self.length if self.via_shared else None}

    def groups_for(self, slots: int) -> int:
        columns = self.columns or Columns()
        return ceil_div(
            slots + max(0, columns.sector - 1), self.local_size // self.lanes * self.stretches - columns.halo
        )


def subgroup_for(options: Options, local_size: int, lanes: int) -> int:
    """The subgroup size to reduce rows with, or 0 for the plain ES 3.1 path."""
    size = options.limits.subgroup_size
    allowed = options.target == "desktop" if options.schedule.subgroups is None else options.schedule.subgroups
    usable = size and local_size % size == 0 and 1 < lanes <= size * size
    return size if allowed and usable and options.shares_scalars else 0


def _scratch_bytes(local_size: int, lanes: int, strided: bool) -> int:
    """The most shared memory that `shaders/lib/reduce.glsl` takes."""
    return 16 * (local_size + local_size // max(2, lanes)) if strided else 8 * local_size


def _can_reduce(options: Options, local_size: int, lanes: int, strided: bool) -> bool:
    fits = _scratch_bytes(local_size, lanes, strided) <= options.limits.shared_bytes
    return fits and (options.shares_scalars or not strided)


def usable_lanes(options: Options, local_size: int, lanes: int, strided: bool) -> int:
    """The nearest to `lanes` that can be reduced over."""
    lanes = math.gcd(lanes, local_size)
    return lanes if _can_reduce(options, local_size, lanes, strided) else 1


def _through_shared(kernel: KernelBuilder, local_size: int, lanes: int, length: int) -> RowSchedule | None:
    """None where the rows do not fit in registers and shared memory."""
    options, slots, held = kernel.options, local_size // lanes, ceil_div(length, 4 * lanes)
    shared_bytes = 4 * slots * length + _scratch_bytes(local_size, lanes, strided=False)
    if held > MOST_HELD or shared_bytes > options.limits.shared_bytes or slots % max(4, lanes):
        return None
    return RowSchedule(
        length=length,
        inner=1,
        tile_length=length,
        local_size=local_size,
        lanes=lanes,
        held=held,
        subgroup=subgroup_for(options, local_size, lanes),
        unaligned=True,
        partial_quads=kernel.size % 4 != 0 or options.window is not None,
        full_steps=range(length // (4 * lanes)),
        via_shared=True,
        stretches=min(4, ceil_div(_BYTES_IN_FLIGHT, length * (4 if kernel.stores_f32 else 2))),
    )


def _overlapping(kernel: KernelBuilder, inner: int, slots: int, lanes: int) -> Columns:
    """A desktop GPU's groups overlap, so that no two write to one sector, if that leaves each half of its slots."""
    stagger = inner % 4 if lanes > 1 else 0
    if kernel.options.in_place or kernel.options.target != "desktop":
        return Columns(stagger=stagger, sector=0)
    sector = math.gcd(4 * owned_quads(kernel, inner), lanes * inner) // 4
    if lanes == 1 or inner % (4 * sector) == 0 or 4 * slots % inner == 0:
        sector = 1  # the groups' shares start on sectors as they are, or are whole rows, or cannot be shifted
    choices = (Columns(stagger=stagger, sector=quads) for quads in (sector, 1))
    return next((columns for columns in choices if 2 * columns.halo <= slots), Columns(stagger=stagger, sector=0))


def _with_settings(preferred: Preference, asked: Schedule) -> Preference:
    settings = {name: value for name, value in asdict(asked).items() if value is not None and name != "subgroups"}
    if not settings:
        return preferred
    # Users' lanes are powers of two, and so must the rest be, to go with them.
    local_size = max(next_power_of_two(preferred.local_size), asked.lanes or 1)
    rounded = replace(preferred, local_size=local_size, lanes=next_power_of_two(preferred.lanes), fold=1)
    return replace(rounded, **settings)


def choose_schedule(kernel: KernelBuilder, rows: RowReduction) -> RowSchedule:
    """The preferred schedule, with the user's settings applied as far as they can be."""
    options, (_, length, inner) = kernel.options, rows.geometry(kernel.shape)
    asked, limits, strided = options.schedule, options.limits, inner > 1
    wanted = _with_settings(preference_for(kernel, rows), asked)
    length, inner = length // wanted.fold, inner * wanted.fold

    local_size = options.local_size(wanted.local_size)
    lanes = usable_lanes(options, local_size, wanted.lanes, strided)
    if strided and inner % 4 and (lanes == local_size or lanes * inner % 4):
        lanes = 1  # staggered columns need a second slot, and all of a lane's places must start alike
    wants_shared = wanted.via_shared and not (strided or asked.split) and options.shares_scalars
    if wants_shared and (schedule := _through_shared(kernel, local_size, lanes, length)):
        return schedule

    unaligned, places = (inner if strided else length) % 4 != 0, places_in(length, inner)
    held = min(wanted.held, ceil_div(places, lanes))
    tile_length, fitting, parked = length, longest_tile(options, inner), 0
    if wanted.split or places > lanes * MOST_STEPS or length > fitting:
        tile_places = lanes * (held or MOST_STEPS)
        longest = min(fitting, tile_places if strided else 4 * max(1, tile_places - unaligned))
        # Tiles of nearly one length, so that the last has as many full steps as the others.
        even = ceil_div(length, ceil_div(length, longest))
        tile_length = min(length, longest, even if strided else ceil_div(even, 4) * 4)
        places = tile_length if strided else ceil_div(tile_length, 4) + unaligned
    elif options.shares_scalars:
        room = max(0, limits.shared_bytes - _scratch_bytes(local_size, lanes, strided)) // (16 * local_size)
        parked = min(wanted.parked, room, ceil_div(places, lanes) - held)
    if places > lanes * (held + parked):
        held = parked = 0
    shortest = length - (ceil_div(length, tile_length) - 1) * tile_length
    full_steps = min(held + parked, (shortest if strided else shortest // 4) // lanes)

    slots, split = local_size // lanes, tile_length < length
    columns = _overlapping(kernel, inner, slots, lanes) if strided else None
    if wanted.fold > 1:
        columns = Columns(joined=wanted.fold, period=inner // wanted.fold)
    elif rows.width > 1:
        # Unless a group holds whole lines, their columns are reduced on their own, and joined like tiles.
        holds_lines = not unaligned and 4 * slots % rows.width == 0
        split = split or not (holds_lines and _can_reduce(options, local_size, lanes, strided))
        columns = columns if split else Columns(joined=rows.width)
    # One software program serves every small size, since compiling there takes longer than most runs.
    unaligned = unaligned or (not held and not strided and kernel.size < 2**16)
    return RowSchedule(
        length=length,
        inner=inner,
        tile_length=tile_length,
        local_size=local_size,
        lanes=lanes,
        held=held,
        parked=parked,
        split=split,
        subgroup=0 if strided else subgroup_for(options, local_size, lanes),
        columns=columns,
        unaligned=unaligned,
        partial_quads=unaligned,
        full_steps=range(unaligned and not strided, full_steps),
    )
