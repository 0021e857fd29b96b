"""Times the report of 10,000 rows, and the demo with a cold shader cache."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import workbench as wb

ROWS = 10_000


def large_table() -> pd.DataFrame:
    """Real rows, repeated under other seeds and with their numbers jittered so that they do not compress away."""
    ops = ["softmax", "log_softmax", "gelu", "tanh", "l2_normalize", "dropout"]
    real = wb.sweep(ops, [(3, 5), (8, 64), (7, 127), (16, 1000)], math=["careful", "half"], progress=False)
    random = np.random.default_rng(0)
    table = real.sample(ROWS, replace=True, random_state=0).reset_index(drop=True)
    for column in ("max_ulp", "mean_ulp", "error_vs_f32", "time_us", "gb_per_s", "copy_ratio"):
        table[column] *= random.uniform(0.9, 1, ROWS)
    return table.assign(seed=range(ROWS), case_id=[f"{row:016x}" for row in range(ROWS)])


def timed_command(folder: Path, *arguments: str) -> float:
    started = time.perf_counter()
    cold = os.environ | {"MESA_SHADER_CACHE_DISABLE": "true"}
    subprocess.run(
        [sys.executable, "-m", "workbench", *arguments], cwd=folder, env=cold, check=True, capture_output=True
    )
    return time.perf_counter() - started


def main() -> None:
    print(wb.device())
    table = large_table()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wb.save(table, folder / "swept")
        wb.save(table.assign(verdict="wrong"), folder / "failed")
        for label, arguments in (
            ("as swept", ["swept"]),
            ("all wrong, against a baseline", ["failed", "--baseline", "swept"]),
        ):
            seconds = timed_command(folder, "report", *arguments, "-o", "report.html")
            megabytes = (folder / "report.html").stat().st_size / 1e6
            print(
                f"workbench report, {ROWS:,} rows {label}: {seconds:.1f} s (target 10), {megabytes:.2f} MB (target 5)"
            )
        print(f"workbench demo, cold shader cache: {timed_command(folder, 'demo'):.1f} s (target 30)")


if __name__ == "__main__":
    main()
