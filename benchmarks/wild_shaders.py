"""Shaders of ACL, MNN, ncnn and LiteRT, with their files untouched: is each known fault found, and no other?

    python benchmarks/wild_shaders.py FOLDER [--time] [--only mnn]

FOLDER has the folders acl, mnn, ncnn and litert; docs/guides/dialects.md says which files go in them. With --time,
each sound shader is timed instead, beside the built-in `careful` kernel and a copy. An unexpected verdict exits 1.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import wild_recipes as recipes

import workbench as wb
from workbench.core.errors import WorkbenchError
from workbench.drivers.runner import run_guarded
from workbench.judging.verdict import judge_outputs
from workbench.lab.checking import make_case
from workbench.lab.evaluation import plan_of
from workbench.lab.planning import copy_plan

F32, BOTH = ("float32",), ("float32", "float16")
PATTERNS = ("normal", "uniform")


@dataclass
class Kernel:
    name: str
    op: Any
    shader: wb.Shader
    sound: list[Any]  # shapes on which it is right
    timed: tuple[int, ...] | None = None  # a large one of those
    faults: dict[str, Any] = field(default_factory=dict)  # a shape or an input that shows each
    dtypes: tuple[str, ...] = F32
    math: str | None = None  # by default, mediump for F16 and highp for F32

    def math_for(self, dtype: str) -> str:
        return self.math or ("mediump" if dtype == "float16" else "highp")

    def check(self, case: Any, dtype: str, pattern: str = "normal") -> wb.Result:
        given = {"dtype": dtype, "math": self.math_for(dtype), "shader": self.shader}
        if isinstance(case, np.ndarray):
            return wb.check(self.op, case, **given)
        return wb.check(self.op, shape=case, input=pattern, **given)


def acl(wild: Path) -> Iterator[Kernel]:
    shapes, large = [(11, 11), (7, 13, 27)], (16, 1024, 1024)
    activations = {"LOGISTIC": "logistic", "RELU": "relu", "BRELU": "bounded_relu(a=6)", "LRELU": "leaky_relu"}
    activations |= {"LU_BRELU": "lu_bounded_relu(a=1, b=-1)", "ELU": "elu", "ABS": "abs", "SQUARE": "square"}
    activations |= {"LINEAR": "linear(a=2, b=1)", "IDENTITY": "identity", "SQRT": "sqrt"}
    for macro, op in activations.items():
        timed = large if macro in ("LOGISTIC", "RELU") else None
        yield Kernel(f"acl {op}", op, recipes.acl_activation(wild, macro), shapes, timed, dtypes=BOTH)
    faults = {"infinite at 90": np.full((1, 2), 90.0)}
    yield Kernel("acl softplus", "soft_relu", recipes.acl_activation(wild, "SRELU"), shapes, large, faults)
    faults = {"1e-6 is added to the input": (7, 13, 27)}
    yield Kernel("acl tanh", "tanh", recipes.acl_activation(wild, "TANH"), [], faults=faults)
    softmax, shapes = recipes.acl_softmax(wild), [(9, 9), (10, 256), (5, 781)]
    yield Kernel("acl softmax", "softmax", softmax, shapes, (16384, 1024), dtypes=BOTH)
    faults = {"the sum sticks on a row of 32,000": np.zeros((1, 32000))}
    yield Kernel("acl softmax", "softmax", softmax, [], faults=faults, dtypes=("float16",))
    faults = {"mask[c, h] == mask[h, c]": (64, 64, 64)}
    yield Kernel("acl dropout", wb.Dropout(), recipes.acl_dropout(wild), [(64, 300)], (4096, 4096), faults)


def mnn(wild: Path) -> Iterator[Kernel]:
    shapes, large = [(1, 3, 5, 7), (2, 17, 9, 8)], (1, 64, 512, 512)

    def kernel(name, op, shader, sound=shapes, timed=large, faults=None):
        # A mediump sampler lets the driver round F32 texels to F16.
        math = "mediump" if "mediump sampler3D" in shader.source else None
        return Kernel(f"mnn {name}", op, shader, sound, timed, faults or {}, BOTH, math)

    faults = {"three terms too many when C is a multiple of 4": np.zeros((1, 4, 1, 1))}
    shader = recipes.mnn_softmax(wild, "Channel")
    yield kernel("softmaxChannel", wb.Softmax(axis=1), shader, timed=(3, 21, 512, 512), faults=faults)
    faults = {"the second image is never written": (2, 4, 3, 5)}
    yield kernel("softmaxWidth", "softmax", recipes.mnn_softmax(wild, "Width"), shapes[:1], faults=faults)
    yield kernel("avgpool", wb.Pool("average", 3, padding=1), recipes.mnn_pool(wild, "avgpool"))
    op, shader = wb.Pool("max", 3, stride=2, padding=1), recipes.mnn_pool(wild, "maxpool")
    yield kernel("maxpool", op, shader)
    yield Kernel("mnn maxpool", op, shader, [], faults={"the maximum starts at -100000": np.full(shapes[0], -2e5)})
    op = wb.Resize("linear", scales=(2, 2), coordinates="asymmetric")
    yield kernel("resizeBilinear", op, recipes.mnn_resize(wild), timed=(1, 64, 256, 256))
    op, one_image = wb.Convolution(padding=1, depthwise=True), [(1, 3, 5, 7), (1, 17, 9, 8)]  # it takes no batch
    yield kernel("convlutionDepthwise", op, recipes.mnn_depthwise(wild), one_image)


def ncnn(wild: Path) -> Iterator[Kernel]:
    shapes, large = [(3, 5), (7, 1000)], (4096, 4000)
    yield Kernel("ncnn gelu", "gelu_tanh", recipes.ncnn_activation(wild, "gelu"), shapes, large)
    faults = {"infinite at 90": np.full(4, 90.0)}
    yield Kernel("ncnn softplus", "soft_relu", recipes.ncnn_activation(wild, "softplus"), shapes, large, faults)
    yield Kernel("ncnn softmax", "softmax", recipes.ncnn_softmax(wild), shapes, (16384, 1024))


def litert(wild: Path) -> Iterator[Kernel]:
    mean, shapes = wb.Pool("average", channels_last=True), [(1, 5, 7, 3), (1, 9, 8, 21)]
    for objects in ("buffer", "texture"):
        faults = {"zero padding joins the maximum": np.reshape([-100.0, -101.0], (1, 1, 1, 2))}
        shader, rows = recipes.litert_softmax_1x1(wild, objects), [(1, 1, 1, 10), (1, 1, 1, 1001)]
        yield Kernel(f"litert softmax 1x1, {objects}", "softmax", shader, rows, (1, 1, 1, 1001), faults)
        shader = recipes.litert_softmax(wild, objects)
        yield Kernel(f"litert softmax, {objects}", "softmax", shader, shapes, (1, 1024, 768, 21))
        yield Kernel(f"litert mean, {objects}", mean, recipes.litert_mean(wild, objects), shapes, (1, 126, 126, 1024))
        faults = {f"overruns or races at {side} × {side}": (1, side, side, 8) for side in (16, 56, 72, 112)}
        shader = recipes.litert_tiled_mean(wild, objects)
        yield Kernel(f"litert tiled mean, {objects}", mean, shader, [(1, 64, 64, 8)], (1, 64, 64, 128), faults)


def verdicts(kernel: Kernel, quick: bool) -> int:
    """Prints each fault's reason, and any sound case that failed. Returns how many verdicts are unexpected."""
    unexpected = 0
    for dtype in kernel.dtypes:
        cases = [(shape, pattern) for shape in kernel.sound for pattern in PATTERNS]
        results = [kernel.check(shape, dtype, pattern) for shape, pattern in (cases[-1:] if quick else cases)]
        if results:
            found = ", ".join(sorted({result.verdict for result in results}))
            print(f"{kernel.name}, {dtype}: {len(results)} sound cases are {found}")
        for result in (result for result in results if not result.ok):
            unexpected += 1
            print(f"  UNEXPECTED {result.verdict} on {result.dims}, {result.input}: {result.reason}")
        for fault, case in kernel.faults.items():
            result = kernel.check(case, dtype)
            unexpected += result.verdict != "wrong"
            found = "found" if result.verdict == "wrong" else f"MISSED ({result.verdict})"
            print(f"{kernel.name}, {dtype}: {found}: {fault}\n    {result.reason}")
    return unexpected


def timed(kernel: Kernel, shape: list[int], dtype: str, shader: wb.Shader | None) -> tuple[float, float]:
    """The times of the kernel and of a copy of as many bytes. A wrong output has no time."""
    math = kernel.math_for(dtype) if shader else "careful"
    case, device = make_case(kernel.op, shape=shape, dtype=dtype, math=math, shader=shader), wb.device()
    plan, (inputs, _) = replace(plan_of(case, device), companions={}), case.inputs()
    outcome = run_guarded(device, plan, inputs, baseline=copy_plan(device, case.moved_bytes))
    judged = judge_outputs(case.op, inputs, outcome.outputs, math, foreign=bool(shader)).columns
    if judged["verdict"] not in (("accurate", "permitted") if shader else ("accurate",)):
        raise WorkbenchError(f"{'their' if shader else 'our'} output is {judged['verdict']}: {judged['reason']}")
    return outcome.timing.time_us, outcome.baseline.time_us


def times(kernel: Kernel) -> Iterator[bool]:
    """For each dtype, whether ours is twice as fast or within 1.2 times the copy."""
    shape = list(kernel.timed)
    if wb.device().software and np.prod(shape) > 2**22:
        shape[np.argmax(shape)] //= 16
    for dtype in kernel.dtypes:
        try:
            (theirs, _), (ours, copy) = (timed(kernel, shape, dtype, shader) for shader in (kernel.shader, None))
        except WorkbenchError as error:
            print(f"{kernel.name:28} {dtype} is not compared: {str(error).splitlines()[0]}")
            continue
        print(
            f"{kernel.name:28} {dtype} {'x'.join(map(str, shape)):>16} {theirs:11,.1f} {ours:10,.1f} {copy:10,.1f} "
            f"{theirs / ours:9.2f} {ours / copy:8.2f}",
            flush=True,
        )
        yield theirs >= 2 * ours or ours <= 1.2 * copy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time", action="store_true", help="time the sound shaders, in place of the verdicts")
    parser.add_argument("--quick", action="store_true", help="check one sound case of each shader")
    parser.add_argument("--only", default="", help="the kernels whose name contains this")
    arguments = parser.parse_args()
    kernels = [kernel for source in (acl, mnn, ncnn, litert) for kernel in source(arguments.folder)]
    kernels = [kernel for kernel in kernels if arguments.only in kernel.name]
    print(wb.device())
    if arguments.time:
        print(f"{'':53} {'theirs, µs':>11} {'ours, µs':>10} {'copy, µs':>10} {'speed-up':>9} {'/ copy':>8}")
        ahead = [met for kernel in kernels if kernel.timed for met in times(kernel)]
        print(f"In {sum(ahead)} of {len(ahead)}, ours is twice as fast or within 1.2 times the copy.")
    else:
        unexpected = sum(verdicts(kernel, arguments.quick) for kernel in kernels)
        print(f"{unexpected} unexpected verdicts")
        sys.exit(unexpected > 0)
