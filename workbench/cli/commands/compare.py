"""`workbench compare`."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from cyclopts import Parameter

from workbench.ops.naming import variant_name
from workbench.store.reading import DamagedFileWarning
from workbench.studies import comparison
from workbench.studies.loading import load
from workbench.views.export import write_csv
from workbench.views.wording import counted, printable

_MOST_LINES = 20


def _line(row: Any, name_device: bool) -> str:
    op = variant_name(row.op, row.params)
    parts = [getattr(row, "node", ""), op, getattr(row, "stage", ""), row.dims, row.dtype, row.math, row.input]
    parts += [f"seed {row.seed}" * bool(row.seed), row.shader * (row.shader != "built-in"), row.device * name_device]
    return "  " + printable(f"{', '.join(filter(None, parts))}: {row.change}")


def _describe(changes: pd.DataFrame, most: int) -> str:
    regressions, others = changes[changes.regression], changes[~changes.regression & (changes.change != "")]
    lines = [
        f"{counted(len(changes), 'case')}: {counted(len(regressions), 'regression')}, "
        f"{counted(len(others), 'other change')}."
    ]
    name_device = changes.device.nunique() > 1
    for title, rows in (("Regressions", regressions), ("Other changes", others)):
        if len(rows):
            lines += ["", f"{title}:", *(_line(row, name_device) for row in rows[:most].itertuples())]
        if len(rows) > most:
            lines.append(f"  and {len(rows) - most:,} more; --all shows them")
    return "\n".join(lines)


def compare(
    before: Path,
    after: Path,
    /,
    *,
    report: Path | None = None,
    csv: Path | None = None,
    show_all: Annotated[bool, Parameter(name="--all", negative=())] = False,
) -> int:
    """Show what changed between two stored runs.

    Exits with 1 on a regression: a worse verdict, a missing case, or a slowdown beyond noise on the same device.
    Otherwise exits with 2 if a damaged file may hide one, and with 0 if not.

    Parameters
    ----------
    before
        The store of the earlier run.
    after
        The store of the later run.
    report
        Write the HTML report of the later run here, with what changed.
    csv
        Write the comparison of every case here.
    show_all
        List every change, and not only the first twenty.
    """
    with warnings.catch_warnings(record=True, action="always", category=DamagedFileWarning) as caught:
        earlier, later = load(before), load(after)
    damaged = [warning.message for warning in caught or [] if warning.category is DamagedFileWarning]
    for message in damaged:
        print(f"workbench: {message}", file=sys.stderr)
    changes = comparison.compare(earlier, later)
    print(_describe(changes, len(changes) if show_all else _MOST_LINES))
    if csv:
        print(f"Table: {write_csv(changes, csv)}")
    if report:
        from workbench.views import reporting

        print(f"Report: {reporting.report(later, report, baseline=earlier)}")
    return 1 if changes.regression.any() else 2 if damaged else 0
