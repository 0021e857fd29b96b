"""How pooling and LRN total many cells, and the passes of the skeleton that totals whole lines."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from workbench.core.plan import Pass
from workbench.core.spec import TensorSpec, ceil_div
from workbench.ops.kernels.kernel import Access, Box, KernelBuilder, next_power_of_two
from workbench.ops.kernels.rows.schedule import Columns, subgroup_for, usable_lanes
from workbench.ops.kernels.stages import Operand, RowFunctor, declarations, size_declarations

_MOST_TILES = 2**15  # one invocation may have to combine them all, within llvmpipe's 65,535 loop iterations
_MOST_LANE_QUADS = 2**12
_BUSY_TILES = 1024  # with fewer, most of a desktop GPU is idle
_BUSY_INVOCATIONS = 2**17
_MOST_IN_ONE_PASS = 2**20  # cells that a few groups total in less time than a second dispatch takes
_TILE_TOTALS = "tile_totals"


@dataclass(frozen=True)
class Total:
    """A total as `shaders/lib/total.glsl` keeps it."""

    of: Literal["max", "cells", "squares"]
    divides: bool = False  # by the count of cells
    ranges: int = 1  # sums of the cells at different scales
    compensated: bool = False

    @property
    def uniforms(self) -> dict[str, float]:
        """Not constants: a compiler may fold the square of either, which is outside F32."""
        return {"down": 2.0**-90, "up": 2.0**90} if self.ranges > 1 else {}

    def kept_accurate(self, mode: str, stores_f32: bool, additions: int) -> "Total":
        """What `careful` needs where a cell goes through so many additions. F16 data leaves F32 room to spare."""
        if mode != "careful" or self.of == "max":
            return self
        ranges = (3 if self.of == "squares" else 2) if stores_f32 else 1
        return replace(self, ranges=ranges, compensated=additions > (4 if stores_f32 else 512))


def _group_for(jobs: int, turns: int, strided: bool, target: str) -> tuple[int, int]:
    """A GPU's local size and lanes, for `jobs` tiles that would each take one lane so many `turns` of its loop."""
    lanes = next_power_of_two(turns)
    busy_lanes = next_power_of_two(_BUSY_INVOCATIONS // max(1, jobs))  # with which the jobs fill the GPU
    if not strided:
        return 128, min(lanes, 32 if busy_lanes <= 32 else 128)
    if 16 < turns <= 64 and busy_lanes <= 8:
        return 128, 4  # more lanes would mostly pad their last turn
    if lanes <= 8 or target == "mobile":
        return 128, min(lanes, 16)
    # A larger group keeps 16 slots or more side by side, unless the jobs are few.
    return 256 if turns <= 16 else 512, min(lanes, max(16, busy_lanes // 2), 512)


@dataclass(frozen=True, kw_only=True)
class _Level:
    """One reduction of each line's tiles. The first reads the input, and a second the totals of its tiles."""

    kernel: KernelBuilder
    total: Total
    source: Operand
    inner: int  # the distance between a line's cells
    cells: int  # in a line of the input
    tile_length: int
    tile_totals: Operand | None = None  # where it writes, unless it is the last

    @property
    def _length(self) -> int:
        return self.source.spec.size // self.kernel.size

    @property
    def _tile_count(self) -> int:
        return ceil_div(self._length, self.tile_length)

    def _schedule(self) -> tuple[dict[str, Any], int]:
        """The defines, and the turns that each invocation's loop takes."""
        options, strided = self.kernel.options, self.inner > 1
        software, jobs = options.target == "software", self._tile_count * self.kernel.size // (4 if strided else 1)
        places = self.tile_length if strided else ceil_div(self.tile_length + 4 - math.gcd(self._length, 4), 4)
        held = options.schedule.held or (1 if software else 4 if self.kernel.stores_f32 or strided else 8)
        local_size, lanes = (16, 1) if software else _group_for(jobs, ceil_div(places, held), strided, options.target)
        local_size, lanes = options.local_size(local_size), options.schedule.lanes or lanes
        lanes = usable_lanes(options, local_size, lanes, strided)
        staggers = strided and 1 < lanes < local_size and lanes * self.inner % 4 == 0
        held = min(held, ceil_div(places, lanes))
        turns = ceil_div(places, lanes * held)
        additions = 2**31 if software else turns * held  # one software program serves every size
        return {
            "local_size": local_size,
            "lanes": lanes,
            "held": held,
            "subgroup": 0 if strided else subgroup_for(options, local_size, lanes),
            "columns": Columns(stagger=self.inner % 4 if staggers else 0, sector=0) if strided else None,
            "unaligned": self.inner % 4 != 0 if strided else software or self._length % 4 != 0,
            "port": self.source.name,
            "final": not self.tile_totals,
            "combines": self.source.name == _TILE_TOTALS,
            "row": RowFunctor("lib/total.glsl", needs_max=False, two_sums=False),
            "total": self.total.kept_accurate(options.math, self.kernel.stores_f32, additions),
        }, turns

    def _accesses(self, box: Box) -> list[Access]:
        """A box is a range each of outer, tiles and quads of columns."""
        (outer, tiles, quads), inner = box, self.inner
        left, right = 4 * quads.start, min(inner, 4 * quads.stop)
        first = outer.start * self._length + tiles.start * self.tile_length
        last = outer[-1] * self._length + min(self._length, tiles.stop * self.tile_length) - 1
        read = Access(self.source, range(first * inner + left, last * inner + right + (12 if inner > 1 else 0)))
        lines = range(outer.start * inner + left, outer[-1] * inner + right)
        if not self.tile_totals:
            return [read, *self.kernel.accesses(lines, partial_quads=inner % 4 != 0)]
        totals = range(
            4 * (lines.start * self._tile_count + tiles.start), 4 * (lines[-1] * self._tile_count + tiles.stop)
        )
        return [read, Access(self.tile_totals, totals, writes=True)]

    def passes(self) -> Iterator[Pass]:
        kernel, (defines, turns) = self.kernel, self._schedule()
        columns = defines["columns"] or Columns()
        outer = range(kernel.elements.start // self.inner, ceil_div(kernel.elements.stop, self.inner))
        for box in kernel.pieces((outer, range(self._tile_count), range(ceil_div(self.inner, 4))), self._accesses):
            column_count = min(self.inner, 4 * box[2].stop) - 4 * box[2].start
            column_quads = ceil_div(column_count + (6 if columns.stagger else 0), 4)  # by its tile's start and its lane
            sizes = {"jobs": len(box[0]) * len(box[1]) * column_quads, "tiles": len(box[1])}
            sizes |= {"column_count": column_count, "column_quads": column_quads}
            sizes |= {"tile_count": self._tile_count, "tile_length": self.tile_length, "line_length": self._length}
            sizes |= {"inner": self.inner, "cells": self.cells, "turns": turns}
            parameters = {"box_first": tuple(extent.start for extent in box), **defines["total"].uniforms}
            declared = size_declarations(sizes, constant=kernel.options.target != "software")
            every = defines | {"sizes": declared, "parameters": declarations(parameters)}
            groups = ceil_div(sizes["jobs"], defines["local_size"] // defines["lanes"] - columns.halo)
            yield kernel.dispatch(
                "totals", self._accesses(box), groups, every, parameters | sizes, stages=not self.tile_totals
            )


def _tile_length(kernel: KernelBuilder, cells: int, inner: int) -> int:
    """Long lines are cut where they are too few to fill a GPU, or too long for one loop or one storage block."""
    options = kernel.options
    if inner > 1:
        small = options.target == "desktop" and cells * kernel.size <= _MOST_IN_ONE_PASS
        tiles = 1 if small or options.target == "software" else _BUSY_INVOCATIONS // (8 * kernel.size)
        most = min(
            _MOST_LANE_QUADS, max(256, ceil_div(cells, max(1, tiles))), options.limits.max_block_bytes // (8 * inner)
        )
        return max(most, ceil_div(cells, _MOST_TILES))
    most = 4 * _MOST_LANE_QUADS * (1 if options.target == "software" or kernel.size < _BUSY_TILES else 8)
    return max(min(most, options.limits.max_block_bytes // 8), 4 * ceil_div(cells, 4 * _MOST_TILES))


def total_passes(kernel: KernelBuilder, source: Operand, total: Total, inner: int) -> list[Pass]:
    """Each element of the kernel's output totals an equal share of `source`, whose cells lie `inner` apart."""
    cells = source.spec.size // kernel.size
    tile_length = min(cells, _tile_length(kernel, cells, inner))
    level = _Level(kernel=kernel, total=total, source=source, inner=inner, cells=cells, tile_length=tile_length)
    if tile_length == cells:
        return list(level.passes())
    tiles = ceil_div(cells, tile_length)
    totals = kernel.temporary(_TILE_TOTALS, TensorSpec((kernel.size, tiles, 4), "float32"))
    combining = replace(level, source=totals, inner=1, tile_length=4 * tiles)
    return [*replace(level, tile_totals=totals).passes(), *combining.passes()]
