"""The speed and memory of wb.judge on 4096 × 4096 elements, and the time of a warm wb.check."""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import erf

import workbench as wb
from workbench.core.patterns import generate


def seconds(work: Callable[[], object], runs: int) -> list[float]:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return times


def softmax(x: np.ndarray, axis: int = -1) -> np.ndarray:
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def log_softmax(x: np.ndarray) -> np.ndarray:
    z = x - x.max(-1, keepdims=True)
    return z - np.log(np.exp(z).sum(-1, keepdims=True))


TEXTBOOK: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "softmax": softmax,
    "softmax(axis=0)": partial(softmax, axis=0),
    "log_softmax": log_softmax,
    "l2_normalize": lambda x: x / np.sqrt((x * x).sum(-1, keepdims=True)),
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + erf(x * 0.5**0.5)) / 2,
}
SQUARE = (4096, 4096)
CASES = (
    *(("softmax", SQUARE, pattern, "float32") for pattern in ("normal", "uniform", "masked", "wide")),
    *(("softmax", SQUARE, pattern, "float16") for pattern in ("normal", "wide")),
    ("softmax", (1, 2**24), "normal", "float32"),
    *((op, SQUARE, "normal", "float32") for op in list(TEXTBOOK)[1:]),
    ("log_softmax", SQUARE, "wide", "float32"),
)


def usual_check(op: str, x: np.ndarray, y: np.ndarray) -> None:
    np.testing.assert_allclose(y, TEXTBOOK[op](x.astype(np.float64)), rtol=1e-3, atol=1e-5)


def peak_megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    print("Target for a 4096x4096 softmax: at least 3 times as fast as assert_allclose, and under 100 MB.\n")
    print(
        "| Operator | Input | Verdict | `wb.judge` | `assert_allclose` | Times as fast | Memory |\n" + "|---" * 7 + "|"
    )
    for op, shape, pattern, dtype in CASES:
        x = generate(pattern, shape, np.random.default_rng(0)).astype(dtype)
        y = TEXTBOOK[op](x.astype(np.float32)).astype(dtype)
        judge = partial(wb.judge, op, x, output=y)
        rounds = [seconds(judge, 1) + seconds(partial(usual_check, op, x, y), 1) for _ in range(9)]
        ours, usual = np.median(rounds, axis=0)
        print(
            f"| `{op}` | {shape[0]} × {shape[1]} F{dtype[-2:]}, `{pattern}` | {judge().verdict} | {ours * 1e3:.0f} ms "
            f"| {usual * 1e3:.0f} ms | {usual / ours:.1f} | {peak_megabytes(judge):.0f} MB |"
        )

    print(f"\nA warm wb.check of 8x1000 on {wb.device().name}. Target: under 10 ms.")
    x = generate("uniform", (8, 1000), np.random.default_rng(0))
    for op, math in (
        ("softmax", "careful"),
        ("softmax", "highp"),
        ("softmax", "half"),
        ("gelu", "highp"),
        ("dropout", "careful"),
    ):
        check = partial(wb.check, op, x, math=math)
        print(f"  {op}, {math}: {check().verdict}, {statistics.median(seconds(check, 21)) * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
