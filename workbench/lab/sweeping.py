"""Runs every case of a grid."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from workbench.core.record import Record
from workbench.gl import discovery
from workbench.lab.evaluation import evaluate
from workbench.lab.grid import Grid
from workbench.lab.result import table

if TYPE_CHECKING:
    import pandas as pd


def records(grid: Grid, *, store: Any = None, device: discovery.DeviceChoice = None) -> Iterator[Record]:
    """Each case's row as it finishes. Closing the iterator cancels the rest."""
    opened = discovery.device(device)
    for case in grid:
        yield evaluate(case, opened).record


def sweep(
    ops: Any,
    shapes: Any = None,
    dtypes: Any = None,
    inputs: Any = None,
    math: Any = None,
    *,
    shaders: Any = None,
    seed: Any = 0,
    store: Any = None,
    device: discovery.DeviceChoice = None,
    progress: bool = True,
) -> "pd.DataFrame":
    """Check every combination, and return a table with a row for each."""
    from tqdm.auto import tqdm

    grid = Grid.of(ops, shapes, dtypes, inputs, math, shaders, seed)
    rows = records(grid, store=store, device=device)
    return table(tqdm(rows, total=len(grid), unit="case", disable=None if progress else True))
