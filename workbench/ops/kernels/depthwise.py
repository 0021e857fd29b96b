"""Passes that slide a small window over each channel of an image, a tile at a time: to convolve it, or to pool it."""

from dataclasses import dataclass, replace

from workbench.core.plan import Pass
from workbench.core.spec import ceil_div
from workbench.ops.kernels.depthwise_schedule import DepthwiseSchedule, for_channels_last, for_planes
from workbench.ops.kernels.kernel import Access, Box, KernelBuilder
from workbench.ops.kernels.stages import Operand, declarations, size_declarations
from workbench.ops.kernels.totals import Total
from workbench.ops.kernels.windows import Slide

MOST_TAPS = 7  # along an axis; the window is unrolled, and its sum has no compensation
_PLAIN_TERMS = 9  # a careful F32 sum of more is taken line by line, so that each term meets fewer roundings


@dataclass(frozen=True, kw_only=True)
class Depthwise:
    """`x` holds images of `channels`, each `down.length` × `across.length`. Channels that are last fill whole quads."""

    x: Operand
    weights: Operand | None = None
    bias: Operand | None = None
    total: Total | None = None  # in place of weights, for a pool whose channels come first
    count_padding: bool = False
    down: Slide
    across: Slide
    channels: int
    channels_last: bool

    def passes(self, kernel: KernelBuilder) -> list[Pass]:
        """A box is a range of planes or, with channels last, of images."""
        down, across = self.down, self.across
        if self.channels_last:
            schedule, depth = for_channels_last(kernel, down, across, self.channels // 4), self.channels
        else:
            schedule, depth = for_planes(kernel, down, across, weighted=bool(self.weights)), 1
        inputs, outputs = depth * down.length * across.length, depth * down.count * across.count

        def schedule_for(box: Box) -> DepthwiseSchedule:
            on_quads = box[0].start * outputs % 4 == 0 and box[0].stop * outputs % 4 == 0
            return schedule if on_quads else replace(schedule, partial_quads=True)

        def accesses(box: Box) -> list[Access]:
            first, end = box[0].start, box[0].stop
            found = [Access(self.x, range(first * inputs, end * inputs), gathered=not schedule.reads_quads)]
            found += [Access(small, gathered=not self.channels_last) for small in (self.weights, self.bias) if small]
            return found + kernel.accesses(range(first * outputs, end * outputs), schedule_for(box).partial_quads)

        wanted = range(kernel.elements.start // outputs, ceil_div(kernel.elements.stop, outputs))
        boxes = kernel.pieces((wanted,), accesses)
        return [self._dispatch(kernel, schedule_for(box), box[0], accesses(box)) for box in boxes]

    def _dispatch(
        self, kernel: KernelBuilder, schedule: DepthwiseSchedule, some: range, accesses: list[Access]
    ) -> Pass:
        down, across, options = self.down, self.across, kernel.options
        sizes = {"height": down.length, "width": across.length, "out_height": down.count, "out_width": across.count}
        sizes |= {"channels": self.channels, "channel_quads": self.channels // 4}
        sizes |= {"tiles_down": schedule.down.tiles, "tiles_across": schedule.across.tiles}
        parameters = {"first": some.start, "end": some.stop, **(self.total.uniforms if self.total else {})}
        loops = {"tile_rows": schedule.down.outputs, "window_rows": down.size, "window_columns": across.size}
        careful_f32 = options.math == "careful" and kernel.stores_f32
        defines = vars(schedule) | {
            "port": self.x.name,
            "weights": self.weights and self.weights.name,
            "packed_weights": self.weights and self.weights.spec.dtype == "float16",
            "bias": self.bias and self.bias.name,
            "total": self.total,
            "counted_padding": (down.after, across.after) if self.count_padding else None,
            "channels_last": self.channels_last,
            "guards_overflow": careful_f32,
            "sums_by_row": careful_f32 and down.size * across.size > _PLAIN_TERMS,
            "sizes": size_declarations(sizes, constant=True),
            "parameters": declarations(parameters),
        }
        strips = len(some) * schedule.down.tiles
        jobs = strips * schedule.across.tiles * (self.channels // 4 if self.channels_last else 1)
        groups = ceil_div(strips, schedule.strips) if schedule.strips else ceil_div(jobs, schedule.local_size)
        return kernel.dispatch(
            "pool_planes" if self.total else "depthwise", accesses, groups, defines, parameters | loops
        )
