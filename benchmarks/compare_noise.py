"""How often `wb.compare` blames noise, and how often it sees a slowdown, over real runs of one sweep on this device."""

import itertools
import subprocess
import sys
import tempfile

import pandas as pd

import workbench as wb

RUNS = 8
SWEEP = (
    "sweep --ops softmax gelu l2_normalize --shapes 3x5 8x64 7x127 16x1000 2x50257 64x4100 "
    "--inputs normal wide uniform --math careful highp"
)


def edited(table: pd.DataFrame, factor: float) -> pd.DataFrame:
    """As if the GELU shader had been edited, and took `factor` times as long."""
    gelu = table.op == "gelu"
    return table.assign(
        shader_hash=table.shader_hash.mask(gelu, "edited"), time_us=table.time_us.mask(gelu, table.time_us * factor)
    )


def main() -> None:
    runs = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as store:
            command = [sys.executable, "-m", "workbench", *SWEEP.split(), "--store", store]
            subprocess.run(command, check=True, capture_output=True)
            runs.append(wb.load(store))
    pairs = list(itertools.permutations(runs, 2))
    same = [wb.compare(before, after) for before, after in pairs]
    ratios = pd.concat(same).time_ratio
    print(f"{RUNS} runs of {len(runs[0])} cases on {runs[0].device[0]}")
    print(f"one case between runs: {ratios.quantile(0.99):.1f}× at the 99th percentile, {ratios.max():.1f}× at most")
    alarms = sum(found.regression.any() for found in same)
    print(f"same sweep: a regression in {alarms} of {len(pairs)} pairs  (target: 0)")
    for factor in (1, 1.5, 2, 3):
        caught = sum(wb.compare(before, edited(after, factor)).regression.any() for before, after in pairs)
        print(f"one shader edited, its times scaled by {factor}: in {caught} of {len(pairs)}")


if __name__ == "__main__":
    main()
