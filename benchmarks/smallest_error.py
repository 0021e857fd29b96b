"""The smallest error in every element that is called wrong, beside that for torch.testing's default tolerances.

    python benchmarks/smallest_error.py

The output is the reference times 1 + e or 1 - e, rounded to the dtype. A star marks a tolerance that also fails
the best sound kernel of that mode: one that rounds to nearest, keeps subnormals and adds in 64 lanes.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import workbench as wb
from workbench.judging.claim import Claim
from workbench.judging.search import assess
from workbench.lab.checking import make_case

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
import emulated

CASES = {
    "Matmul, K = 64": ("matmul", "32x64; 64x32"),
    "Matmul, K = 10,000": ("matmul", "8x10000; 10000x16"),
    "Mean of 10,000 cells": ("global_average_pool", "1x64x100x100"),
    "Softmax, rows of 200": ("softmax", "32x200"),
    "RMS norm, rows of 4,000": ("rms_norm", "16x4000"),
    "Layer norm, rows of 768": ("layer_norm", "16x768"),
    "GELU": ("gelu", "4096"),
}
MODES = (("float32", "highp"), ("float16", "highp"), ("float16", "mixed"), ("float16", "half"))
TORCH_DEFAULTS = {"float32": {"rtol": 1.3e-6, "atol": 1e-5}, "float16": {"rtol": 1e-3, "atol": 1e-5}}


def smallest_caught(passes: Callable[[np.ndarray], bool], reference: np.ndarray, dtype: str) -> float:
    low, high = 1e-8, 1.0
    while high > 1.1 * low:
        error = (low * high) ** 0.5
        missed = any(passes((reference * factor).astype(dtype)) for factor in (1 + error, 1 - error))
        low, high = (error, high) if missed else (low, error)
    return high


def judged_sound(op: wb.Operator, inputs: tuple[np.ndarray, ...], math: str, output: np.ndarray) -> bool:
    return not assess(Claim(op, inputs, output, math)).summary.worst_fault


def main() -> None:
    print("| Case | F32 | F16 `highp` | F16 `mixed` | F16 `half` |\n" + "|---" * 5 + "|")
    for title, (name, shape) in CASES.items():
        op, cells = wb.parse_operator(name), []
        for dtype, math in MODES:
            inputs, _ = make_case(op, shape=shape, dtype=dtype).inputs()
            reference = op.reference(*inputs)
            close = partial(np.allclose, b=reference.astype(dtype).astype(float), **TORCH_DEFAULTS[dtype])
            ours, theirs = (
                smallest_caught(passes, reference, dtype) for passes in (partial(judged_sound, op, inputs, math), close)
            )
            sound, *_ = emulated.outputs_on(emulated.Gpu(math, lanes=64), op, inputs).values()
            cells.append(f"{100 * ours:.2g}% ({100 * theirs:.2g}%{'' if close(sound) else '*'})")
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
