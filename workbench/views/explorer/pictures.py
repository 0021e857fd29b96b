"""Shows the plots of `wb.plot` in a widget, with a menu to choose among them."""

import io
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as widgets
from matplotlib.figure import Figure

from workbench.views.explorer.parts import Action, show, styled, watched
from workbench.views.plot.style import Size

_CSS_PIXELS_PER_INCH = 96
_DPI = 144  # sharp on a dense screen too


class Picture:
    def __init__(self, plots: Mapping[str, Callable[..., Any]], first: str, changed: Action) -> None:
        self._plots = plots
        self.menu = watched(widgets.Dropdown(options=list(plots), value=first), changed)
        self.image = widgets.Image(format="png")
        self.widget = styled(widgets.VBox([self.menu, self.image]), "picture")
        self.clear()

    def clear(self) -> None:
        show(self.image, False)

    def draw(self, subject: Any, size: Size, margins: Mapping[str, float] | None = None) -> None:
        """Fixed `margins` spare the layout pass, which costs as much as the drawing, and keep the axes still."""
        # Not through pyplot, which would also show the figure under whichever cell runs next.
        figure = Figure(size, _DPI, layout=None if margins else "constrained")
        self._plots[self.menu.value](subject, ax=figure.subplots(gridspec_kw=dict(margins or {})))
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=_DPI, facecolor="white", pil_kwargs={"compress_level": 1})
        self.image.layout.width = f"{size[0] * _CSS_PIXELS_PER_INCH:.0f}px"
        self.image.value = png.getvalue()
        show(self.image, True)
