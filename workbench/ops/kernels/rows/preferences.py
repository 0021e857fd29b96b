"""The schedule that suits each shape and target. docs/reference/fusion.md describes them."""

import math
from dataclasses import dataclass

from workbench.core.spec import ceil_div
from workbench.ops.kernels.kernel import KernelBuilder, next_power_of_two
from workbench.ops.kernels.options import Options
from workbench.ops.kernels.stages import RowReduction

MOST_HELD = 8  # 32 values: more would spill from the 64 registers that a group of 1024 leaves each invocation
MOST_STEPS = 1024  # for one invocation's loop; llvmpipe stops an invocation after 65,535 iterations in all
_MOST_HELD_BY_HALF = 25  # half as many invocations get twice the registers each
_MOST_HELD_IN_PLANES = 26  # which is just enough for 1,024 channels of 7 × 7
_MOST_PLANE_SLOTS = 64
_SIMD_LANES = 8  # invocations that llvmpipe runs at a time
_FEW_ROWS = 128  # with fewer, a group for each row leaves most of a desktop GPU idle


@dataclass(frozen=True, kw_only=True)
class Preference:
    """What a `Schedule` can set, and `fold`. `held` and `parked` are upper limits."""

    local_size: int
    lanes: int
    held: int = MOST_HELD
    parked: int = 0
    split: bool = False
    via_shared: bool = False
    fold: int = 1  # so many neighbouring positions along the lines count as further columns


def places_in(length: int, inner: int) -> int:
    """How many loads a line takes. A row that starts inside a quad may reach into one more."""
    return length if inner > 1 else ceil_div(length + 4 - math.gcd(length, 4), 4)


def longest_tile(options: Options, inner: int) -> int:
    """A tile must fit a storage block, even where its elements lie far apart."""
    return max(1, options.limits.max_block_bytes // (16 * inner))


def owned_quads(kernel: KernelBuilder, inner: int) -> int:
    """The quads that only one group should write: a sector or, where that takes too wide an overlap, part of one."""
    return min(2, kernel.sector_quads) if inner % 4 else kernel.sector_quads


def _largest_group(options: Options) -> int:
    return min(1 << (options.most_invocations.bit_length() - 1), 128 if options.target == "mobile" else 1024)


def _for_software(kernel: KernelBuilder, rows: RowReduction) -> Preference:
    """Each invocation streams a line of its own, by one program for every size."""
    outer, length, inner = rows.geometry(kernel.shape)
    places = places_in(length, inner)
    if places <= 32 and kernel.is_worth_compiling() and len(kernel.before + kernel.after) <= 2:  # stages unroll too
        return Preference(local_size=16, lanes=1, held=places)
    if outer <= 2 and inner == 1 and 64 <= places <= MOST_STEPS and kernel.options.math == "careful":
        return Preference(local_size=_SIMD_LANES, lanes=_SIMD_LANES, held=0)
    return Preference(local_size=16, lanes=1, held=0, split=places > MOST_STEPS)


def _for_rows(kernel: KernelBuilder, rows: RowReduction) -> Preference:
    options, (outer, length, _) = kernel.options, rows.geometry(kernel.shape)
    places, most = places_in(length, 1), _largest_group(options)
    if length % 4 and length < (64 if kernel.stores_f32 else 128):
        return Preference(local_size=128, lanes=min(8, next_power_of_two(ceil_div(length, 12))), via_shared=True)
    if places <= most * MOST_HELD:
        lanes = next_power_of_two(ceil_div(places, 4))
        if lanes > 32 and outer < _FEW_ROWS:
            lanes *= 4  # the time is that of one invocation, so each does as little as it can
        elif lanes > 32 and (length % 4 or (not kernel.stores_f32 and -places % lanes >= lanes // 2)):
            lanes //= 2  # each holds more, which saves masking the two edges of a row, or padding
        return Preference(local_size=min(most, max(lanes, 128)), lanes=min(most, lanes))
    lanes, held = most // 2, _MOST_HELD_BY_HALF
    parked = options.limits.shared_bytes // (16 * lanes) - 1
    # Careful log-softmax in F32 leaves too few registers for such a row.
    spills = kernel.stores_f32 and rows.functor.two_sums and "log" in rows.functor.flags
    if options.target == "desktop" and outer >= _FEW_ROWS and not spills and places <= lanes * (held + parked):
        return Preference(local_size=lanes, lanes=lanes, held=held, parked=parked)
    return Preference(local_size=min(most, 256), lanes=min(most, 256), held=4, split=True)


def _for_narrow_planes(kernel: KernelBuilder, rows: RowReduction) -> Preference | None:
    """A group holds whole planes of length × inner, and reads them as fewer and wider rows that start on quads."""
    options, (_, length, inner) = kernel.options, rows.geometry(kernel.shape)
    fold = 4 // math.gcd(inner, 4)
    if fold == 1 or length % fold or rows.width > 1 or not options.shares_scalars:
        return None
    slots, places, invocations = fold * inner // 4, length // fold, _largest_group(options) // 2
    lanes = min(invocations // slots, ceil_div(places, 6))
    if slots > _MOST_PLANE_SLOTS or places > min(lanes * _MOST_HELD_IN_PLANES, longest_tile(options, fold * inner)):
        return None
    planes = max(1, min(invocations, 128) // (slots * lanes))
    return Preference(local_size=planes * slots * lanes, lanes=lanes, held=_MOST_HELD_IN_PLANES, fold=fold)


def _for_columns(kernel: KernelBuilder, rows: RowReduction) -> Preference:
    """A group holds whole columns if it can."""
    _, length, inner = rows.geometry(kernel.shape)
    most, sector = _largest_group(kernel.options), 4 * kernel.sector_quads
    # A group reads at least 64 bytes of each row, and more where some of its slots only overlap with its neighbours.
    fewest_slots = kernel.sector_quads * (4 if inner % sector else 2)
    usual_slots = 16 if inner % 4 or not (kernel.stores_f32 or rows.functor.needs_mean) else 8
    unit = math.lcm(rows.width, 4 if inner % sector else sector) // 4  # slots that hold whole lines and sectors
    fewest_slots, slots = (ceil_div(n, unit) * unit for n in (fewest_slots, max(fewest_slots, usual_slots)))
    # With a multiple of `step` lanes, each lane's places start alike in a quad or, in long columns, in a sector.
    alignment = 1 if length <= 2 else 4 if length <= 64 else 4 * owned_quads(kernel, inner)
    step = alignment // math.gcd(inner, alignment)
    # Each lane holds more where it has more to do besides: a third reduction, or masks.
    held = 7 if rows.functor.needs_mean else 6 if inner % 4 else 5
    lanes = max(1, round(length / (held * step))) * step

    half = most // 2  # two groups should run at once, so that one loads while the other works
    if lanes * slots > half:
        fewest_lanes = ceil_div(length, MOST_HELD * step) * step
        if fewest_lanes * slots > half or inner % sector == 0:
            slots = fewest_slots
        lanes = max(fewest_lanes, min(half // slots, ceil_div(length, 4)) // step * step)
    slots = min(slots, most // lanes // unit * unit)
    if slots < min(8, fewest_slots):
        local_size = min(most, 256)
        return Preference(local_size=local_size, lanes=local_size // (16 if inner % sector else 8), split=True)
    slots *= max(1, 128 // (lanes * slots))
    return Preference(local_size=lanes * slots, lanes=lanes, held=max(MOST_HELD, ceil_div(length, lanes)))


def preference_for(kernel: KernelBuilder, rows: RowReduction) -> Preference:
    if kernel.options.target == "software":
        return _for_software(kernel, rows)
    if rows.geometry(kernel.shape)[2] == 1:
        return _for_rows(kernel, rows)
    return _for_narrow_planes(kernel, rows) or _for_columns(kernel, rows)
