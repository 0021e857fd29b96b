"""Describes the functors of a kernel, and the buffers and uniforms that they take."""

import enum
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.core.spec import Shape, TensorSpec

# What a quad of the output reads of a broadcast operand: a quad, one element, two elements, or any four.
BroadcastAccess = Literal["quad", "splat", "two splats", "elements"]
Uniform = float | int | tuple[int, ...]  # float, uint or uvecN


@dataclass(frozen=True)
class Operand:
    """A buffer, seen with some shape."""

    name: str
    spec: TensorSpec

    def reshaped(self, shape: Shape) -> "Operand":
        return Operand(self.name, TensorSpec(shape, self.spec.dtype))


@dataclass(frozen=True)
class SideOutput:
    """A functor's `out vec4` argument, stored in a buffer of the output's shape."""

    operand: Operand


class Position(enum.Enum):
    QUAD = "quad"  # passes the functor the flat index of its four elements, divided by four


Argument = Uniform | Operand | SideOutput | Position


@dataclass(frozen=True)
class Stage:
    """The element-wise step `x = function(x, *arguments)`. A float or an operand arrives as a vec4."""

    path: str
    function: str
    arguments: Mapping[str, Argument] = field(default_factory=dict)

    @property
    def reads(self) -> list[Operand]:
        return [argument for argument in self.arguments.values() if isinstance(argument, Operand)]

    @property
    def writes(self) -> list[Operand]:
        return [argument.operand for argument in self.arguments.values() if isinstance(argument, SideOutput)]


@dataclass(frozen=True)
class RowFunctor:
    """A reduction along a row, as `shaders/rows/functor.glsl` describes it."""

    path: str
    needs_max: bool  # it needs the row's maximum first
    two_sums: bool
    needs_mean: bool = False  # it needs the row's mean first
    flags: frozenset[str] = frozenset()
    uniforms: tuple[tuple[str, str], ...] = ()  # (type, name)
    statistics: tuple[str, ...] = ()  # buffers that get one value for each row


@dataclass(frozen=True)
class RowReduction:
    """A row functor applied over the neighbouring axes `axes`."""

    functor: RowFunctor
    axes: range
    uniforms: Mapping[str, Uniform]
    statistics: tuple[Operand, ...] = ()
    width: int = 1  # neighbouring positions along inner that belong to one row

    def geometry(self, shape: Shape) -> tuple[int, int, int]:
        """`shape` as outer × length × inner."""
        start, stop = self.axes.start, self.axes.stop
        return math.prod(shape[:start]), math.prod(shape[start:stop]), math.prod(shape[stop:])


@dataclass(frozen=True)
class Call:
    """A stage as the templates see it: no values, so that one program serves every parameter."""

    path: str
    function: str
    arguments: tuple[str, ...]
    uniforms: tuple[tuple[str, str], ...]
    side_output: str | None


@dataclass(frozen=True)
class Broadcast:
    port: str
    runs: int
    access: BroadcastAccess
    fixed: tuple[tuple[int, int], ...] = ()  # the runs as constants, which turns divisions into multiplications


def glsl_type(value: Uniform) -> str:
    return f"uvec{len(value)}" if isinstance(value, tuple) else "uint" if isinstance(value, int) else "float"


def declarations(uniforms: Mapping[str, Uniform]) -> tuple[tuple[str, str], ...]:
    return tuple((glsl_type(value), name) for name, value in uniforms.items())


def size_declarations(sizes: Mapping[str, int | tuple[int, ...]], constant: bool) -> tuple[str, ...]:
    """For `shaders/lib/numbers.glsl`. As constants, sizes turn divisions into products and unroll loops,
    but each shape then needs a program of its own."""
    if not constant:
        return tuple(f"uniform {kind} {name}" for kind, name in declarations(sizes))
    literals = (", ".join(f"{n}u" for n in (size if isinstance(size, tuple) else [size])) for size in sizes.values())
    return tuple(
        f"const {kind} {name} = {kind}({n})" for (kind, name), n in zip(declarations(sizes), literals, strict=True)
    )


def read_expression(operand: Operand, shape: Shape) -> str:
    return f"{'load' if operand.spec.size == math.prod(shape) else 'broadcast'}_{operand.name}(quad)"


def describe_call(stage: Stage, number: int, shape: Shape) -> tuple[Call, dict[str, Any]]:
    """The call of the kernel's `number`-th stage, and the values of its uniforms."""
    arguments, uniforms = [], {}
    for name, argument in stage.arguments.items():
        if isinstance(argument, Operand):
            arguments.append(f"R({read_expression(argument, shape)})")
        elif isinstance(argument, SideOutput):
            arguments.append(f"to_{argument.operand.name}")
        elif isinstance(argument, Position):
            arguments.append(argument.value)
        else:
            uniform = f"stage{number}_{name}"
            uniforms[uniform] = argument
            arguments.append(f"R(vec4({uniform}))" if isinstance(argument, float) else uniform)
    side_output = next((operand.name for operand in stage.writes), None)
    return Call(stage.path, stage.function, tuple(arguments), declarations(uniforms), side_output), uniforms


def describe_broadcast(operand: Operand, shape: Shape) -> tuple[Broadcast, list[tuple[int, int]]]:
    """How to read `operand` at `shape`, and each run of like axes as (length, stride), fastest first."""
    own = (1,) * (len(shape) - len(operand.spec.shape)) + operand.spec.shape
    axes = [(length, held > 1) for length, held in zip(shape[::-1], own[::-1], strict=True) if length > 1]
    runs, stride = [], 1
    for varies, run in itertools.groupby(axes, key=lambda axis: axis[1]):
        length = math.prod(axis[0] for axis in run)
        runs.append((length, stride if varies else 0))
        stride *= length if varies else 1
    fastest_length, fastest_stride = runs[0]
    access: BroadcastAccess
    if fastest_length % 4 == 0 or len(runs) == 1:
        access = "quad" if fastest_stride else "splat"
    else:
        access = "two splats" if fastest_length > 2 and not fastest_stride else "elements"
    if runs[-1][1] == 0:
        runs.pop()
    return Broadcast(operand.name, len(runs), access), runs
