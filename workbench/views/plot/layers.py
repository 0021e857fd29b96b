"""A model's layers, ranked by what the dtype costs them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.core.errors import ArgumentError
from workbench.views.plot.ruler import Ruler
from workbench.views.plot.style import (
    COLOURS,
    INK,
    MARKERS,
    NO_ROWS,
    VERDICT_MARKERS,
    Size,
    canvas,
    label_axes,
    legend,
    literal,
    message,
    table_origin,
)
from workbench.views.tables import short_name, tidy
from workbench.views.wording import percent

_MOST_LAYERS = 20


def _worst_layers(table: pd.DataFrame) -> list[str]:
    worst = table.groupby("node")["error_vs_f32"].max().sort_values(ascending=False, na_position="first")
    return list(worst.index[:_MOST_LAYERS])


def figure_size(table: pd.DataFrame) -> Size:
    return 8.0, 1.9 + 0.22 * max(3, len(_worst_layers(table)))


def layer_errors(table: Any, ax: Axes | None = None) -> Axes:
    """The layers of a `wb.check_model` table with the largest `error_vs_f32`, for each dtype and `math`."""
    table = tidy(table)
    if len(table) and not table["node"].any():
        raise ArgumentError("layer_errors takes a table with a node column, as from wb.check_model.")
    nodes, total = _worst_layers(table), table["node"].nunique()
    title = "Error of each layer" if len(nodes) == total else f"The worst {len(nodes)} of {total:,} layers"
    ax = canvas(ax, title, table_origin(table), size=figure_size(table))
    if table.empty:
        return message(ax, NO_ROWS)
    shown = table[table["node"].isin(nodes)]
    shown = shown.assign(y=shown["node"].map(nodes.index))
    across = Ruler(ax, "x", shown["error_vs_f32"].to_numpy(), linear_to=0, nan="not run", text=percent)
    shown = shown.assign(x=across.place(shown["error_vs_f32"].to_numpy()))
    for position, ((dtype, math), rows) in enumerate(shown.groupby(["dtype", "math"])):
        look: dict[str, Any] = {"marker": MARKERS[position % len(MARKERS)], "color": COLOURS[position % len(COLOURS)]}
        label = literal(f"{short_name('dtype', str(dtype))} {math}", 20)
        ax.plot(rows["x"], rows["y"], ls="", ms=6.5, mew=1.3, mfc="none", label=label, **look)
    for verdict in ("wrong", "error"):
        if len(rows := shown[shown["verdict"] == verdict]):
            ax.plot(rows["x"], rows["y"], VERDICT_MARKERS[verdict], ms=9, color=INK, label=verdict)
    ax.set_yticks(np.arange(len(nodes)), [literal(node, 40) for node in nodes])
    ax.set_ylim(len(nodes) - 0.4, -0.6)
    ax.yaxis.grid(True, color="#f1f2f4")
    label_axes(ax, "largest difference from F32 (% of the output's RMS)", "")
    legend(ax)
    return ax
