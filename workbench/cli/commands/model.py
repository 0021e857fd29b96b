"""`workbench model`."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from cyclopts import Parameter

from workbench.cli.flags import DeviceFlag, Repeated, Several, Switch, split_commas
from workbench.cli.outcome import exit_code
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array
from workbench.lab.result import table as table_of
from workbench.models.feeds import required_inputs
from workbench.models.graph import Graph
from workbench.models.layer_checks import check_surveyed, parse_precisions
from workbench.models.opening import open_model
from workbench.models.precision import PrecisionChoice, choose_surveyed
from workbench.models.survey import Survey
from workbench.models.whole_runs import ModelRun, RunSettings, run_surveyed
from workbench.store.arrays import load_arrays
from workbench.store.folders import make_store, new_run_folder
from workbench.studies import loading
from workbench.studies.sweeps.unfinished import interrupted_sweep
from workbench.views.export import write_csv
from workbench.views.summary import summarize
from workbench.views.wording import counted, decibels, device_label, number, percent, printable

_MOST_LAYERS = 10


def _feeds(entries: tuple[str, ...], graph: Graph) -> dict[str, Array]:
    required, feeds = required_inputs(graph), dict[str, Array]()
    for entry in entries:
        name, _, path = ("", "", entry) if Path(entry).exists() or "=" not in entry else entry.partition("=")
        arrays = load_arrays(path)
        if not name and len(entries) == len(arrays) == len(required) == 1 and arrays.keys().isdisjoint(graph.inputs):
            name = required[0]
        if name and len(arrays) > 1:
            raise ArgumentError(f"{path} holds {len(arrays)} arrays, and {name}= takes a file with one.")
        for own_name, array in arrays.items():
            if feeds.setdefault(name or own_name, array) is not array:
                raise ArgumentError(f"The feed {name or own_name} is given twice.")
    return feeds


def _samples(entries: tuple[str, ...], graph: Graph) -> dict[str, Array] | list[dict[str, Array]]:
    """Files that each feed the whole model are samples. Otherwise the files together make one."""
    each, required = [_feeds((entry,), graph) for entry in entries], set(required_inputs(graph))
    return each if each and all(feeds.keys() >= required for feeds in each) else _feeds(entries, graph)


def _run_lines(run: ModelRun) -> list[str]:
    lines = [printable(run.headline), *(f"  {printable(finding)}" for finding in run.findings), ""]
    lines.append(f"  {'SNR':>9}  {'cosine':>9}  {'max error':>9}  {'top class':>9}  output")
    row: Any
    for row in run.output_table.itertuples():
        figures = decibels(row.snr_db), number(row.cosine, 7), number(row.max_abs), percent(row.top_agreement)
        lines.append(f"  {'  '.join(f'{figure:>9}' for figure in figures)}  {printable(row.output)}")
    return lines


def _choice_lines(choice: PrecisionChoice) -> list[str]:
    return [printable(choice.reason), *(f"  {printable(f'{name}: {why}')}" for name, why in choice.reasons.items())]


def _ranking(table: pd.DataFrame, kept: list[str]) -> list[str]:
    """A node that is `kept` in F32 ships that way, so F16 costs it nothing."""
    shipped = table[~table["node"].isin(kept) | (table["dtype"] == "float32")]
    ranked = shipped.sort_values("snr_db", kind="stable").drop_duplicates("node")
    lines = [
        f"The worst of {counted(len(ranked), 'layer')}, each by itself:",
        f"{'SNR':>9}  {'error vs F32':>12}  {'overflowed':>10}  {'vanished':>10}  {'dtype':7}  {'math':7}  node",
    ]
    row: Any
    for row in ranked.head(_MOST_LAYERS).itertuples():
        errors = f"{decibels(row.snr_db):>9}  {percent(row.error_vs_f32):>12}"
        counts = f"{row.overflowed:10,}  {row.vanished:10,}"
        lines.append(f"{errors}  {counts}  {row.dtype:7}  {row.math:7}  {printable(row.node)} ({row.op})")
    return lines


def _exit_code(runs: list[ModelRun], table: pd.DataFrame) -> int:
    # A node that stays in F32 ships with careful math, whatever the other modes would make of it.
    counted_rows = table[~table["node"].isin(runs[0].keep) | (table["math"] == "careful")]
    verdicts = [*counted_rows["verdict"], *(run.verdict for run in runs)]
    return exit_code(verdicts)


def _not_checked(unchecked: list[dict[str, str]]) -> str:
    types = Counter(node["op_type"] for node in unchecked)
    listing = ", ".join(f"{count:,} {op_type}" for op_type, count in types.most_common())
    return printable(f"Not checked: {listing}. --report gives the reasons.") if types else "Every node was checked."


def _print_layers(table: pd.DataFrame, kept: list[str], store: Path | None, name: str) -> None:
    if len(table):
        stored = loading.save(table, store or new_run_folder(name))
        print(f"Each layer alone: {summarize(table)}", "", *_ranking(table, kept), "", sep="\n")
        print(_not_checked(table.attrs["unchecked"]), f"Results: {stored}", sep="\n")
    else:
        print(f"workbench: no layer could be checked. {_not_checked(table.attrs['unchecked'])}", file=sys.stderr)


def model(
    file: Path,
    /,
    *feeds: str,
    dtypes: Annotated[Several, Parameter(alias="--dtype")] = None,
    math: Several = None,
    min_snr_db: float = 40,
    keep: Repeated = None,
    choose: Switch = False,
    save: Path | None = None,
    layers: bool = True,
    store: Path | None = None,
    device: DeviceFlag = None,
    report: Path | None = None,
    csv: Path | None = None,
) -> int:
    """Say whether a model can ship in F16, and then check each of its layers in isolation.

    Exits with 0 if the model can ship, and with 1 if an output misses the target or a layer's kernel is wrong.
    It exits with 2 if that is not known, because main layers of the model or some cases did not run.

    Parameters
    ----------
    file
        The .onnx or .tflite file.
    feeds
        A .npz file with an array for each of the model's inputs, or files as in input_ids.npy and input_ids=ids.npy.
        Several files that each feed the whole model are several samples.
    dtypes
        f16, f32 or, by default, both. The whole model runs in F32 only if f16 is left out.
    math
        Any of careful, highp, mediump, mixed and half. By default the whole model runs in F16 with mixed, and each
        layer is checked with careful.
    min_snr_db
        The signal-to-noise ratio that every output must reach.
    keep
        The name of a node to keep in F32. Repeat it for each.
    choose
        Find a small set of nodes to keep in F32. The exit code is then that of the mixed model.
    save
        Choose, and write the mixed ONNX model here.
    layers
        Check each layer in isolation too.
    store
        The folder for the layers' results; by default a new one under results/.
    report
        Write the HTML report here.
    csv
        Write the table of the layers' checks here, or with --no-layers that of the whole run.
    """
    asked = parse_precisions(split_commas(dtypes), split_commas(math))
    whole_dtype = min(dtype for dtype, _ in asked)  # F16 if it is among them
    modes = [mode for dtype, mode in asked if dtype == whole_dtype] if math else [None]
    settings = [RunSettings.parse(whole_dtype, mode, min_snr_db, device) for mode in modes]
    if (choose or save) and (whole_dtype != "float16" or len(modes) > 1):
        raise ArgumentError("--choose and --save need f16 among the dtypes, and at most one math mode.")
    graph = open_model(file)
    if save:
        graph.require_savable(save.expanduser())
    survey = Survey(graph, _samples(feeds, graph))
    kept = survey.parse_keep(keep)
    if store:
        make_store(store)  # a bad folder should not cost a whole run

    choice = choose_surveyed(survey, settings[0], kept, progress=True) if choose or save else None
    runs = [choice.before] if choice is not None else [run_surveyed(survey, s, kept, progress=True) for s in settings]
    for run in runs:
        print(*_run_lines(run), "", sep="\n")
    if choice is not None:
        print(*_choice_lines(choice), "", sep="\n")
        if save and choice.ok:
            print(f"Mixed model: {choice.save(save)}", end="\n\n")
    elif whole_dtype == "float16" and any(run.verdict == "wrong" for run in runs):
        print("--choose finds the nodes to keep in F32.", end="\n\n")
    sys.stdout.flush()  # the answer should not wait for the checks

    table = table_of([]).assign(node="")
    if layers:
        try:
            table = check_surveyed(survey, asked, settings[0].device, progress=True)
        except KeyboardInterrupt:
            table = interrupted_sweep()
        _print_layers(table, runs[0].keep, store, file.stem)
    else:
        print(printable(f"On {device_label(runs[0].device, runs[0].software)}."))
    if csv:
        print(f"Table: {write_csv(table if layers else runs[0].table, csv)}")
    if report:
        from workbench.views import reporting

        print(f"Report: {reporting.report(table, report, title=file.name, runs=runs if choice is None else choice)}")
    return _exit_code(runs if choice is None else [choice.run], table)
