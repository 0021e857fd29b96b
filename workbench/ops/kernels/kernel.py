"""One fused kernel: what it reads, the stages around its skeleton, and where it writes."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench.core.errors import DeviceError
from workbench.core.plan import Binding, Pass, Template
from workbench.core.spec import Shape, TensorSpec, ceil_div
from workbench.ops.kernels.options import Options
from workbench.ops.kernels.stages import Operand, Stage, describe_broadcast, describe_call, read_expression

Box = tuple[range, ...]

_LARGE = 2**19  # elements
_SECTOR_BYTES = 32
_FEWEST_TEXTURE_BYTES = 2**17  # below it a pass reads storage blocks, by the program that small cases share


@dataclass(frozen=True, kw_only=True)
class Port:
    """A storage block as `shaders/lib/storage.glsl` declares it."""

    name: str
    dtype: str
    writes: bool
    gathered: bool  # it is also read one element at a time
    masked: bool  # a store may cover only part of a quad
    windowed: bool
    offset: bool  # the bound range starts past the buffer's first byte


@dataclass(frozen=True)
class Access:
    """The flat elements of a buffer that a pass may touch. By default, all of them."""

    operand: Operand
    elements: range | None = None
    writes: bool = False
    gathered: bool = False
    masked: bool = False

    def binding(self, point: int, alignment: int) -> Binding:
        spec = self.operand.spec
        elements = self.elements or range(spec.size)
        alignment = math.lcm(alignment, 16)
        offset = elements.start * spec.itemsize // alignment * alignment
        # An empty range cannot be bound; the guard zone always has room for one quad.
        return Binding(
            point, self.operand.name, offset, max(16, ceil_div(elements.stop * spec.itemsize, 16) * 16 - offset)
        )


def next_power_of_two(n: int) -> int:
    return 1 << max(0, n - 1).bit_length()


def _halves(box: Box, axis: int) -> list[Box]:
    """The cut falls on a multiple of 4 where it can."""
    extent = box[axis]
    middle = max(4, len(extent) // 8 * 4) if len(extent) > 4 else len(extent) // 2
    return [(*box[:axis], half, *box[axis + 1 :]) for half in (extent[:middle], extent[middle:])]


@dataclass(frozen=True, kw_only=True)
class KernelBuilder:
    options: Options
    stores_f32: bool  # the operator stores F32, so `careful` functors must be accurate to F32
    shape: Shape
    source: Operand | None  # None where the skeleton gathers its own inputs
    before: tuple[Stage, ...]
    after: tuple[Stage, ...]
    destination: Operand
    temporary: Callable[[str, TensorSpec], Operand]  # gives a scratch buffer of that name

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sector_quads(self) -> int:
        """The output's quads in a sector, the least that a GPU writes to memory. Two groups should not share one."""
        return _SECTOR_BYTES // (4 * self.destination.spec.itemsize)

    def is_worth_compiling(self, *sources: Operand) -> bool:
        """Whether to unroll a program for this shape. A software driver takes longer to compile than for most runs."""
        largest = max([self.size, *(source.spec.size for source in sources)])
        return self.options.target != "software" or (largest >= _LARGE and not self.options.rounds_each_step)

    @property
    def elements(self) -> range:
        """The flat range of the output that must be computed: all of it, or what spans the window."""
        window = self.options.window
        if window is None or self.destination.name != "out0":
            return range(self.size)
        first = last = 0
        for length, picked in zip(self.shape, window, strict=True):
            first, last = first * length + picked[0], last * length + picked[-1]
        return range(first, last + 1)

    def _reads(self, writes: bool) -> list[Operand]:
        stages = self.before + self.after if writes else self.before
        return [*([self.source] if self.source else []), *(read for stage in stages for read in stage.reads)]

    def accesses(self, elements: range, partial_quads: bool, writes: bool = True) -> list[Access]:
        """What the stages touch while the skeleton covers `elements`. `partial_quads`: it stores parts of quads."""
        found = [
            Access(read, elements)
            if read.spec.size == self.size
            else Access(read, gathered=describe_broadcast(read, self.shape)[0].access != "quad")
            for read in self._reads(writes)
        ]
        if writes:
            written = [*(side for stage in self.before + self.after for side in stage.writes), self.destination]
            found += [Access(operand, elements, writes=True, masked=partial_quads) for operand in written]
        return found

    def excess(self, accesses: Iterable[Access]) -> int:
        """The bytes by which they overrun the largest storage block."""
        limits = self.options.limits
        sizes = (access.binding(0, limits.offset_alignment).size or 0 for access in accesses)
        return sum(max(0, size - limits.max_block_bytes) for size in sizes)

    def pieces(self, box: Box, accesses: Callable[[Box], Iterable[Access]]) -> list[Box]:
        """Halves `box`, along whichever axis helps most, until what each piece accesses fits the storage blocks."""

        def excess(boxes: list[Box]) -> int:
            return sum(self.excess(accesses(piece)) for piece in boxes)

        over = excess([box])
        cuts = [_halves(box, axis) for axis, extent in enumerate(box) if over and len(extent) > 1]
        if not cuts or excess(best := min(cuts, key=excess)) >= 2 * over:
            return [box]  # it fits, or else halving shrinks nothing and `dispatch` reports that
        return [piece for half in best for piece in self.pieces(half, accesses)]

    def _stages(self, writes: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        """The defines and uniforms of `shaders/lib/stages.glsl`."""
        uniforms: dict[str, Any] = {}
        calls, broadcasts = [], []
        for number, stage in enumerate(self.before + self.after if writes else self.before):
            call, values = describe_call(stage, number, self.shape)
            calls.append(call)
            uniforms |= values
        for read in self._reads(writes):
            if read.spec.size != self.size:
                broadcast, runs = describe_broadcast(read, self.shape)
                uniforms |= {f"{read.name}_run{number}": run for number, run in enumerate(runs)}
                software = self.options.target == "software"  # where compiling for each shape would cost more
                broadcasts.append(broadcast if software else replace(broadcast, fixed=tuple(runs)))
        defines = {
            "before": tuple(calls[: len(self.before)]),
            "after": tuple(calls[len(self.before) :]),
            "broadcasts": tuple(broadcasts),
            "source": self.source and read_expression(self.source, self.shape),
            "destination": self.destination.name,
            "writes": writes,
        }
        return defines, uniforms

    def _window(self) -> dict[str, tuple[int, ...]]:
        """Two uniforms for each axis that the window cuts."""
        uniforms: dict[str, tuple[int, ...]] = {}
        cuts = [(a, picked) for a, picked in enumerate(self.options.window or ()) if len(picked) != self.shape[a]]
        for number, (axis, picked) in enumerate(cuts):
            span = picked[-1] - picked[0] + 1
            uniforms[f"window_axis{number}"] = math.prod(self.shape[axis + 1 :]), self.shape[axis]
            uniforms[f"window_slice{number}"] = picked[0], span, min(span, picked.step)
        return uniforms

    def _texel_format(self, access: Access, largest_bytes: int) -> str:
        """Empty for a storage block. llvmpipe fetches a texel 15 times as fast as it loads a quad from one of those."""
        options, spec = self.options, access.operand.spec
        wanted = options.target == "software" and not access.writes and largest_bytes >= _FEWEST_TEXTURE_BYTES
        if not wanted or spec.size >= options.limits.max_buffer_texels:
            return ""
        if spec.dtype == "float16":
            return "R32UI" if access.gathered else "RG32UI"
        return "R32F" if access.gathered else "RGBA32F"

    def dispatch(
        self,
        skeleton: str,
        accesses: Sequence[Access],
        groups: int,
        defines: Mapping[str, Any],
        uniforms: Mapping[str, Any],
        *,
        stages: bool = True,
    ) -> Pass:
        """A pass of `shaders/skeletons/<skeleton>.comp`. `defines` must give `local_size`."""
        options, limits = self.options, self.options.limits
        if self.excess(accesses) or len(accesses) > limits.max_blocks:
            raise DeviceError(
                f"This case needs more than the device's {limits.max_blocks} storage blocks "
                f"of {limits.max_block_bytes:,} bytes in one kernel. Use a smaller shape."
            )
        ports, bindings, values = [], [], dict(uniforms)
        largest_bytes = max(access.operand.spec.nbytes for access in accesses)
        for point, access in enumerate(accesses):
            name, spec = access.operand.name, access.operand.spec
            windowed = options.window is not None and name.startswith("out") and spec.shape == self.shape
            texel_format = self._texel_format(access, largest_bytes)
            binding = replace(access.binding(point, limits.offset_alignment), texel_format=texel_format)
            port = Port(
                name=name,
                dtype=spec.dtype,
                writes=access.writes,
                gathered=access.gathered,
                masked=access.masked or windowed,
                windowed=windowed,
                offset=binding.offset > 0,
            )
            ports.append(port)
            bindings.append(binding)
            values[f"{name}_first"] = binding.offset // (4 * spec.itemsize)
        window = self._window() if any(port.windowed for port in ports) else {}
        writes = any(port.name == self.destination.name for port in ports)
        stage_defines, stage_values = self._stages(writes) if stages else ({}, {})
        common = {"math": options.math, "stores_f32": self.stores_f32, "target": options.target, "ports": tuple(ports)}
        slow_pack = options.target == "software" and self.is_worth_compiling()  # llvmpipe's is longer than ours
        common |= {"pack_rounds": limits.pack_rounds_to_nearest and not slow_pack, "window_axes": len(window) // 2}
        common["buffer_textures"] = tuple(binding.buffer for binding in bindings if binding.texel_format)
        every = {**common, **stage_defines, **defines}
        rows = ceil_div(groups, min(limits.max_groups[0], 2**30))
        return Pass(
            Template(f"skeletons/{skeleton}.comp", tuple(every.items())),
            (ceil_div(groups, rows), rows, 1),
            tuple(bindings),
            values | window | stage_values,
        )
