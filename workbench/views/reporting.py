"""The HTML report: one file that works offline."""

import time
from collections.abc import Mapping
from math import inf, isnan
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.core.bounds import CEILING
from workbench.core.record import OK_VERDICTS
from workbench.core.ulp import F16, F32
from workbench.core.version import __version__
from workbench.lab.case import BUILT_IN
from workbench.ops.naming import variant_name
from workbench.studies.comparison import compare
from workbench.views import figures, summary
from workbench.views.calls import reproducing_call
from workbench.views.device_comparison import shared_cases
from workbench.views.export import ReportPath, write_text
from workbench.views.filtering import KEYWORDS
from workbench.views.model_runs import Answer, report_sections
from workbench.views.plot.heatmap import Heatmap
from workbench.views.tables import SEVERITY, as_frame, element_count, failures, has_result, rows_of, tidy, worst_first
from workbench.views.templating import render

Rows = list[dict[str, Any]]

_USUAL = {"stage": [""], "shader": ["", BUILT_IN], "schedule": [""]}  # a column of only these is left out
_MOST_FINDINGS = 10
_MOST_HIGHLIGHTS = 8


def _f16_costs(table: pd.DataFrame) -> Rows:
    """The inputs that F16 harms most, by the references alone. Of each case's rows, an accurate one is preferred."""
    in_f16 = table[(table["dtype"] == "float16") & (table["stage"] == "")]
    accurate = in_f16["verdict"] == "accurate"
    # Stores from before `cost_snr_db` have only what their accurate kernels gave.
    harmed = (in_f16["cost_snr_db"] < inf) | (in_f16["cost_snr_db"].isna() & accurate & (in_f16["error_vs_f32"] > 0))
    ranked = in_f16.assign(inexact=~accurate)[harmed].sort_values(
        ["cost_snr_db", "inexact", "error_vs_f32"], ascending=[True, True, False]
    )
    return rows_of(ranked.drop_duplicates(["variant", "input"]).head(_MOST_HIGHLIGHTS))


def _largest_timed(table: pd.DataFrame) -> Rows:
    timed = table[table["time_us"].notna() & table["verdict"].isin(OK_VERDICTS)]
    largest = timed.sort_values("moved_bytes", ascending=False, kind="stable")
    return rows_of(largest.drop_duplicates(["variant", "dtype", "device_name"]).head(_MOST_HIGHLIGHTS).sort_index())


def _model(table: pd.DataFrame, attributes: Mapping[Any, Any]) -> dict[str, Any] | None:
    layers = table[table["node"] != ""].sort_values("error_vs_f32", ascending=False, kind="stable")
    if layers.empty and "unchecked" not in attributes:
        return None
    in_f16 = layers[layers["dtype"] == "float16"]
    return {
        "count": layers["node"].nunique(),
        "layers": rows_of(layers),
        "has_f16": len(in_f16) > 0,
        "overflowing": in_f16.loc[in_f16["overflowed"] > 0, "node"].unique().tolist(),
        "vanishing": in_f16.loc[in_f16["vanished"] > 0, "node"].unique().tolist(),
        "unchecked": attributes.get("unchecked"),  # None where the table has lost the list
        "picture": figures.layers(layers) if len(layers) else None,
    }


def _changes(baseline: pd.DataFrame, table: pd.DataFrame) -> dict[str, Any]:
    pairs = compare(baseline, table)
    return {
        "rows": rows_of(pairs[pairs["change"] != ""]),
        "regressions": int(pairs["regression"].sum()),
        "new_failures": int(((pairs["verdict_before"] == "") & ~pairs["verdict_after"].isin(OK_VERDICTS)).sum()),
        "unchanged": int((pairs["change"] == "").sum()),
        "devices": summary.devices(baseline),
    }


def _device_totals(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    return {
        str(name): {"counts": summary.verdict_counts(rows), "software": rows["software"].any()}
        for name, rows in table.groupby("device_name", sort=False)
    }


def _setups(table: pd.DataFrame) -> Rows:
    """Each device and driver, and how its cases were measured."""
    setups = []
    for _, rows in table.groupby(["device", "software", "driver", "version"], sort=False):
        dates = sorted({stamp[:10] for stamp in rows["measured_at"].unique() if stamp})
        timers = " and ".join(filter(None, rows["timer"].unique()))
        span = " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))
        setups.append(rows_of(rows.head(1))[0] | {"cases": len(rows), "timers": timers, "dates": span})
    return setups


def report(
    table: Any, path: str | Path = "report.html", *, title: str | None = None, baseline: Any = None, runs: Any = ()
) -> Path:
    """Write `table` as one self-contained HTML file, and return its path, which a notebook shows as a link.

    `table` and `baseline` are results tables, results, or the folders of stores. With a `baseline`, the report
    also shows what changed since then. It leads with `runs`: what `wb.run_model` or `wb.choose_precision` gave, or a
    list of those. One of them may also take the place of `table`.
    """
    table, runs = ([], table) if isinstance(table, Answer) else (table, runs)
    given = as_frame(table)
    table = tidy(given)
    several_devices, tried = table["device_name"].nunique() > 1, table[has_result(table)]
    model = _model(table, given.attrs)
    findings = summary.findings(table, _MOST_FINDINGS)
    page = render(
        "report.html",
        title=title or "GLES workbench report",
        written=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        version=__version__,
        headline=summary.headline(table),
        scope=summary.scope(table),
        counts=summary.verdict_counts(table),
        devices=summary.devices(table),
        software_cases=int(table["software"].sum()),
        findings=findings,
        failures_left=len(failures(table)) - sum(len(finding.rows) for finding in findings),
        changes=None if baseline is None else _changes(tidy(baseline), table),
        model=model,
        whole_runs=report_sections(runs),
        f16_costs=[] if model else _f16_costs(table),
        heatmap=Heatmap.of(table) if len(table) else None,
        error_trends=[] if model else list(figures.error_trends(tried)),
        speed_trends=list(figures.speed_trends(tried)),
        largest_timed=_largest_timed(table),
        rows=rows_of(worst_first(table)),
        extra_columns=[name for name, usual in _USUAL.items() if not table[name].isin(usual).all()]
        + ["device_name"] * several_devices,
        device_totals=_device_totals(table) if several_devices else {},
        shared_cases=shared_cases(table),
        setups=_setups(table),
        limits={"f16": F16.accurate_ulps, "f32": F32.accurate_ulps, "ceiling": CEILING},
        SEVERITY=SEVERITY,
        isnan=isnan,
        rows_of=rows_of,
        kernel_name=summary.kernel_name,
        case_name=summary.case_name,
        variant_name=variant_name,
        element_count=element_count,
        keywords=KEYWORDS,
        show_seeds=table["seed"].any(),
        call_of=lambda row: reproducing_call(row, several_devices),
        several_devices=several_devices,
    )
    return ReportPath(write_text(page, path))
