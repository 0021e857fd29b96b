"""Passes of the row skeleton."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from workbench.core.errors import ArgumentError
from workbench.core.plan import Pass
from workbench.core.spec import TensorSpec, ceil_div
from workbench.ops.kernels.kernel import Access, Box, KernelBuilder, next_power_of_two
from workbench.ops.kernels.rows.schedule import RowSchedule, choose_schedule, subgroup_for
from workbench.ops.kernels.stages import RowReduction, declarations, size_declarations

_FEWEST_FOR_CONSTANTS = 2**16  # elements; smaller tensors share programs, which take their sizes as uniforms


@dataclass(frozen=True)
class _Lines:
    """A kernel's tensor as lines cut into tiles. A box is a range each of outer, tiles and quads of columns."""

    kernel: KernelBuilder
    rows: RowReduction
    schedule: RowSchedule

    @property
    def length(self) -> int:
        return self.schedule.length

    @property
    def inner(self) -> int:
        return self.schedule.inner

    @property
    def tile_count(self) -> int:
        return ceil_div(self.length, self.schedule.tile_length)

    def _columns(self, box: Box) -> range:
        return range(box[2].start * 4, min(self.inner, box[2].stop * 4))

    def lines(self, box: Box) -> range:
        columns = self._columns(box)
        return range(box[0].start * self.inner + columns.start, box[0][-1] * self.inner + columns.stop)

    def elements(self, box: Box) -> range:
        outer, tiles, _ = box
        columns, tile_length = self._columns(box), self.schedule.tile_length
        first = outer.start * self.length + tiles.start * tile_length
        last = outer[-1] * self.length + min(self.length, tiles.stop * tile_length) - 1
        straddled = 12 if self.schedule.columns and self.schedule.unaligned else 0
        return range(first * self.inner + columns.start, last * self.inner + columns.stop + straddled)

    def _slots_across(self, box: Box) -> int:
        """Staggered columns may start before the box's: by where in a quad their tile starts, and their lane."""
        strides = self.inner, self.inner * math.gcd(self.length, self.schedule.tile_length)
        staggered = self.schedule.columns and self.schedule.columns.stagger
        early = sum(4 - math.gcd(stride, 4) for stride in strides) if staggered else 0
        return ceil_div(len(self._columns(box)) + early, 4)

    def statistics(self, lines: range) -> list[Access]:
        return [Access(operand, lines, writes=True, masked=True) for operand in self.rows.statistics]

    def passes(
        self, skeleton: str, box: Box, extra: Callable[[range], list[Access]], summarises: bool = False
    ) -> Iterator[Pass]:
        """`extra` gives what the skeleton itself touches for some lines. One pass of a plan `summarises` them."""
        kernel, schedule = self.kernel, self.schedule

        def accesses(piece: Box) -> list[Access]:
            staged = kernel.accesses(self.elements(piece), schedule.partial_quads, writes=skeleton != "rows_reduce")
            return staged + extra(self.lines(piece))

        constant = kernel.options.target != "software" and kernel.size >= _FEWEST_FOR_CONSTANTS
        # Columns that a group joins must stay in one dispatch.
        uncut = box[2:] if schedule.columns and schedule.columns.joined > 1 else ()
        for cut in kernel.pieces(box[: 3 - len(uncut)], lambda cut: accesses(cut + uncut)):
            piece = cut + uncut
            size = self._slots_across(piece), len(piece[1]), len(piece[0])
            groups = schedule.groups_for(math.prod(size))
            sizes: dict[str, int | tuple[int, ...]] = {**self.sizes, "box_size": size}
            sizes |= {"column_count": len(self._columns(piece)), "group_count": groups}
            parameters = {"box_first": tuple(extent.start for extent in piece[::-1])}
            defines = schedule.defines | {"summarises": summarises, "row": self.rows.functor}
            defines |= {"sizes": size_declarations(sizes, constant), "parameters": declarations(parameters)}
            yield kernel.dispatch(
                skeleton, accesses(piece), groups, defines, {**self.rows.uniforms, **sizes, **parameters}
            )

    @property
    def sizes(self) -> dict[str, int]:
        sizes = {"line_length": self.length, "inner": self.inner, "width": self.rows.width}
        return sizes | {"tile_length": self.schedule.tile_length, "tile_count": self.tile_count}

    def join(self, lines: range, extra: Callable[[range], list[Access]]) -> Iterator[Pass]:
        options = self.kernel.options
        software = options.target == "software"
        local_size = 16 if software else 128
        tiles_per_lane = _SOFTWARE_TILES_PER_LANE if software else 1
        tiles = self.tile_count * self.rows.width
        lanes = min(local_size, next_power_of_two(ceil_div(tiles, tiles_per_lane)))
        if tiles > lanes * _MOST_TILES_PER_LANE:
            raise ArgumentError(f"This schedule cuts a row of {self.length} into too many tiles. Use a larger one.")
        defines: dict[str, object] = {"local_size": local_size, "lanes": lanes, "columns": None, "summarises": True}
        defines |= {"row": self.rows.functor, "subgroup": subgroup_for(options, local_size, lanes)}
        for (piece,) in self.kernel.pieces((lines,), lambda box: extra(box[0])):
            uniforms = {**self.rows.uniforms, **self.sizes, "first_line": piece.start, "end_line": piece.stop}
            groups = ceil_div(len(piece), local_size // lanes)
            yield self.kernel.dispatch("rows_join", extra(piece), groups, defines, uniforms, stages=False)


_SOFTWARE_TILES_PER_LANE = 4096
_MOST_TILES_PER_LANE = 30_000  # two loops over them stay under llvmpipe's cap


def row_passes(kernel: KernelBuilder, rows: RowReduction) -> list[Pass]:
    schedule = choose_schedule(kernel, rows)
    lines, length, inner = _Lines(kernel, rows, schedule), schedule.length, schedule.inner
    wanted, tiles = kernel.elements, lines.tile_count
    # Rounded down, so that a group's rows start on a quad. The window masks the extra ones.
    first_outer = wanted.start // (length * inner) // 4 * 4
    box = (range(first_outer, ceil_div(wanted.stop, length * inner)), range(tiles), range(ceil_div(inner, 4)))
    if not schedule.split:
        return list(
            lines.passes("rows_short" if schedule.via_shared else "rows_whole", box, lines.statistics, summarises=True)
        )

    columns, width = kernel.size // length, rows.width
    partials = kernel.temporary("partials", TensorSpec((columns, tiles, 4), "float32"))

    def partials_of(some: range, writes: bool) -> list[Access]:
        return [Access(partials, range(4 * tiles * some.start, 4 * tiles * some.stop), writes=writes)]

    def joining(some: range) -> list[Access]:
        return partials_of(range(some.start * width, some.stop * width), False) + lines.statistics(some)

    passes = list(lines.passes("rows_reduce", box, lambda some: partials_of(some, True)))
    if inner == 1 and tiles <= max(32, schedule.lanes) and not rows.statistics:
        # Joining a few tiles again in each of them is cheaper than another dispatch.
        return passes + list(lines.passes("rows_apply", box, joining, summarises=True))
    summaries = kernel.temporary("summaries", TensorSpec((columns // width, 4), "float32"))

    def lines_of(some: range) -> range:
        return range(some.start // width, ceil_div(some.stop, width))

    def summaries_of(some: range, writes: bool) -> list[Access]:
        return [Access(summaries, range(4 * some.start, 4 * some.stop), writes=writes)]

    passes += lines.join(lines_of(lines.lines(box)), lambda some: joining(some) + summaries_of(some, True))
    return passes + list(lines.passes("rows_apply", box, lambda some: summaries_of(lines_of(some), False)))
