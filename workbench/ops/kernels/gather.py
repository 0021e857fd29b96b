"""Passes of the gather skeleton, in which each output reads the input cells that its coordinates name."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.core.plan import Pass
from workbench.core.spec import Shape, ceil_div
from workbench.ops.kernels.gather_schedule import Axis, Rule, choose_schedule
from workbench.ops.kernels.kernel import Access, Box, KernelBuilder
from workbench.ops.kernels.ramps import Ramp
from workbench.ops.kernels.stages import Operand, Uniform, declarations, size_declarations
from workbench.ops.kernels.windows import Slide

_MOST_SHUFFLED = 40  # cells of a row under four neighbouring windows, to be held in registers


@dataclass(frozen=True)
class AxisView:
    """An axis as the templates see it."""

    kind: str  # "plain", "slide" or "ramp"
    rule: Rule | None  # only where the program is made for one shape
    long: bool


def axes_of(shape: Shape, rules: Mapping[int, Rule] | None = None) -> list[Axis]:
    """The axes of an input of `shape`, in order. Those without a rule are copied."""
    axes = [Axis(length, length, math.prod(shape[axis + 1 :])) for axis, length in enumerate(shape)]
    for axis, rule in (rules or {}).items():
        axes[axis] = replace(axes[axis], count=rule.count, rule=rule)
    return axes


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    """As few axes as will do: each costs every output a division."""
    merged: list[Axis] = []
    for axis in axes:
        last = merged[-1] if merged else None
        if axis.is_copied and axis.count == 1:
            continue
        if last and last.is_copied and axis.is_copied and last.stride == axis.stride * axis.length:
            merged[-1] = Axis(last.count * axis.count, last.count * axis.count, axis.stride)
        else:
            merged.append(axis)
    return merged or [Axis(1, 1, 1)]


def _flat(box: Box, strides: Sequence[int]) -> range:
    first, last = (sum(extent[end] * stride for extent, stride in zip(box, strides, strict=True)) for end in (0, -1))
    return range(first, last + 1)


@dataclass(frozen=True)
class Gather:
    """`shaders/functors/<functor>.glsl` over `source`. `axes` are the output's, in order."""

    functor: str
    source: Operand
    axes: Sequence[Axis]
    defines: Mapping[str, Any] = field(default_factory=dict)
    uniforms: Mapping[str, Uniform] = field(default_factory=dict)
    overlaps: bool = False  # neighbouring outputs may read the same cells
    windowed: bool = False  # the functor is built on `shaders/lib/window.glsl`

    def passes(self, kernel: KernelBuilder) -> list[Pass]:
        gather = replace(self, axes=_merged(self.axes))
        first, *others = (axis.outputs for axis in gather.axes)
        slab, wanted = gather._pitches[0], kernel.elements
        first = range(max(first.start, wanted.start // slab), min(first.stop, ceil_div(wanted.stop, slab)))
        boxes = kernel.pieces((first, *others), lambda box: gather._accesses(kernel, box)) if first else []
        return [gather._dispatch(kernel, box) for box in boxes]

    @property
    def _pitches(self) -> list[int]:
        """The output's strides."""
        return [math.prod(axis.count for axis in self.axes[a + 1 :]) for a in range(len(self.axes))]

    def _accesses(
        self, kernel: KernelBuilder, box: Box, partial_quads: bool = False, gathered: bool = True
    ) -> list[Access]:
        read = tuple(axis.reach(outputs) for axis, outputs in zip(self.axes, box, strict=True))
        cells = _flat(read, [axis.stride for axis in self.axes])
        return [
            Access(self.source, cells, gathered=gathered),
            *kernel.accesses(_flat(box, self._pitches), partial_quads),
        ]

    def _dispatch(self, kernel: KernelBuilder, box: Box) -> Pass:
        axes, last, fixed = self.axes, self.axes[-1], kernel.is_worth_compiling(self.source)
        schedule = choose_schedule(
            kernel, axes, box, self.overlaps and fixed, window_steps(axes) if self.windowed else 0
        )
        few_cells = isinstance(last.rule, Slide) and len(last.rule.reach(range(4))) <= _MOST_SHUFFLED
        whole_quads = schedule.defines["in_row"] and last.stride == 1 and last.length % 4 == 0
        contiguous = whole_quads and (not last.rule or (self.windowed and fixed and few_cells))
        numbers = dict(schedule.numbers)
        for a, (axis, pitch) in enumerate(zip(axes, self._pitches, strict=True)):
            own = {"count": axis.count, "pitch": pitch, "last": max(axis.length - 1, 0), "length": axis.length}
            own |= {"stride": axis.stride, **(axis.rule.numbers if axis.rule else {})}
            numbers |= {f"{name}{a}": number for name, number in own.items()}
        uniforms = {**self.uniforms, **schedule.starts, "origin": sum(axis.start * axis.stride for axis in axes)}
        views = tuple(
            AxisView(
                type(axis.rule).__name__.lower() if axis.rule else "plain",
                axis.rule if fixed else None,
                isinstance(axis.rule, Ramp) and axis.rule.is_long,
            )
            for axis in axes
        )
        defines: dict[str, Any] = {"functor": self.functor, "port": self.source.name, "axes": views}
        defines |= {"contiguous": contiguous, "windowed": self.windowed, "sizes": size_declarations(numbers, fixed)}
        defines |= {"parameters": declarations(uniforms), **schedule.defines, **self.defines}
        gathered = not (contiguous or defines["transposes"])
        accesses = self._accesses(kernel, box, defines["partial_quads"], gathered=gathered)
        return kernel.dispatch("gather", accesses, schedule.groups, defines, uniforms | numbers)


def window_steps(axes: Sequence[Axis]) -> int:
    """The loop iterations behind one quad of outputs, of which llvmpipe allows an invocation 65,535."""
    steps = 0
    for axis in axes:
        if isinstance(axis.rule, Slide):
            steps = (axis.rule.size + 1) * (steps + 1)
    return steps
