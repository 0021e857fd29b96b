"""The time and memory of large sweeps, of resuming one, and of importing the package. Each runs in a new process."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OPS = ["softmax", "gelu", "relu", "l2_normalize", "dropout"]
SHAPES = [(4, length) for length in range(8, 208, 2)]
CASES_PER_SEED = len(OPS) * len(SHAPES) * 2 * 2  # two dtypes and two patterns


def sweep_and_print(cases: int, store: str) -> None:
    from workbench import sweep

    started = time.perf_counter()
    table = sweep(OPS, SHAPES, inputs=["normal", "wide"], seed=range(cases // CASES_PER_SEED), store=store)
    assert len(table) == cases
    assert set(table.verdict) == {"accurate"}
    print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def in_new_process(*arguments: str) -> tuple[float, list[float]]:
    """The seconds from start to exit, and the numbers that it printed."""
    started = time.perf_counter()
    printed = subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - started, list(map(float, printed.split()))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small_s, (_, small_mb) = in_new_process(__file__, "2000", f"{folder}/small")
        print(f"2,000 cases:   {small_s:6.2f} s, peak {small_mb:.0f} MB  (target: 20 s)")
        whole_s, (resume_s, _) = in_new_process(__file__, "2000", f"{folder}/small")
        print(f"resuming them: {resume_s:6.2f} s, or {whole_s:.2f} s with Python's start and imports  (target: 1 s)")
        large_s, (_, large_mb) = in_new_process(__file__, "20000", f"{folder}/large")
        files = len(list(Path(folder, "large").iterdir()))
        print(
            f"20,000 cases:  {large_s:6.2f} s, peak {large_mb:.0f} MB, {files} files; "
            f"{large_s / small_s:.1f} times as long  (target: 11 times, flat memory)"
        )
        _, (resume_s, _) = in_new_process(__file__, "20000", f"{folder}/large")
        print(f"resuming them: {resume_s:6.2f} s")
    print(f"import:        {in_new_process('-c', 'import workbench')[0]:6.2f} s with Python's start  (target: 0.5 s)")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sweep_and_print(int(sys.argv[1]), sys.argv[2])
    else:
        main()
