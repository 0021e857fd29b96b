"""Runs every case of a grid that its store does not already answer."""

import sys
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from workbench.core.record import Record
from workbench.gl import discovery
from workbench.gl.context import Device
from workbench.lab.evaluation import evaluate
from workbench.lab.grid import Grid
from workbench.lab.result import table
from workbench.lab.resuming import Ledger, answers, batches, current_shader_hash, setting_of

_PACKED_ROWS = 1024  # records are packed into columns this many at a time, which takes a fifth of the memory


def _run_here(grid: Grid, ledger: Ledger, device: Device, isolate: bool) -> Iterator[Record]:
    setting = setting_of(device)
    for cases in batches(grid):
        for case, earlier in zip(cases, ledger.earlier(cases, setting), strict=True):
            if earlier and answers(earlier, current_shader_hash(case, device)):
                yield earlier
                continue
            suspect = ledger.may_crash(case, earlier)
            ledger.announce(case)
            row = evaluate(case, device).record
            # A driver that crashes on one case will crash on others.
            isolate |= suspect and row.verdict == "error"
            yield ledger.keep(row, earlier)


def records(
    grid: Grid, *, store: str | Path | None = None, device: discovery.DeviceChoice = None, isolate: bool = False
) -> Generator[Record, None, None]:
    """Each case's row in the grid's order, from the store or as it finishes. Closing the iterator cancels the rest."""
    opened = discovery.device(device)
    with Ledger(store) as ledger:
        yield from _run_here(grid, ledger, opened, isolate)


def _collect(rows: Generator[Record, None, None], total: int, progress: bool) -> pd.DataFrame:
    packed: list[pd.DataFrame] = []
    loose: list[Record] = []
    # Off a terminal or a notebook, as in a CI log, the bar stays away.
    with tqdm(total=total, unit="case", disable=None if progress else True) as bar:
        try:
            with closing(rows):
                for row in rows:
                    loose.append(row)
                    bar.update()
                    if len(loose) == _PACKED_ROWS:
                        packed, loose = [*packed, table(loose)], []
        except KeyboardInterrupt:
            pass
    result = pd.concat([*packed, table(loose)], ignore_index=True)
    if len(result) < total:
        result.attrs["unfinished"] = total - len(result)
        print(f"The sweep stopped after {len(result):,} of {total:,} cases.", file=sys.stderr)
    return result


def sweep(
    ops: Any,
    shapes: Any = None,
    dtypes: Any = None,
    inputs: Any = None,
    math: Any = None,
    *,
    shaders: Any = None,
    seed: Any = 0,
    store: str | Path | None = None,
    device: discovery.DeviceChoice = None,
    isolate: bool = False,
    progress: bool = True,
) -> pd.DataFrame:
    """Check every combination, and return a table with a row for each."""
    grid = Grid.of(ops, shapes, dtypes, inputs, math, shaders, seed)
    return _collect(records(grid, store=store, device=device, isolate=isolate), len(grid), progress)
