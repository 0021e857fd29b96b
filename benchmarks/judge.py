"""The speed of wb.judge over the usual check: a float64 numpy reference, and assert_allclose.

    python benchmarks/judge.py [--numpy] [word ...]

It takes the cases whose names hold any of the words, or else all. Each has 1 to 5 million elements, and three outputs
of our own kernels: sound in F32, sound in F16 `mixed`, and the F32 one made wrong by 1%. The judge uses its
compiled loops, as a process does after its first few large checks. With `--numpy` it never does.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import erf

import workbench as wb
from workbench.core.compiled import Workload
from workbench.lab.checking import make_case

Array = np.ndarray
TURNS, RUNS = 2, 3
TOLERANCES = {"float32": {"rtol": 1e-4, "atol": 1e-4}, "float16": {"rtol": 2e-2, "atol": 2e-2}}


def softmax(x: Array, axis: int = -1) -> Array:
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def log_softmax(x: Array) -> Array:
    z = x - x.max(-1, keepdims=True)
    return z - np.log(np.exp(z).sum(-1, keepdims=True))


def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias


def batch_norm(x: Array, *channels: Array) -> Array:
    scale, bias, mean, variance = (each[:, None, None] for each in channels)
    return (x - mean) / np.sqrt(variance + 1e-5) * scale + bias


def windows(x: Array) -> Array:
    return sliding_window_view(x, (3, 3), (2, 3))


def convolution(x: Array, weights: Array, bias: Array) -> Array:
    return np.moveaxis(np.tensordot(windows(x), weights, ((1, 4, 5), (1, 2, 3))) + bias, 3, 1)


def depthwise(x: Array, weights: Array, bias: Array) -> Array:
    return np.einsum("nchwij,cij->nchw", windows(x), weights[:, 0]) + bias[:, None, None]


def lrn(x: Array) -> Array:
    squares = sliding_window_view(np.pad(x * x, ((0, 0), (2, 2), (0, 0), (0, 0))), 5, 1).sum(-1)
    return x / (1 + 1e-4 / 5 * squares) ** 0.75


def bilinear(x: Array) -> Array:
    for axis in (2, 3):
        place = ((np.arange(2 * x.shape[axis]) + 0.5) / 2 - 0.5).clip(0, x.shape[axis] - 1)
        left, weight = place.astype(int), (place % 1).reshape(-1, *[1] * (3 - axis))
        x = x.take(left, axis) * (1 - weight) + x.take(left + 1, axis, mode="clip") * weight
    return x


def gelu(x: Array) -> Array:
    return x * (1 + erf(x * 0.5**0.5)) / 2


def group_norm(x: Array, scale: Array, bias: Array) -> Array:
    groups = x.reshape(len(x), 32, -1)
    return layer_norm(groups, 1, 0).reshape(x.shape) * scale[:, None, None] + bias[:, None, None]


def transposed_convolution(x: Array, weights: Array, bias: Array) -> Array:
    """Windows of 2 × 2 at a stride of 2, as in a U-Net."""
    cells = np.tensordot(x, weights, (1, 0)).transpose(0, 3, 1, 4, 2, 5)
    return cells.reshape(len(x), -1, 2 * x.shape[2], 2 * x.shape[3]) + bias[:, None, None]


IMAGES = "4x64x112x112"
CASES: list[tuple[str, str, Callable[..., Array]]] = [
    ("softmax", "4096x1024", softmax),
    ("softmax(axis=1)", "4x21x224x224", partial(softmax, axis=1)),
    ("softmax", "32x128256", softmax),
    ("log_softmax", "4096x1024", log_softmax),
    ("l2_normalize", "4096x768", lambda x: x / np.sqrt((x * x).sum(-1, keepdims=True))),
    ("rms_norm", "1024x4096", lambda x, weight: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weight),
    ("layer_norm", "4096x768", layer_norm),
    ("relu", IMAGES, lambda x: np.maximum(x, 0)),
    ("swish", IMAGES, lambda x: x / (1 + np.exp(-x))),
    ("gelu", "1024x3072", gelu),
    ("add", IMAGES, np.add),
    ("batch_normalization", IMAGES, batch_norm),
    ("matmul", "2048x768; 768x1024", np.matmul),
    ("convolution", "2x32x114x114; 64x32x3x3", convolution),
    ("depthwise_convolution", "2x96x114x114", depthwise),
    ("average_pool", IMAGES, lambda x: windows(x).mean((4, 5))),
    ("max_pool", IMAGES, lambda x: windows(x).max((4, 5))),
    ("global_average_pool", "16x1280x14x14", lambda x: x.mean((2, 3), keepdims=True)),
    ("lrn", IMAGES, lrn),
    ("resize_linear", "4x64x56x56", bilinear),
    ("transpose", "4x1024x768", lambda x: x.mT),
    ("add+layer_norm", "4096x768", lambda x, y, *affine: layer_norm(x + y, *affine)),
    ("layer_norm+gelu", "4096x768", lambda *inputs: gelu(layer_norm(*inputs))),
    ("convolution+relu", "2x32x114x114; 64x32x3x3", lambda *inputs: np.maximum(convolution(*inputs), 0)),
    ("softmax+dropout(ratio=0.1, mask=False)", "4096x1024", lambda x: softmax(x) / 0.9),
    ("dropout(ratio=0.1)", "4096x1024", lambda x: x / 0.9),
    ("group_norm(groups=32)", "4x256x56x56", group_norm),
    ("transposed_convolution", "2x64x56x56; 64x64x2x2", transposed_convolution),
    ("reduce_sum", "65536x64", lambda x: x.sum(-1)),
    ("resize_nearest", "4x64x56x56", lambda x: x.repeat(2, 2).repeat(2, 3)),
]


def first_of(output: Any) -> Array:
    return output[0] if isinstance(output, tuple) else output


def usual_check(reference: Callable[..., Array], inputs: tuple[Array, ...], output: Any, drops: bool) -> None:
    """For an operator that `drops`, it takes the mask from the output's zeros and does not test it."""
    expected, output = reference(*(array.astype(np.float64) for array in inputs)), first_of(output)
    if drops:
        expected *= output != 0
    with suppress(AssertionError):
        np.testing.assert_allclose(output, expected, **TOLERANCES[output.dtype.name])


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def turn(work: Callable[[], object]) -> list[float]:
    """The pause lets BLAS's threads stop spinning, which would take a core from the other contender."""
    time.sleep(0.15)
    return [seconds(work) for _ in range(RUNS)]


def outputs(op: str, shape: str) -> Iterator[tuple[tuple[Array, ...], Any, str, bool]]:
    """The inputs, an output, its `math`, and whether it is sound."""
    single, half = (make_case(op, shape=shape, dtype=dtype).inputs()[0] for dtype in ("float32", "float16"))
    y = wb.run(op, *single, math="highp")
    yield single, y, "highp", True
    yield half, wb.run(op, *half, math="mixed"), "mixed", True
    scaled = first_of(y) * np.float32(1.01)
    yield single, (scaled, *y[1:]) if isinstance(y, tuple) else scaled, "highp", False


def main(words: list[str], compiles: bool) -> None:
    Workload.elements = 2**62 if compiles else -(2**62)
    print("| Operator | Shapes | Sound F32 | Sound F16 `mixed` | `wrong`, with its reason |\n" + "|---" * 5 + "|")
    ratios = []
    for op, shape, reference in CASES:
        if words and not any(word in op for word in words):
            continue
        cells = []
        for inputs, output, math, sound in outputs(op, shape):
            judge = partial(wb.judge, wb.parse_operator(op), *inputs, output=output, math=math)
            assert (result := judge()).ok == sound, result
            check = partial(usual_check, reference, inputs, output, drops="dropout" in op)
            ours, usual = np.median([(turn(judge), turn(check)) for _ in range(TURNS)], axis=(0, 2))
            ratios.append(usual / ours)
            cells.append(f"{ratios[-1]:.1f} ({ours * 1e3:.0f} ms)")
        print(f"| `{op}` | {shape} | {' | '.join(cells)} |", flush=True)
    kinds = ", ".join(f"{statistics.geometric_mean(ratios[kind::3]):.2f}" for kind in range(3))
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, and by column {kinds}; least {min(ratios):.2f}.")

    for op, math in (("softmax", "careful"), ("softmax", "half"), ("gelu", "highp")):
        check = partial(wb.check, op, shape=(8, 1000), math=math)
        warm = statistics.median(seconds(check) for _ in range(21))
        print(f"A warm wb.check of 8 × 1000, {op}, {math}: {warm * 1e3:.1f} ms")


if __name__ == "__main__":
    main([word for word in sys.argv[1:] if word != "--numpy"], compiles="--numpy" not in sys.argv)
