"""The speed and memory of wb.judge on a 4096 × 4096 softmax, and the time of a warm wb.check."""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

import workbench as wb
from workbench.core.patterns import generate


def seconds(work: Callable[[], object], runs: int) -> list[float]:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return times


def textbook(x: np.ndarray, axis: int) -> np.ndarray:
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def usual_check(x: np.ndarray, y: np.ndarray, axis: int) -> None:
    np.testing.assert_allclose(y, textbook(x.astype(np.float64), axis), rtol=1e-3, atol=1e-7)


def peak_megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    print("Target for 4096x4096, last axis: at least 3 times as fast as assert_allclose, and under 100 MB.\n")
    print("| Softmax | Verdict | `wb.judge` | `assert_allclose` | Times as fast | Memory |\n|---|---|---|---|---|---|")
    square = (4096, 4096)
    for shape, axis, pattern, dtype in (
        (square, -1, "normal", "float32"),
        (square, -1, "uniform", "float32"),
        (square, -1, "wide", "float32"),
        (square, -1, "normal", "float16"),
        (square, 0, "normal", "float32"),
        ((1, 2**24), -1, "normal", "float32"),
    ):
        x = generate(pattern, shape, np.random.default_rng(0)).astype(dtype)
        y = textbook(x.astype(np.float32), axis).astype(dtype)
        judge = partial(wb.judge, wb.Softmax(axis), x, output=y)
        verdict, ours, usual = (
            judge().verdict,
            min(seconds(judge, 5)),
            min(seconds(partial(usual_check, x, y, axis), 3)),
        )
        print(
            f"| {shape[0]}x{shape[1]} {dtype}, `{pattern}`, axis {axis} | {verdict} | {ours * 1e3:.0f} ms "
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
