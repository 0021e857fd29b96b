"""Chooses how the row skeletons lay a shape over invocations. docs/reference/fusion.md describes the schedules."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from workbench.core.spec import ceil_div
from workbench.ops.kernels.kernel import KernelBuilder, next_power_of_two
from workbench.ops.kernels.options import Options
from workbench.ops.kernels.stages import RowReduction

_USUAL_HELD = 5
_MOST_HELD = 8  # 32 values: more would spill from the 64 registers that a group of 1024 leaves each invocation
_MOST_HELD_BY_HALF = 25  # half as many invocations get twice the registers each
_MOST_HELD_IN_PLANES = 26  # which is just enough for 1,024 channels of 7 × 7
_MOST_PLANE_SLOTS = 64
_BYTES_IN_FLIGHT = 32  # that each invocation should be loading, to keep a GPU's memory busy
_SIMD_LANES = 8  # invocations that llvmpipe runs at a time
_MOST_STEPS = 1024  # for one invocation's loop; llvmpipe stops an invocation after 65,535 iterations in all
_FEW_ROWS = 128  # with fewer, a group for each row leaves most of a desktop GPU idle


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


@dataclass(frozen=True, kw_only=True)
class _Preference:
    """What a `Schedule` can set. `held` and `parked` are upper limits."""

    local_size: int
    lanes: int
    held: int = _MOST_HELD
    parked: int = 0
    split: bool = False
    via_shared: bool = False
    fold: int = 1  # so many neighbouring positions along the lines count as further columns


def _places(length: int, inner: int) -> int:
    """How many loads a line takes. A row that starts inside a quad may reach into one more."""
    return length if inner > 1 else ceil_div(length + 4 - math.gcd(length, 4), 4)


def _largest_group(options: Options) -> int:
    return min(options.most_invocations, 128 if options.target == "mobile" else 1024)


def _for_software(kernel: KernelBuilder, rows: RowReduction) -> _Preference:
    """Each invocation streams a line of its own, by one program for every size, unless the tensor is large."""
    outer, length, inner = rows.geometry(kernel.shape)
    places = _places(length, inner)
    if kernel.is_worth_compiling() and len(kernel.before + kernel.after) <= 2:  # every stage is unrolled too
        # A load costs as much as all the arithmetic, so reading only once is twice as fast.
        if places <= 32:
            return _Preference(local_size=16, lanes=1, held=places)
        if inner == 1:
            lanes = min(64, max(_SIMD_LANES, next_power_of_two(ceil_div(places, 16))))
            return _Preference(local_size=lanes, lanes=lanes, held=16, split=places > lanes * 16)
    if outer <= 2 and inner == 1 and 64 <= places <= _MOST_STEPS and kernel.options.math == "careful":
        return _Preference(local_size=_SIMD_LANES, lanes=_SIMD_LANES, held=0)
    return _Preference(local_size=16, lanes=1, held=0, split=places > _MOST_STEPS)


def _for_narrow_planes(kernel: KernelBuilder, length: int, inner: int) -> _Preference | None:
    """A group holds whole planes of length × inner, and reads them as fewer and wider rows that start on quads."""
    fold = 4 // math.gcd(inner, 4)
    slots, places, invocations = fold * inner // 4, length // fold, _largest_group(kernel.options) // 2
    lanes = min(invocations // slots, ceil_div(places, _MOST_HELD - 2))
    if fold == 1 or length % fold or slots > _MOST_PLANE_SLOTS or places > lanes * _MOST_HELD_IN_PLANES:
        return None
    planes = max(1, min(invocations, 128) // (slots * lanes))
    return _Preference(local_size=planes * slots * lanes, lanes=lanes, held=_MOST_HELD_IN_PLANES, fold=fold)


def _for_columns(kernel: KernelBuilder, rows: RowReduction) -> _Preference:
    """A group holds whole columns if it can."""
    _, length, inner = rows.geometry(kernel.shape)
    if rows.width == 1 and (narrow := _for_narrow_planes(kernel, length, inner)):
        return narrow
    most, sector = _largest_group(kernel.options), 4 * kernel.sector_quads
    # A group reads at least 64 bytes of each row, and more where some of its slots only overlap with its neighbours.
    fewest_slots = kernel.sector_quads * (4 if inner % sector else 2)
    usual_slots = max(8, fewest_slots * (2 if inner % 4 else 1))
    unit = math.lcm(rows.width, 4 if inner % sector else sector) // 4  # slots that hold whole lines and sectors
    fewest_slots, usual_slots = (ceil_div(slots, unit) * unit for slots in (fewest_slots, usual_slots))
    # With a multiple of so many lanes, each lane's places start alike in a quad or, in long columns, in a sector.
    alignment = 1 if length <= 2 else 4 if length <= 64 else sector
    step = alignment // math.gcd(inner, alignment)

    held = _MOST_HELD - 1 if rows.functor.needs_mean else _USUAL_HELD
    lanes, slots = max(1, round(length / (held * step))) * step, usual_slots
    if lanes * slots > most // 2:  # two groups should run at once, so that one loads while the other works
        lanes = ceil_div(length, _MOST_HELD * step) * step
        slots = max(fewest_slots, min(slots, most // 2 // lanes // unit * unit))
    slots = min(slots, most // lanes // unit * unit)
    if slots < min(8, fewest_slots):
        local_size = min(most, 256)
        return _Preference(local_size=local_size, lanes=local_size // (16 if inner % sector else 8), split=True)
    return _Preference(local_size=lanes * slots * max(1, 128 // (lanes * slots)), lanes=lanes)


def _for_rows(kernel: KernelBuilder, rows: RowReduction) -> _Preference:
    options, (outer, length, _) = kernel.options, rows.geometry(kernel.shape)
    places, most = _places(length, 1), _largest_group(options)
    if length % 4 and length < (64 if kernel.stores_f32 else 128):
        lanes = min(8, next_power_of_two(ceil_div(length, 12)))
        return _Preference(local_size=128, lanes=lanes, via_shared=True)
    if places <= most * _MOST_HELD:
        lanes = next_power_of_two(ceil_div(places, 4))
        if length % 4:  # masking the two edges costs the same however much each lane holds
            fewest = 8 if kernel.stores_f32 and places >= 12 else 4
            lanes = max(fewest, lanes) if lanes <= 32 else next_power_of_two(ceil_div(places, _MOST_HELD))
        elif lanes > 32 and not kernel.stores_f32 and -places % lanes >= lanes // 2:
            lanes //= 2  # less padding, where instructions count for more than bytes
        return _Preference(local_size=min(most, max(lanes, 128)), lanes=min(most, lanes))
    lanes, held = most // 2, _MOST_HELD_BY_HALF
    parked = options.limits.shared_bytes // (16 * lanes) - 1
    # Careful log-softmax in F32 leaves too few registers for such a row.
    spills = kernel.stores_f32 and rows.functor.two_sums and "log" in rows.functor.flags
    if options.target == "desktop" and outer >= _FEW_ROWS and not spills and places <= lanes * (held + parked):
        return _Preference(local_size=lanes, lanes=lanes, held=held, parked=parked)
    return _Preference(local_size=min(most, 256), lanes=min(most, 256), held=4, split=True)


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
    if held > _MOST_HELD or shared_bytes > options.limits.shared_bytes or slots % max(4, lanes):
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
    """Groups overlap, so that no two write to one sector, as far as that leaves each most of its slots."""
    stagger = inner % 4 if lanes > 1 else 0
    if kernel.options.in_place:
        return Columns(stagger=stagger, sector=0)
    sector = math.gcd(kernel.sector_quads * 4, lanes * inner) // 4
    if lanes == 1 or inner % (4 * sector) == 0 or 4 * slots % inner == 0:
        sector = 1
    choices = (Columns(stagger=stagger, sector=quads) for quads in (sector, 1))
    return next((columns for columns in choices if 2 * columns.halo <= slots), Columns(stagger=stagger, sector=0))


def choose_schedule(kernel: KernelBuilder, rows: RowReduction) -> RowSchedule:
    """The preferred schedule, with the user's settings applied as far as they can be."""
    options, (_, length, inner) = kernel.options, rows.geometry(kernel.shape)
    asked, limits, strided = options.schedule, options.limits, inner > 1
    preferred = (_for_software if options.target == "software" else _for_columns if strided else _for_rows)(
        kernel, rows
    )
    settings = {name: value for name, value in asdict(asked).items() if value is not None and name != "subgroups"}
    wanted = replace(preferred, **settings)
    fold = wanted.fold if wanted == preferred else 1
    length, inner = length // fold, inner * fold

    local_size = options.local_size(max(preferred.local_size, asked.lanes or 1))
    lanes = usable_lanes(options, local_size, wanted.lanes, strided)
    if strided and inner % 4 and (lanes == local_size or lanes * inner % 4):
        lanes = 1  # staggered columns need a second slot, and all of a lane's places must start alike
    wants_shared = wanted.via_shared and not (strided or asked.split) and options.shares_scalars
    if wants_shared and (schedule := _through_shared(kernel, local_size, lanes, length)):
        return schedule

    unaligned, places = (inner if strided else length) % 4 != 0, _places(length, inner)
    held = min(wanted.held, ceil_div(places, lanes))
    # A tile must fit a storage block, even where its elements lie far apart.
    fitting = max(1, limits.max_block_bytes // (16 * inner))
    tile_length, parked = length, 0
    if wanted.split or places > lanes * _MOST_STEPS or length > fitting:
        tile_places = lanes * (held or _MOST_STEPS)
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
    if fold > 1:
        columns = Columns(joined=fold, period=inner // fold)
    elif rows.width > 1:
        split = split or unaligned or 4 * slots % rows.width != 0 or not _can_reduce(options, local_size, lanes, True)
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
