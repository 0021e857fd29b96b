"""Runs every case of a grid that its store does not already answer."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from workbench.core.errors import ArgumentError, suggests_keywords
from workbench.core.progress import progress_bar
from workbench.core.record import Record
from workbench.core.spec import Shape, ShapesLike
from workbench.drivers import discovery
from workbench.drivers.device import Device
from workbench.glsl.shader import Shader
from workbench.lab.evaluation import evaluate
from workbench.lab.result import table
from workbench.ops.base import Operator
from workbench.studies.sweeps.grid import Grid
from workbench.studies.sweeps.resuming import Ledger, Setting, batches, setting_of, shader_hasher
from workbench.studies.sweeps.unfinished import keep_interrupted, not_run

if TYPE_CHECKING:
    from distributed import Client

    from workbench.studies.sweeps.cluster import Cluster

TIMEOUT_S = 600.0
_PACKED_ROWS = 1024  # records are packed into columns this many at a time, which take far less memory

Rows = Generator[Record, None, None]


def _records_on(
    device: Device, grid: Grid, ledger: Ledger, answered: set[str], *, isolate: bool, timeout: float
) -> Iterator[Record]:
    setting, isolate = setting_of(device), isolate or device.description.remote
    for cases in batches(grid):
        for case, earlier in zip(cases, ledger.earlier(cases, setting), strict=True):
            if earlier and case.case_id in answered:
                yield earlier
                continue
            suspect = ledger.may_crash(case, earlier)
            ledger.announce(case)
            row = evaluate(case, device.isolated(timeout) if isolate or suspect else device).record
            # A driver that crashes on one case will crash on others.
            isolate |= suspect and row.verdict == "error"
            yield ledger.keep(row, earlier)


def records(
    grid: Grid,
    *,
    store: str | Path | None = None,
    device: discovery.DeviceChoice | Sequence[discovery.DeviceChoice] = None,
    isolate: bool = False,
    timeout: float = TIMEOUT_S,
) -> Rows:
    """Each case's row on each device in turn, from the store or as it finishes. Closing this cancels the rest."""
    devices = discovery.several(device)
    with Ledger(store) as ledger:
        answered = {each: ledger.answered(grid, setting_of(each), shader_hasher(each)) for each in devices}
        for each in devices:
            ledger.plan(grid, setting_of(each), answered[each])
        for each in devices:
            yield from _records_on(each, grid, ledger, answered[each], isolate=isolate, timeout=timeout)


def _cluster_records(grid: Grid, cluster: "Cluster", store: str | Path | None, isolate: bool) -> Rows:
    with Ledger(store) as ledger:
        yield from cluster.records(grid, ledger, isolate)


def _missing(found: pd.DataFrame, grid: Grid, settings: Sequence[Setting]) -> Iterator[Record]:
    for setting in settings:
        here = found[(found.device == setting["device"]) & (found.driver == setting["driver"])] if setting else found
        done = set(here.case_id)
        yield from (not_run(case, setting) for case in grid if case.case_id not in done)


def _collect(rows: Rows, grid: Grid, settings: Sequence[Setting], progress: bool) -> pd.DataFrame:
    """A row for each case in each of `settings`, whether or not `rows` gets that far."""
    packed: list[pd.DataFrame] = []
    loose: list[Record] = []
    total = len(grid) * len(settings)

    def whole_table() -> pd.DataFrame:
        found = pd.concat([*packed, table(loose)], ignore_index=True)
        rest = batches(_missing(found, grid, settings), _PACKED_ROWS) if len(found) < total else ()
        return pd.concat([found, *map(table, rest)], ignore_index=True)

    try:
        with progress_bar(total=total, unit="case", shown=progress) as bar, closing(rows):
            for row in rows:
                loose.append(row)
                bar.update()
                if len(loose) == _PACKED_ROWS:
                    packed, loose = [*packed, table(loose)], []
    except KeyboardInterrupt as interrupt:
        keep_interrupted(interrupt, whole_table())
        raise
    return whole_table()


@suggests_keywords
def sweep(
    ops: Operator | str | Iterable[Operator | str],
    shapes: Shape | str | Iterable[ShapesLike] | None = None,
    dtypes: str | Iterable[str] | None = None,
    inputs: str | Iterable[str] | Mapping[str, np.ndarray | tuple[np.ndarray, ...]] | None = None,
    math: str | Iterable[str] | None = None,
    *,
    shaders: Shader | Iterable[Shader | None] | None = None,
    seed: int | Iterable[int] = 0,
    store: str | Path | None = None,
    device: discovery.DeviceChoice | Sequence[discovery.DeviceChoice] = None,
    executor: "Client | None" = None,
    distribute: Literal["share", "each"] = "share",
    isolate: bool = False,
    timeout: float = TIMEOUT_S,
    progress: bool = True,
) -> pd.DataFrame:
    """Check every combination of operators, shapes, dtypes, inputs and math modes. Returns a row for each case.

        table = wb.sweep(["softmax", "gelu"], shapes=[(8, 1000)], math=["careful", "half"], store="results/first")

    Each argument down to `seed` takes one value or a list.

    ops         Operators such as wb.Softmax(axis=0), or their text. wb.operators() lists them.
    shapes      As in (8, 1000) or "8x1000", and "8x64; 64x16" for two inputs. By default each operator's own set.
    dtypes      "float16" or "float32". By default both.
    inputs      Patterns, by default all: "normal", "uniform", "wide", "tiny", "constant", "masked", "special",
                "offset" and "spike". Or your own arrays by name, as in {"logits": x}.
    math        "careful" (the default), "highp", "mediump", "mixed" or "half". See wb.check.
    shaders     Your own wb.Shader objects, and None for the built-in kernel.
    seed        For the patterns.
    store       A folder that keeps each row as it finishes, so that a repeated sweep runs only what is missing.
    device      A number from wb.devices(), part of a name, "adb" or "ssh://user@board". A list runs every case on each.
    executor    A Dask client. With distribute="each", every kind of device runs every case.
    isolate     Run built-in kernels in a worker process, where a crash or a run over `timeout` seconds is an `error`.

    Ctrl-C, or Stop in a notebook, raises KeyboardInterrupt. wb.interrupted_sweep() then gives the table so far.
    """
    grid = Grid.of(ops, shapes, dtypes, inputs, math, shaders, seed)
    if not (isinstance(timeout, int | float) and 0 < timeout < 1e8):
        raise ArgumentError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    if executor is None:
        if distribute != "share":
            raise ArgumentError(f"distribute={distribute!r} is for a cluster. Give its Dask client as executor=.")
        devices = discovery.several(device)
        rows = records(grid, store=store, device=devices, isolate=bool(isolate), timeout=timeout)
        return _collect(rows, grid, list(map(setting_of, devices)), progress)
    from workbench.studies.sweeps.cluster import Cluster

    cluster = Cluster(executor, distribute, device, timeout)
    found = _collect(_cluster_records(grid, cluster, store, isolate), grid, list(cluster.kinds.values()), progress)
    places = {case.case_id: place for place, case in enumerate(grid)}
    return found.iloc[np.lexsort((found.device, found.case_id.map(places)))].reset_index(drop=True)
