"""Run, check or judge one case."""

import operator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from workbench.core.errors import ArgumentError, suggests_keywords
from workbench.core.limits import require_memory
from workbench.core.patterns import parse_pattern
from workbench.core.spec import (
    Array,
    ShapesLike,
    TensorSpec,
    as_numbers,
    as_stored,
    as_tensors,
    one_or_tuple,
    parse_dtype,
    parse_math,
    parse_shapes,
)
from workbench.drivers import discovery
from workbench.drivers.runner import run_once
from workbench.judging.verdict import judge_outputs
from workbench.lab.case import Case, Given
from workbench.lab.evaluation import evaluate
from workbench.lab.planning import built_in_plan, options_for
from workbench.lab.result import Result
from workbench.lab.tuned import ScheduleChoice, resolve_schedule
from workbench.ops.base import Operator
from workbench.ops.catalogue import parse_operator

if TYPE_CHECKING:  # a check of a built-in kernel does not wait for the GLSL parser to load
    from workbench.glsl.shader import Shader

ARRAY_NAME = "array"  # the `input` column for arrays that came without a name
_COPIED_BYTES = 8 * 2**20


def parse_seed(seed: Any) -> int:
    try:
        if 0 <= (value := operator.index(seed)) < 2**63:
            return value
    except TypeError:
        pass
    raise ArgumentError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")


def shader_for(op: Operator, shader: Any) -> "Shader | None":
    """The shader that was asked for, or else the one that a user's operator carries."""
    if shader is None:
        return cast("Shader | None", op.shader)
    from workbench.glsl.shader import Shader

    if not isinstance(shader, Shader):
        raise ArgumentError(f"shader must be a wb.Shader, as in wb.Shader('kernel.comp', ...), not {shader!r}.")
    return shader


def math_for(math: str | None, shader: "Shader | None") -> str:
    """The mode that was asked for, or else what the shader declares, or else the default."""
    if math is not None:
        return parse_math(math)
    return (shader.math or "highp") if shader else "careful"


def run(
    op: Operator | str,
    *inputs: np.ndarray,
    math: str = "careful",
    device: discovery.DeviceChoice = None,
    schedule: ScheduleChoice = None,
) -> Any:
    """Compute `op` on the device: numpy in, numpy of the same dtype out. Several outputs come as a tuple.

        y = wb.run(wb.Softmax(), x)

    `math` is "careful", "highp", "mediump", "mixed" or "half". See wb.check.
    """
    op, arrays = parse_operator(op), as_tensors(inputs)
    opened = discovery.device(device)
    specs = tuple(map(TensorSpec.of, arrays))
    if op.shader:
        return one_or_tuple(op.shader.compute(op, arrays, opened))
    plan = built_in_plan(op, specs, options_for(opened, math, resolve_schedule(schedule, op, specs, math, opened)))
    require_memory(2 * plan.moved_bytes, f"{op.label} of {plan.inputs[0]}")
    return one_or_tuple(run_once(opened, plan, arrays))


def _kept(array: Array) -> Array:
    """A result outlives its call, and callers reuse their buffers. A large array is only watched, by its hash."""
    return array.copy() if array.nbytes <= _COPIED_BYTES else array


def _case_of_arrays(op: Operator, inputs: tuple[Any, ...], dtype: Any, name: str | None, **more: Any) -> Case:
    op.require_arity(len(inputs))
    if not isinstance(name, str | None):
        raise ArgumentError(f"Beside arrays, input is their name in the table, and must be text, not {name!r}.")
    given = Given(tuple(map(_kept, as_tensors(inputs) if dtype is None else map(as_numbers, inputs))))
    if dtype is None:
        op.outputs(*map(TensorSpec.of, given.arrays))
    dtype = parse_dtype(given.arrays[0].dtype if dtype is None else dtype)
    return Case(op=op, shapes=given.shapes, dtype=dtype, input=name or ARRAY_NAME, given=given, **more)


def make_case(
    op: Operator | str,
    *inputs: Any,
    math: str | None = None,
    shader: "Shader | None" = None,
    dtype: Any = None,
    shape: Any = None,
    input: str | None = None,
    seed: int = 0,
) -> Case:
    """The case that these arguments of `check` ask for."""
    op = parse_operator(op)
    shader = shader_for(op, shader)
    shared: dict[str, Any] = {"math": math_for(math, shader), "shader": shader, "seed": parse_seed(seed)}
    if bool(inputs) == (shape is not None):
        raise ArgumentError(
            "Give either the input arrays or shape=, as in wb.check(op, x) or wb.check(op, shape=(8, 1000))."
        )
    if inputs:
        case = _case_of_arrays(op, inputs, dtype, input, **shared)
    else:
        shapes = parse_shapes(shape)
        dtype = parse_dtype(dtype or (shader and shader.dtype_for(op, shapes)) or "float32")
        case = Case(op=op, shapes=shapes, dtype=dtype, input=parse_pattern(input or "normal"), **shared)
    case.require_feasible()
    return case


@suggests_keywords
def check(
    op: Operator | str,
    *inputs: np.ndarray,
    math: str | None = None,
    shader: "Shader | None" = None,
    dtype: str | None = None,
    shape: ShapesLike | None = None,
    input: str | None = None,
    seed: int = 0,
    device: discovery.DeviceChoice = None,
    schedule: ScheduleChoice = None,
) -> Result:
    """Run one case on the device, judge its output, and time it.

        wb.check(wb.Softmax(), x)
        wb.check("softmax", shape=(8, 1000), dtype="float16", math="half", input="wide")

    op          An operator such as wb.Softmax(axis=0), or its text. wb.operators() lists them.
    inputs      Your arrays. Leave them out and give `shape` to have them generated.
    math        How the kernel computes:
                "careful"   F32, with steps that keep it accurate (the default for built-in kernels)
                "highp"     plain F32 (the default for your shader)
                "mediump"   the driver's mediump, which may be F16
                "mixed"     F16 operations with F32 sums
                "half"      F16 throughout
    shader      Your own wb.Shader, in place of the built-in kernel.
    dtype       "float16" or "float32": how tensors are stored. Your arrays are cast to it.
    shape       As in (8, 1000) or "8x1000", and "8x64; 64x16" for two inputs.
    input       With `shape`, the pattern: "normal" (the default), "uniform", "wide", "tiny", "constant", "masked",
                "special", "offset" or "spike". With arrays, their name in the table.
    seed        For the pattern.
    device      A number from wb.devices(), part of a name, "adb" or "ssh://user@board".
    schedule    A wb.Schedule, or "tuned" for what wb.tune found.

    The result's `verdict` is "accurate", "permitted", "wrong" or "error", and its `reason` says why.
    """
    case = make_case(op, *inputs, math=math, shader=shader, dtype=dtype, shape=shape, input=input, seed=seed)
    opened = discovery.device(device)
    return evaluate(replace(case, schedule=resolve_schedule(schedule, case.op, case.specs, case.math, opened)), opened)


def judge(
    op: Operator | str,
    *inputs: np.ndarray,
    output: np.ndarray | tuple[np.ndarray, ...] | None = None,
    math: str = "highp",
    dtype: str | None = None,
    input: str | None = None,
    device: str = "",
) -> Result:
    """Judge an output that was made anywhere. Needs no GL.

        wb.judge(wb.Softmax(), x, output=y, math="mixed", device="Pixel 8")

    `math` is what its kernel claims to compute in: "highp", "mediump", "mixed" or "half".
    `dtype` casts the inputs as the kernel saw them.
    `input` and `device` are labels for the table.
    """
    if output is None:
        raise ArgumentError("Name the output to judge, as in wb.judge(op, x, output=y).")
    case = _case_of_arrays(parse_operator(op), inputs, dtype, input, math=parse_math(math))
    given = output if isinstance(output, tuple | list) and output else (output,)
    outputs = tuple(_kept(as_stored(array, case.dtype, "The output")) for array in given)
    expected = case.op.outputs(*case.specs)
    if len(outputs) != len(expected):
        raise ArgumentError(
            f"{case.op.label} has {len(expected)} output(s), and output= gives {len(outputs)}. "
            "Pass several as a tuple; for a dropout that returns no mask, use mask=False."
        )
    for spec, array in zip(expected, outputs, strict=True):
        if TensorSpec.of(array) != spec:
            raise ArgumentError(
                f"The output has shape {array.shape} and dtype {array.dtype}; for these inputs "
                f"{case.op.label} gives shape {spec.shape} and dtype {spec.dtype}."
            )
    stored, uncast = case.inputs()
    judgement = judge_outputs(case.op, stored, outputs, case.math, foreign=True, uncast=uncast)
    columns: dict[str, Any] = case.describe() | judgement.columns | {"shader": "external", "device": device}
    return Result(case=case, inputs=stored, outputs=outputs, assessment=judgement.assessment, **columns)
