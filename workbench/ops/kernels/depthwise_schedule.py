"""Chooses how the depthwise skeleton lays images over invocations."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from workbench.core.spec import ceil_div
from workbench.ops.kernels import multiprocessor
from workbench.ops.kernels.kernel import KernelBuilder
from workbench.ops.kernels.windows import Slide


@dataclass(frozen=True)
class TileAxis:
    """One axis of an invocation's tile. An offset counts input cells from where the tile's first stride starts."""

    outputs: int
    taps: int
    stride: int
    dilation: int
    before: int
    tiles: int  # along the output
    inside: tuple[int, ...]  # the offsets that lie inside the input for every tile

    @classmethod
    def of(cls, slide: Slide, outputs: int) -> "TileAxis":
        steps = {"stride": slide.stride, "dilation": slide.dilation, "before": slide.before}
        axis = cls(outputs=outputs, taps=slide.size, tiles=ceil_div(slide.count, outputs), inside=(), **steps)
        last_start = (axis.tiles - 1) * outputs * slide.stride
        return replace(axis, inside=tuple(o for o in axis.offsets if 0 <= o < slide.length - last_start))

    def _offset(self, output: int, tap: int) -> int:
        return output * self.stride + tap * self.dilation - self.before

    @cached_property
    def offsets(self) -> list[int]:
        """All that the tile reads, ascending."""
        return sorted({self._offset(output, tap) for output in range(self.outputs) for tap in range(self.taps)})

    def index(self, output: int, tap: int) -> int:
        """In `offsets`."""
        return self.offsets.index(self._offset(output, tap))

    def readers(self, offset: int) -> list[tuple[int, int]]:
        """Each output and tap that reads it."""
        return [(o, tap) for o in range(self.outputs) for tap in range(self.taps) if self._offset(o, tap) == offset]


@dataclass(frozen=True, kw_only=True)
class DepthwiseSchedule:
    """Its fields are the depthwise skeleton's defines."""

    local_size: int
    down: TileAxis
    across: TileAxis
    reads_quads: bool = True
    partial_quads: bool = False  # a store may cover part of a quad, even where the dispatch starts and ends on quads
    run: int = 0  # with channels last, the quads of channels that neighbouring invocations take
    strips: int = 0  # via shared memory, the rows of tiles that a group takes
    shared_quads: int = 0
    output_quads: int = 0
    reserved_quads: int = 0  # of shared memory, as `shaders/lib/reserve_shared.glsl` explains
    shared_planes: int = 0  # whose weights a group keeps


def _even_tiles(slide: Slide, most: int) -> TileAxis:
    """The fewest tiles of one size, at most `most`, that cover the outputs."""
    return TileAxis.of(slide, ceil_div(slide.count, ceil_div(slide.count, most)))


def _via_shared(kernel: KernelBuilder, down: Slide, across: Slide, weighted: bool) -> DepthwiseSchedule | None:
    """None where even one strip does not fit a group."""
    options = kernel.options
    most_rows = 7 if down.stride == 1 else 4 if weighted else 1  # strided windows share few lines, but share weights
    rows, columns = _even_tiles(down, options.schedule.held or most_rows), _even_tiles(across, 4)
    # A GPU has little shared memory, and small groups wait least at their barriers.
    narrow = columns.tiles <= (2 if down.stride == 1 else 8)
    local_size = options.local_size(32 if narrow else 64 if columns.tiles <= 32 else 128)

    def input_row(strip: int, offset: int) -> int:
        plane, tile = divmod(strip, rows.tiles)
        return plane * down.length + min(max(tile * rows.outputs * rows.stride + offset, 0), down.length - 1)

    def first_output(strip: int) -> int:
        plane, tile = divmod(strip, rows.tiles)
        return (plane * down.count + tile * rows.outputs) * across.count

    # A group's inputs start with the first row's padding, and run on to the last tile's last window.
    margin = ceil_div(across.before, 4) * 4 + 3
    last_row = max(across.length, (columns.tiles - 1) * columns.outputs * columns.stride + columns.offsets[-1] + 1)
    for strips in range(local_size // columns.tiles, 0, -1):
        starts = range(0, rows.tiles, math.gcd(strips, rows.tiles))  # the strips of a plane at which a group may start
        span = max(input_row(s + strips - 1, rows.offsets[-1]) - input_row(s, rows.offsets[0]) for s in starts)
        output_quads = ceil_div(3 + strips * rows.outputs * across.count, 4)
        quads = max(output_quads, ceil_div(margin + span * across.length + last_row, 4))
        planes = ceil_div(starts[-1] + strips, rows.tiles)
        if 16 * quads + 4 * planes * down.size * across.size <= options.limits.shared_bytes:
            return DepthwiseSchedule(
                local_size=local_size,
                down=rows,
                across=columns,
                partial_quads=any(first_output(group * strips) % 4 for group in range(4 * rows.tiles)),
                strips=strips,
                shared_quads=quads,
                output_quads=output_quads,
                shared_planes=planes,
            )
    return None


def for_planes(kernel: KernelBuilder, down: Slide, across: Slide, weighted: bool) -> DepthwiseSchedule:
    options, asked = kernel.options, kernel.options.schedule
    software = options.target == "software"
    reads_quads = across.length % 4 == 0
    wants_shared = not (reads_quads or software) if asked.via_shared is None else asked.via_shared
    if wants_shared and options.shares_scalars and (shared := _via_shared(kernel, down, across, weighted)):
        return shared
    # Only neighbouring windows share lines. Tall tiles pay in F16, where instructions count for more than bytes.
    rows = 2 if down.stride > 1 or down.dilation > 1 else 4 if kernel.stores_f32 and not software else 7
    return DepthwiseSchedule(
        local_size=options.local_size(16 if software else 128),
        down=_even_tiles(down, asked.held or rows),
        across=TileAxis.of(across, 4),
        reads_quads=reads_quads,
        partial_quads=across.count % 4 != 0,
    )


def for_channels_last(kernel: KernelBuilder, down: Slide, across: Slide, channel_quads: int) -> DepthwiseSchedule:
    options = kernel.options
    software = options.target == "software"
    # Two rows share their loads, which pays in F32 unless the last tile of a small image is half empty.
    rows = 2 if software or (kernel.stores_f32 and down.size > 3 and down.count > 7) else 1
    # A group should write whole sectors of 32 bytes, or else all the channels.
    runs = (run for run in (16, 8, 12, 20) if channel_quads % run == 0)
    # For small groups, NVIDIA's compiler spills or waits for each load to save registers, which takes twice as long.
    # Reserved memory stops that where the tile fits the registers, and elsewhere F32 takes larger groups.
    reserves = options.target == "desktop" and kernel.stores_f32 and down.size in (4, 5)
    return DepthwiseSchedule(
        local_size=options.local_size(16 if software else 256 if kernel.stores_f32 and not reserves else 128),
        down=_even_tiles(down, options.schedule.held or rows),
        across=_even_tiles(across, 7),
        run=next(runs, channel_quads),
        reserved_quads=multiprocessor.reserved_quads(options.limits, groups=2 if rows > 1 else 3) if reserves else 0,
    )
