"""Plots of a results table with a point for each case. `scale` lists the tables that share their scales."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.core.record import OK_VERDICTS
from workbench.core.spec import Array
from workbench.core.ulp import FORMATS
from workbench.views.plot.ruler import Ruler, thinned, ulp_ruler
from workbench.views.plot.style import (
    COLOURS,
    INK,
    MARKERS,
    MUTED,
    NO_ROWS,
    VERDICT_MARKERS,
    canvas,
    label_axes,
    legend,
    literal,
    message,
    table_origin,
)
from workbench.views.tables import short_name, tidy, varying
from workbench.views.wording import byte_size

Trend = Callable[[pd.DataFrame, str, str], "pd.Series[float]"]

_BY_ARITHMETIC = ("dtype", "math", "shader", "device_name", "variant")
_BY_KERNEL = ("device_name", "variant", "shader", "dtype", "math")
_MOST_SERIES = 7
_DASHES = ("--", ":", "-.", (0, (6, 2, 1, 2, 1, 2)))
_ULP_LABEL = "largest error (ULP of the dtype)"


def _values(table: pd.DataFrame, column: str) -> Array:
    return table[column].to_numpy(np.float64)


def _worst(rows: pd.DataFrame, x: str, y: str) -> "pd.Series[float]":
    """The worst case in each tenth of a decade of `x`."""
    # An input that comes in one length stays off the line, or its values would pass for an effect of length.
    rows = rows[rows.groupby("input")[x].transform("nunique") > 1]
    return rows.loc[rows.groupby(np.floor(10 * np.log10(_values(rows, x))))[y].idxmax()].set_index(x)[y]


def _medians(rows: pd.DataFrame, x: str, y: str) -> "pd.Series[float]":
    """One point for each half decade of `x`: timings at nearly equal sizes differ mostly by noise."""
    return rows[[x, y]].groupby(np.floor(2 * np.log10(_values(rows, x)))).median().set_index(x)[y]


def _series(table: pd.DataFrame, columns: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows in no more groups than colours can tell apart, each with its label."""
    if not (split := varying(table, columns, _MOST_SERIES)):
        lone = table[columns[1]].nunique() == 1
        yield literal(table[columns[1]].iloc[0]) if lone else "all cases", table
        return
    for key, rows in table.groupby(split, sort=False):
        names = (short_name(name, str(value)) for name, value in zip(split, key, strict=True))
        yield literal(" ".join(filter(None, names)), 48) or f"default {split[0]}", rows


def _draw(
    ax: Axes, table: pd.DataFrame, x: tuple[str, Ruler], y: tuple[str, Ruler], by: Sequence[str], line: Trend | None
) -> None:
    """A point for each case, and a `line` through each series."""
    (x_name, across), (y_name, up) = x, y

    def points(rows: pd.DataFrame) -> tuple[Array, Array]:
        return thinned(across, up, _values(rows, x_name), _values(rows, y_name), np.nan_to_num(_values(rows, y_name)))

    series = list(_series(table, by))
    for position, ((label, rows), colour, marker) in enumerate(zip(series, COLOURS, MARKERS, strict=False)):
        # Hollow markers that shrink, and lines with gaps, let a series show through later ones with the same values.
        size = 4.5 + 4 * (len(series) - 1 - position) / max(len(series) - 1, 2)
        dashes = (0, (1 + 5 / position, 1.5 + position)) if position else "-"
        ax.plot(*points(rows), ls="", marker=marker, ms=size, mfc="none", mew=1, color=colour, label=label)
        if line:
            trend = line(rows[rows[x_name] > 0].dropna(subset=y_name), x_name, y_name)
            placed = across.place(trend.index.to_numpy(float)), up.place(trend.to_numpy(float))
            ax.plot(*placed, color=colour, lw=1.3, ls=dashes)
    for verdict in ("wrong", "error"):
        if len(rows := table[table["verdict"] == verdict]):
            look: dict[str, Any] = {"marker": VERDICT_MARKERS[verdict], "ms": 7.5, "mew": 1.1, "color": INK}
            ax.plot(*points(rows), ls="", label=f"{verdict} ({len(rows):,})", **look)


def _error_axis(ax: Axes, table: pd.DataFrame) -> Ruler:
    limits = {name: storage.accurate_ulps for name, storage in FORMATS.items() if (table["dtype"] == name).any()}
    ruler = ulp_ruler(ax, "y", _values(table, "max_ulp"), *(1.5 * limit for limit in limits.values()))
    for (dtype, limit), dashes in zip(limits.items(), _DASHES, strict=False):
        ax.axhline(limit, color=MUTED, ls=dashes, lw=1, label=f"{short_name('dtype', dtype)} limit, {limit:g} ULP")
    return ruler


def _subject(table: pd.DataFrame, title: str) -> str:
    return f"{title}: {literal(table['op'].iloc[0], 20)}" if table["op"].nunique() == 1 else title


def _start(table: pd.DataFrame, ax: Axes | None, title: str) -> Axes:
    """The titled axes. A note names what every row shares, where the title and the legend would not."""
    shared = {name: str(table[name].iloc[0]) for name in ("variant", "input") if table[name].nunique() == 1}
    variant = shared.get("variant", "") if table["variant"].ne(table["op"]).any() else ""
    note = ", ".join(filter(None, (variant, shared.get("input") and f"input {shared['input']}")))
    return canvas(ax, _subject(table, title), literal(note, 110), table_origin(table))


def _with_scale(table: Any, scale: Sequence[Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows to draw, and all those that the scales must cover."""
    rows = tidy(table)
    return rows, pd.concat(map(tidy, scale), ignore_index=True) if scale else rows


def error_vs_length(table: Any, ax: Axes | None = None, *, scale: Sequence[Any] = ()) -> Axes:
    """Error against row length, with a line through the worst case at each length for each dtype and `math`."""
    table, whole = _with_scale(table, scale)
    ax = _start(table, ax, "Error against row length")
    if table.empty:
        return message(ax, NO_ROWS)
    across = Ruler(ax, "x", _values(whole, "row_length"), linear_to=0)
    _draw(ax, table, ("row_length", across), ("max_ulp", _error_axis(ax, whole)), _BY_ARITHMETIC, _worst)
    label_axes(ax, "row length (elements)", _ULP_LABEL)
    legend(ax)
    return ax


def _against_size(
    tables: tuple[pd.DataFrame, pd.DataFrame],
    ax: Axes | None,
    title: str,
    column: str,
    label: str,
    of_copy: Callable[[Any, Any], Any],
) -> Axes:
    """`of_copy` gives the copy's value from a case's value and its `copy_ratio`."""
    table, whole = tables
    ax = _start(table, ax, title)
    if table[column].isna().all():
        return message(ax, NO_ROWS if table.empty else "None of these cases was timed.")

    def copy_limits(rows: pd.DataFrame) -> "dict[str, pd.Series[float]]":
        copies = rows.assign(copy=of_copy(rows[column], rows["copy_ratio"])).query("0 < copy < inf and moved_bytes > 0")
        return {str(name): _medians(each, "moved_bytes", "copy") for name, each in copies.groupby("device_name")}

    limits = copy_limits(table)
    across = Ruler(ax, "x", _values(whole, "moved_bytes"), linear_to=0, text=byte_size)
    up = Ruler(ax, "y", np.r_[_values(whole, column), *copy_limits(whole).values()], linear_to=0, nan="not timed")
    _draw(ax, table, ("moved_bytes", across), (column, up), _BY_KERNEL, _medians)
    named = 1 < len(limits) <= len(_DASHES)
    for position, (device, limit) in enumerate(limits.items()):
        name = f"copy, {literal(device, 20)}" if named else None if position else "copy limit"
        look: dict[str, Any] = {"ls": _DASHES[position if named else 0], "marker": "_" if len(limit) == 1 else ""}
        ax.plot(limit.index, limit, color=INK, lw=1.3, ms=20, label=name, **look)
    label_axes(ax, "size (bytes read and written)", label)
    legend(ax)
    return ax


def time_vs_size(table: Any, ax: Axes | None = None, *, scale: Sequence[Any] = ()) -> Axes:
    """Time against size, with a line through each series' medians, and the time of a copy of as many bytes."""
    return _against_size(_with_scale(table, scale), ax, "Time against size", "time_us", "time (µs)", np.divide)


def bandwidth_vs_size(table: Any, ax: Axes | None = None, *, scale: Sequence[Any] = ()) -> Axes:
    """Bandwidth against size, with a line through each series' medians, and that of a copy of as many bytes."""
    return _against_size(
        _with_scale(table, scale), ax, "Bandwidth against size", "gb_per_s", "bandwidth (GB/s)", np.multiply
    )


def _main_schedules(table: pd.DataFrame) -> pd.DataFrame:
    """Where the tuner tried more schedules than there are colours, the default and the fastest keep their names."""
    if table["schedule"].nunique() <= _MOST_SERIES:
        return table
    fastest = table[table["verdict"].isin(OK_VERDICTS)].nsmallest(1, "time_us")["schedule"]
    return table.assign(schedule=table["schedule"].where(table["schedule"].isin(["", *fastest]), "other schedules"))


def speed_vs_accuracy(table: Any, ax: Axes | None = None, *, scale: Sequence[Any] = ()) -> Axes:
    """Error against time: lower left is better. Cases of different sizes are compared by their time over a copy's."""
    table, whole = _with_scale(table, scale)
    ax = _start(table, ax, "Speed against accuracy")
    if table.empty:
        return message(ax, NO_ROWS)
    relative = whole["dims"].nunique() > 1 and whole["copy_ratio"].notna().any()
    column, label = ("copy_ratio", "time (multiple of a copy's)") if relative else ("time_us", "time (µs)")
    across = Ruler(ax, "x", _values(whole, column), linear_to=0, nan="not timed")
    up = _error_axis(ax, whole)
    _draw(ax, _main_schedules(table), (column, across), ("max_ulp", up), (*_BY_ARITHMETIC, "schedule"), None)
    label_axes(ax, label, _ULP_LABEL)
    legend(ax)
    return ax
