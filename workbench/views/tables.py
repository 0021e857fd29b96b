"""Brings whatever a user calls a results table into the one form that plots and reports read."""

import math
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from workbench.core.errors import ArgumentError
from workbench.core.record import COLUMNS, OK_VERDICTS, PART_COLUMNS, VERDICTS
from workbench.ops.naming import variant_name
from workbench.studies.loading import as_table
from workbench.views.wording import SHORT_DTYPES

_REQUIRED = ("op", "dtype", "dims", "verdict", "max_ulp")
HEADINGS = {"variant": "op", "dims": "shape", "device_name": "device"}
# A wrong answer is the finding that a reader wants first, ahead of a case that never ran.
SEVERITY = {"accurate": 0, "permitted": 1, "error": 2, "wrong": 3}


def _text(column: "pd.Series[Any]") -> "pd.Series[str]":
    if not isinstance(column.dtype, pd.StringDtype):
        # Lone surrogates, as in undecodable file names, cannot be stored or written.
        column = column.astype(object).map(lambda cell: str(cell).encode(errors="replace").decode(), "ignore")
    return column.astype(object).fillna("").astype(str)


def _typed(column: "pd.Series[Any]", kind: type) -> "pd.Series[Any]":
    if kind is str:
        return _text(column)
    if kind is bool:
        return column.astype(object).isin([True, "True", "TRUE"])
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers.astype(float) if kind is float else numbers.where(numbers.abs() < 2**64).fillna(0).map(int)


def _device_names(table: pd.DataFrame) -> "pd.Series[str]":
    full = table["device"] + ", " + table["driver"]
    short = table["device"].map({name: short_name("device", name) for name in table["device"].unique()}).astype(str)
    return next(names for names in (short, table["device"], full) if names.nunique() == full.nunique())


def as_frame(table: Any) -> pd.DataFrame:
    """A table as it is, with any columns of the user's own; results or the folder of a store as a table."""
    return table if isinstance(table, pd.DataFrame) else as_table(table)


def tidy(table: Any) -> pd.DataFrame:
    """A copy with a fresh index, and with every column of a record present and of its own type.

    Two further columns are for labels: `variant` names the operator with its parameters, and `device_name` is the
    shortest name that tells the device and its driver from the table's others.
    """
    given = as_frame(table)
    if len(given) and (missing := [name for name in _REQUIRED if name not in given]):
        raise ArgumentError(f"This is not a results table: it has no column {', '.join(missing)}.")
    kinds = COLUMNS | dict.fromkeys(PART_COLUMNS, str)
    rows = pd.DataFrame(given).reset_index(drop=True).reindex(columns=list(kinds))
    typed = pd.DataFrame({name: _typed(rows[name], kind) for name, kind in kinds.items()})
    typed["variant"] = pd.Series(map(variant_name, typed["op"], typed["params"]), dtype=typed["op"].dtype)
    if (strange := ~typed["verdict"].isin(VERDICTS)).any():
        typed.loc[strange, "reason"] = "Unknown verdict '" + typed["verdict"] + "'. " + typed["reason"]
        typed.loc[strange, "verdict"] = "error"
    typed["device_name"] = _device_names(typed)
    typed.attrs = {}  # which pandas would copy at each step
    return typed


def worst_first(table: pd.DataFrame) -> pd.DataFrame:
    """By verdict, then those that pass though F16 overflows, then by error. The cases with no result come last."""
    severity = table["verdict"].map(SEVERITY).where(has_result(table))
    keys = pd.DataFrame({"severity": severity, "overflow": overflows(table), "error": table["max_ulp"]})
    return table.loc[keys.sort_values(list(keys.columns), ascending=False, kind="stable").index]


def overflows(table: pd.DataFrame) -> "pd.Series[bool]":
    """The cases that pass, though values that fit F32 came out infinite."""
    return (table["dtype"] == "float16") & (table["overflowed"] > 0) & table["verdict"].isin(OK_VERDICTS)


def has_result(table: pd.DataFrame) -> "pd.Series[bool]":
    """False for the rows that stand in for cases which a sweep did not reach, or whose file is damaged."""
    return (table["verdict"] != "error") | (table["measured_at"] != "")


def failures(table: pd.DataFrame) -> pd.DataFrame:
    """The cases that were tried and are not ok, worst first."""
    return worst_first(table[~table["verdict"].isin(OK_VERDICTS) & has_result(table)])


def rows_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    names = list(table.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*(table[name].tolist() for name in names), strict=True)]


def varying(table: pd.DataFrame, columns: Sequence[str], most_groups: int | None = None) -> list[str]:
    """Those of `columns`, in order, that split the rows further without making more than `most_groups` groups."""
    chosen: list[str] = []
    groups = 1
    for name in columns:
        count = table.groupby([*chosen, name]).ngroups
        if groups < count <= (most_groups or count):
            chosen, groups = [*chosen, name], count
    return chosen


def element_count(dims: str) -> int:
    """Of the first shape in a `dims` cell."""
    return math.prod(map(int, re.findall(r"[0-9]{1,12}", dims.partition(";")[0])[:32]))


def short_name(column: str, value: str) -> str:
    """A cell as it appears in a label."""
    if column == "dtype":
        return SHORT_DTYPES.get(value, value)
    return re.sub(r" \(.*\)", "", value) if column == "device" else value
