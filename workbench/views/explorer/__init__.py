"""`wb.explore()`: one case live, and a parameter sweep."""

from workbench.views.explorer.explorer import Explorer, explore

__all__ = ["Explorer", "explore"]
