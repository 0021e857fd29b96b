"""What a results table comes to, in words. The report, the explorer and the terminal say it from here."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd

from workbench.core.record import VERDICTS
from workbench.lab.case import BUILT_IN
from workbench.ops.naming import variant_name
from workbench.studies.case_patterns import patterns_across
from workbench.views.calls import reproducing_call
from workbench.views.device_comparison import shared_cases
from workbench.views.tables import HEADINGS, failures, has_result, overflows, rows_of, tidy, varying
from workbench.views.wording import counted, device_label, number, printable, shortened

__all__ = ["reproducing_call", "summarize"]

_KERNEL = ["variant", "stage", "shader", "dtype", "math", "device_name"]
_EXTREME_INPUTS = ("special", "masked")
_SHARED = {
    "variant": "in {}",
    "shader": "from the shader {}",
    "math": "with {} math",
    "input": "on the input {}",
    "device_name": "on {}",
}
_MOST_LINES, _MOST_FAILURES = 16, 3


def verdict_counts(table: pd.DataFrame) -> dict[str, int]:
    return {verdict: int((table["verdict"] == verdict).sum()) for verdict in VERDICTS}


def headline(table: pd.DataFrame, unlisted: int = 0) -> str:
    """`unlisted` counts the cases that were planned and have no row."""
    counts, total = verdict_counts(table), len(table) + unlisted
    counts["error"] += unlisted
    if not total:
        return "There are no results."
    if failing := [verdict for verdict in ("wrong", "error") if counts[verdict]]:
        return f"{_failing(failing, counts, total)}."
    if total in counts.values():
        passing = _all("accurate" if counts["accurate"] else "permitted", total)
    else:
        passing = f"All {total:,} cases pass: {counts['accurate']:,} accurate and {counts['permitted']:,} permitted"
    if overflowing := overflows(table).sum():
        passing += ", but its output overflows F16" if total == 1 else f", but F16 overflows in {overflowing:,} of them"
    return f"{passing}."


def _failing(verdicts: list[str], counts: Mapping[str, int], total: int) -> str:
    first, *others = verdicts
    if counts[first] == total:
        return f"None of the {total:,} cases ran" if first == "error" and total > 1 else _all(first, total)
    further = "".join(f", and {counts[verdict]:,} {_state(verdict, counts[verdict])}" for verdict in others)
    return f"{counts[first]:,} of {total:,} cases {_state(first, counts[first])}{further}"


def _all(verdict: str, total: int) -> str:
    return f"{'The one case' if total == 1 else f'All {total:,} cases'} {_state(verdict, total)}"


def _state(verdict: str, count: int) -> str:
    return "did not run" if verdict == "error" else f"{'is' if count == 1 else 'are'} {verdict}"


def _only_extreme_inputs(failed: pd.DataFrame, tried: pd.DataFrame) -> list[str]:
    """The extreme patterns that fail, if no other input does and each kernel that fails on them had others."""

    def extreme(rows: pd.DataFrame) -> "pd.Series[bool]":
        return rows["input"].isin(_EXTREME_INPUTS) & (rows["input_hash"] == "")

    def kernels(rows: pd.DataFrame) -> set[tuple[str, ...]]:
        return set(rows[_KERNEL].itertuples(index=False, name=None))

    only = extreme(failed).all() and kernels(failed) <= kernels(tried[~extreme(tried)])
    return sorted(failed["input"].unique()) if only else []


def scope(table: pd.DataFrame, unlisted: int = 0) -> list[str]:
    """Sentences on what is missing, what the failures have in common, and how the `careful` kernels did."""
    failed, tried, sentences = failures(table), table[has_result(table)], []
    if missing := len(table) - len(tried):
        sentences.append(f"The run is not complete: there is no result for {counted(missing, 'case')}.")
    if extreme := _only_extreme_inputs(failed, tried):
        sentences.append(f"Only extreme inputs fail ({', '.join(extreme)}), with infinities or the format's limits.")
    shared = [
        phrase.format(failed[name].iloc[0] or "no name")
        for name, phrase in _SHARED.items()
        if failed[name].nunique() == 1 < tried[name].nunique() and not (name == "input" and extreme)
    ]
    if shared and len(failed) > 1:
        sentences.append(f"Every failure is {', '.join(shared)}.")
    if disputed := sum(case.verdicts_differ for case in shared_cases(table)):
        sentences.append(f"The devices differ in their verdict on {counted(disputed, 'case')}.")
    if (overflowing := overflows(table).sum()) and (missing or unlisted or len(failed)):  # or else the headline says it
        sentences.append(f"F16 overflows in {overflowing:,} of the cases that pass.")
    careful = table[table["math"] == "careful"]
    only_others_stray = (careful["verdict"] == "accurate").all() and not (table["verdict"] == "accurate").all()
    if len(careful) > 1 and only_others_stray and not unlisted:
        sentences.append(f"All {len(careful):,} careful cases are accurate.")
    return sentences


def explanations(table: pd.DataFrame) -> list[str]:
    """For the views that have no key to the verdicts."""
    sentences = []
    if (table["verdict"] == "permitted").any():
        sentences.append("A permitted case is less exact than an accurate one, but within what GLSL ES allows.")
    if overflows(table).any():
        sentences.append("A verdict judges the kernel: no kernel can store a result past 65,504 in F16.")
    return sentences


@dataclass(frozen=True)
class Finding:
    """The cases on which one kernel fails, worst first."""

    rows: pd.DataFrame
    cases: pd.DataFrame  # all that this kernel was given

    @property
    def pattern(self) -> str:
        """What its wrong cases share and the others do not, or "" if there is no one such thing."""
        first = self.rows.iloc[0]
        if first["verdict"] != "wrong" or first["node"]:
            return ""
        sentence = "".join(patterns_across(self.cases)).removeprefix(f"{first['op']} by {first['shader']}: ")
        return sentence[:1].upper() + sentence[1:]


def findings(table: pd.DataFrame, most: int) -> list[Finding]:
    """For the `most` worst kernels."""
    kernels, failed = table.groupby(_KERNEL), failures(table).groupby(["verdict", *_KERNEL], sort=False)
    return [Finding(rows, kernels.get_group(key[1:])) for key, rows in islice(failed, most)]


def kernel_name(row: Mapping[str, Any]) -> str:
    shader = "" if row["shader"] == BUILT_IN else row["shader"]
    stage = row["stage"] and f"stage {row['stage']}"
    return ", ".join(filter(None, (variant_name(row["op"], row["params"]), stage, shader, row["dtype"], row["math"])))


def case_name(row: Mapping[str, Any]) -> str:
    seed = f"seed {row['seed']}" if row["seed"] else ""
    return ", ".join(filter(None, (row["node"] or row["input"], row["dims"], seed)))


def devices(table: pd.DataFrame) -> list[str]:
    named = table[(table["device"] != "") | table["software"]]
    return list(dict.fromkeys(map(device_label, named["device"], named["software"])))


def _overview(table: pd.DataFrame) -> list[str]:
    """Aligned lines with the counts of verdicts and the largest error of each kernel."""
    split = varying(table, ("variant", "stage", "dtype", "shader", "math", "device_name"), _MOST_LINES)
    if not split:
        return []
    cells = [[*(HEADINGS.get(name, name) for name in split), *VERDICTS, "max ULP"]]
    for key, rows in table.groupby(split, sort="stage" not in split):
        counts = (f"{count:,}" if count else "." for count in verdict_counts(rows).values())
        cells.append([*(shortened(printable(str(name)), 40) for name in key), *counts, number(rows["max_ulp"].max())])
    columns = [
        [(cell.ljust if position < len(split) else cell.rjust)(max(map(len, column))) for cell in column]
        for position, column in enumerate(zip(*cells, strict=True))
    ]
    return ["", *map("  ".join, zip(*columns, strict=True))]


def summarize(table: Any) -> str:
    """A few lines for a terminal: the conclusion, each kernel's verdicts, and the worst failures."""
    table = tidy(table)
    lines = [printable(" ".join([headline(table), *scope(table)]))]
    if where := devices(table):
        lines.append(printable(f"On {'; '.join(where)}."))
    lines += _overview(table)
    shown = findings(table, _MOST_FAILURES)
    for finding in shown:
        (row,) = rows_of(finding.rows.head(1))
        more = f" (the worst of {len(finding.rows):,})" if len(finding.rows) > 1 else ""
        place = f", on {row['device']}" if len(where) > 1 and row["device"] else ""
        lines += ["", printable(f"{row['verdict']}: {kernel_name(row)} on {case_name(row)}{place}{more}")]
        lines += [f"  {printable(shortened(text, 600))}" for text in (row["reason"], finding.pattern) if text]
        lines.append(f"  {reproducing_call(row, len(where) > 1)}")
    if left := len(failures(table)) - sum(len(finding.rows) for finding in shown):
        lines += ["", f"Not shown: {counted(left, 'more failing case')}."]
    return "\n".join(lines)
