"""`workbench sweep`."""

import re
import shlex
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from workbench.cli.flags import Several, split_commas
from workbench.cli.outcome import exit_code
from workbench.cli.shader_flags import ShaderFlags
from workbench.cli.sweep_file import AXES, read_sweep_file, resolve_inputs
from workbench.core.errors import ArgumentError
from workbench.drivers import discovery
from workbench.store.folders import new_run_folder
from workbench.studies.sweeps import sweeping
from workbench.studies.sweeps.grid import Grid
from workbench.studies.sweeps.unfinished import interrupted_sweep
from workbench.views.export import write_csv
from workbench.views.summary import summarize


def _seeds(words: list[str] | None) -> list[int | str] | None:
    """What is not a number stays text, for the grid to refuse."""
    parts = split_commas(words)
    number = re.compile(r"\s*(0|[1-9]\d{0,19})\s*")  # not the 000 of 1,000
    return None if parts is None else [int(part) if number.fullmatch(part) else part for part in parts]


def _inputs(words: list[str] | None) -> Any:
    entries = [entry for word in words or [] for entry in ([word] if "." in word else split_commas([word]) or [])]
    return resolve_inputs(entries, Path()) if entries else words


def _client(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    from workbench.studies.sweeps.cluster import connect

    return connect(scheduler)


def sweep(
    file: Path | None = None,
    /,
    *,
    ops: Annotated[Several, Parameter(alias="--op")] = None,
    shapes: Annotated[Several, Parameter(alias="--shape")] = None,
    dtypes: Annotated[Several, Parameter(alias="--dtype")] = None,
    inputs: Annotated[Several, Parameter(alias="--input")] = None,
    math: Several = None,
    seed: Several = None,
    own: ShaderFlags | None = None,
    store: Path | None = None,
    device: Annotated[Several, Parameter(alias="--devices")] = None,
    report: Path | None = None,
    csv: Path | None = None,
    isolate: Annotated[bool, Parameter(negative=())] = False,
    timeout: float | None = None,
    scheduler: str | None = None,
    distribute: Literal["share", "each"] = "share",
) -> int:
    """Check every combination of operators, shapes, dtypes, inputs and math modes.

    Exits with 0 if every case is ok, 1 if any is wrong, and 2 if any did not run.

    Parameters
    ----------
    file
        A TOML file with any of ops, shapes, dtypes, inputs, math, shaders, seed, store and device. Flags override it.
        Describe shaders there to sweep several.
    ops
        As in: softmax 'softmax(axis=0)' gelu+softmax.
    shapes
        As in: 8x1000 4x6x129. By default a set that brings out faults.
    dtypes
        f16, f32 or, by default, both.
    inputs
        Patterns such as normal and wide (by default all), or your own .npy and .npz files.
    math
        Any of careful (the default), highp, mediump, mixed and half.
    seed
        One or more seeds for the patterns.
    store
        The folder for the results; by default a new one under results/. Cases that it holds do not run again.
    device
        One or more of: a number from `workbench devices`, part of a name, adb, adb:SERIAL and ssh://user@board.
    report
        Write the HTML report here.
    csv
        Write the table here.
    isolate
        Run the built-in kernels in a worker process, so that the sweep outlives a crash of the driver.
    timeout
        The seconds that one run may take, of the shader in --shader, or where it is isolated or remote (600).
    scheduler
        The address of a Dask scheduler whose workers run the cases.
    distribute
        On a cluster: share the cases out, or run each on every kind of device.
    """
    settings = read_sweep_file(file) if file else {}
    flags: dict[str, Any] = {"ops": ops, "shapes": shapes, "inputs": _inputs(inputs)}
    flags |= {"dtypes": split_commas(dtypes), "math": split_commas(math), "shaders": own and own.described(timeout)}
    flags |= {"seed": _seeds(seed), "store": store, "device": device[0] if device and len(device) == 1 else device}
    settings |= {key: value for key, value in flags.items() if value is not None}
    if "ops" not in settings:
        raise ArgumentError("Name the operators: --ops softmax gelu, or ops = [...] in a sweep file.")
    axes = {key: settings[key] for key in AXES if key in settings}
    try:
        cases = len(Grid.of(**axes))  # a mistake then leaves no empty folder
    except ArgumentError as error:
        raise ArgumentError(f"{file}: {error}" if file else str(error)) from None
    with _client(scheduler) as client:
        choice = settings.get("device") if client else discovery.several(settings.get("device"))
        folder = settings.get("store") or new_run_folder(file.stem if file else "sweep")
        cases *= len(choice) if isinstance(choice, list) else 1
        # Said first, so that it is on the screen after a crash.
        print(f"{cases:,} cases. To resume, repeat with --store {shlex.quote(str(folder))}", file=sys.stderr)
        options: dict[str, Any] = {"executor": client, "distribute": distribute, "isolate": isolate}
        options |= {} if timeout is None else {"timeout": timeout}
        try:
            table = sweeping.sweep(**axes, **options, store=folder, device=choice)
        except KeyboardInterrupt:
            table = interrupted_sweep()
    print(summarize(table), f"\nResults: {folder}", sep="\n")
    if csv:
        print(f"Table: {write_csv(table, csv)}")
    if report:
        from workbench.views import reporting

        print(f"Report: {reporting.report(table, report)}")
    return exit_code(table.verdict)
