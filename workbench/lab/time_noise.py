"""Tells a change in a kernel's time from noise. docs/results.md has the measurements behind the margins."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Noise(NamedTuple):
    """How far two runs of one sweep can differ, beyond what each measurement's own spread shows."""

    fixed_us: float  # the cost of a dispatch moves by this much, whatever its size
    alone: float  # the share by which one case can be slower
    together: float  # the share by which most cases of a kernel can be


WALL_CLOCK = Noise(fixed_us=60.0, alone=1.5, together=0.5)
GPU_TIMER = Noise(fixed_us=5.0, alone=0.25, together=0.1)
_FEWEST_TOGETHER = 4


def slower(pairs: pd.DataFrame, side: str, other: str, kernels: pd.Series) -> pd.Series:
    """Whether each pair's time on `side` exceeds that on `other` beyond noise. `kernels` numbers their kernels."""
    on_gpu = (pairs[[f"timer_{side}", f"timer_{other}"]] == "GPU timer").all(axis=1).to_numpy()
    fixed_us, alone, together = np.where(on_gpu[:, None], GPU_TIMER, WALL_CLOCK).T
    time_us, spread = pairs[f"time_us_{side}"], pairs[f"time_spread_{side}"].fillna(0)
    # The same shader on the same driver is most likely slowed by the machine, so it takes twice the evidence.
    unchanged = (pairs.shader_hash_before == pairs.shader_hash_after) & (pairs.driver_before == pairs.driver_after)
    # A software renderer that was kept waiting for the processor shows it by how few cores it kept busy.
    deserved = pairs[f"busy_cores_{other}"].clip(lower=1).where(unchanged).fillna(1)
    time_us = time_us * (pairs[f"busy_cores_{side}"] / deserved).clip(upper=1).fillna(1)

    def excess(doubt: float) -> pd.Series:
        """Other work on the machine widens the spread and raises the time, so each spread takes some time off."""
        least_us = time_us * np.exp(-doubt * spread) - fixed_us
        share: pd.Series = (least_us / pairs[f"time_us_{other}"] - 1) / (1 + unchanged)
        return share

    above = excess(doubt=1.5) > together
    # Cases that take little more than the dispatch itself cannot show a change, so they have no vote.
    votes = above.astype(float).where(time_us > 3 * fixed_us).groupby(kernels)
    most = (votes.transform("count") >= _FEWEST_TOGETHER) & (votes.transform("mean") > 2 / 3)
    found: pd.Series = (most & above) | (excess(doubt=4) > alone)
    return found
