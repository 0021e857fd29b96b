"""Chooses how the row skeleton lays a shape over invocations. docs/performance.md describes the schedules."""

import math
from dataclasses import dataclass

from workbench.ops.kernels.kernel import ceil_div, next_power_of_two
from workbench.ops.kernels.options import Options

_MOST_HELD = 8  # 32 values: more would spill from the 64 registers that a group of 1024 leaves each invocation
_MOST_STEPS = 1024  # for one invocation's loop; llvmpipe stops an invocation after 65,535 iterations in all
_FEW_ROWS = 128  # with fewer, a group for each row leaves most of a desktop GPU idle


@dataclass(frozen=True)
class RowLayout:
    """A schedule with every choice made."""

    local_size: int
    lanes: int
    held: int
    streams: bool  # the tile is longer than what the lanes hold
    tile_length: int
    across: bool
    unaligned: bool
    via_shared: bool
    full: bool  # the lanes hold exactly one row, so nothing is masked
    subgroup: int

    @property
    def slots(self) -> int:
        return self.local_size // self.lanes


@dataclass(frozen=True)
class _Preference:
    local_size: int
    lanes: int
    most_held: int
    split: bool = False
    via_shared: bool = False


def _places(length: int, inner: int) -> int:
    """How many loads a line takes. A row that starts inside a quad may reach into one more."""
    return length if inner > 1 else ceil_div(length + 4 - math.gcd(length, 4), 4)


def _preferred(options: Options, wide: bool, outer: int, length: int, inner: int) -> _Preference:
    places, most = _places(length, inner), options.most_invocations
    if options.target == "software":
        # Barriers and unrolled code cost far more there than rereading a row from the cache.
        return _Preference(16, 1, 0, split=places > _MOST_STEPS)
    if options.target == "mobile":
        most = min(most, 128)
    if inner > 1:
        local_size = min(most, 256)
        columns = min(next_power_of_two(ceil_div(inner, 4)), 8 if wide else 16)
        lanes = min(next_power_of_two(ceil_div(places, _MOST_HELD)), max(1, local_size // columns))
        return _Preference(local_size, lanes, _MOST_HELD, split=places > lanes * _MOST_HELD)
    if length % 4 and length < 128:
        return _Preference(min(most, 128), next_power_of_two(ceil_div(length, 16)), 4, via_shared=True)
    lanes = min(most, next_power_of_two(ceil_div(places, 4 if wide else _MOST_HELD)))
    if places > 2 * most * _MOST_HELD or (places > most * _MOST_HELD and outer < _FEW_ROWS):
        return _Preference(min(most, 256), min(most, 256), 4 if wide else _MOST_HELD, split=True)
    return _Preference(max(lanes, min(most, 128)), lanes, _MOST_HELD)


def subgroup_for(options: Options, local_size: int, lanes: int) -> int:
    """The subgroup size to reduce with, or 0 for the plain ES 3.1 path."""
    size = options.limits.subgroup_size
    allowed = options.target == "desktop" if options.schedule.subgroups is None else options.schedule.subgroups
    return size if allowed and size and local_size % size == 0 and 1 < lanes <= size * size else 0


def choose_layout(options: Options, wide: bool, outer: int, length: int, inner: int) -> RowLayout:
    """The preferred layout, with the schedule's settings applied as far as they can be."""
    asked, limits = options.schedule, options.limits
    preferred = _preferred(options, wide, outer, length, inner)
    local_size = options.local_size(max(preferred.local_size, asked.lanes or 1))
    across, unaligned = inner > 1, (inner if inner > 1 else length) % 4 != 0
    lanes = math.gcd(asked.lanes or preferred.lanes, local_size)
    if local_size * (16 if across else 4) > limits.shared_bytes:
        lanes = 1
    most_held = preferred.most_held if asked.held is None else asked.held

    via_shared = (
        (preferred.via_shared if asked.via_shared is None else asked.via_shared)
        and not (across or asked.split)
        and local_size // lanes % 4 == 0
        and length <= 4 * lanes * most_held
        and 16 * local_size * (ceil_div(length, 4 * lanes) + 1) <= limits.shared_bytes
    )
    places = ceil_div(length, 4) if via_shared else _places(length, inner)
    held = min(most_held, ceil_div(places, lanes))

    # A tile must fit a storage block, even where its elements lie far apart.
    fitting = max(1, limits.max_block_bytes // (16 * inner))
    tile_length = length
    split = preferred.split if asked.split is None else asked.split
    if not via_shared and (split or places > lanes * _MOST_STEPS or length > fitting):
        tile_places = lanes * (held or _MOST_STEPS)
        tile_length = min(length, fitting, tile_places if across else 4 * max(1, tile_places - unaligned))
        places = tile_length if across else ceil_div(tile_length, 4) + unaligned
    return RowLayout(
        local_size,
        lanes,
        held,
        streams=places > lanes * held,
        tile_length=tile_length,
        across=across,
        # One software program serves every small size, since compiling there takes longer than most runs.
        unaligned=unaligned or (not held and outer * length * inner < 2**16 and not across),
        via_shared=bool(via_shared),
        full=not across and tile_length == 4 * lanes * held and length % tile_length == 0,
        subgroup=0 if across else subgroup_for(options, local_size, lanes),
    )
