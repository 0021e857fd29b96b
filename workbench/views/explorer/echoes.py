"""Dims the result as soon as a control changes, even while the kernel is busy with a cell and cannot hear of it.

The browser itself copies each control's state into the title of a hidden echo. The echo holds a style rule, written
by the kernel, that dims the result unless that title is the state which the kernel has seen.
"""

from collections.abc import Iterator
from typing import Any

import ipywidgets as widgets
import numpy as np
import traitlets

from workbench.views.explorer.parts import styled


def _selector_unless(state: Any) -> str:
    """Matches an element whose title is not `state`, as JavaScript writes it. 0, false and "" leave no title."""
    if not state:
        return "[title]"
    text = np.format_float_positional(state, trim="-") if isinstance(state, float) else str(state)
    escaped = "".join(f"\\{ord(letter):x} " for letter in ("true" if state is True else text))
    return f':not([title="{escaped}"])'


class _Echo(widgets.Box):  # type: ignore[misc]
    # The browser makes the tooltip a title only where the description is there and empty.
    tooltip = traitlets.Any(None).tag(sync=True)
    description = traitlets.Unicode("").tag(sync=True)

    def __init__(self, control: Any) -> None:
        self._rule = widgets.HTML()
        super().__init__([self._rule])
        styled(self, "echo", self.model_id)
        state = "index" if control.has_trait("index") else "value"
        self._seen(getattr(control, state))
        # Not the change's own value: an earlier observer may have set another, as the array loader empties its box.
        control.observe(lambda _: self._seen(getattr(control, state)), state)
        widgets.jsdlink((control, state), (self, "tooltip"))

    def _seen(self, state: Any) -> None:
        self.tooltip = state
        changed = f".wbx-{self.model_id}{_selector_unless(state)}"
        self._rule.value = f"<style>.wbx-case:has({changed}) > .wbx-outcome {{ filter: var(--wbx-dimmed) }}</style>"


def _controls(widget: Any) -> Iterator[Any]:
    if widget.has_trait("disabled") and widget.has_trait("value"):
        yield widget
    for child in getattr(widget, "children", ()):
        yield from _controls(child)


class Echoes:
    def __init__(self) -> None:
        self._echoes: dict[Any, _Echo] = {}
        self.widget = styled(widgets.Box(), "echo")

    def follow(self, form: Any) -> None:
        """Call this after each change, since an operator brings its own controls."""
        self._echoes = {control: self._echoes.get(control) or _Echo(control) for control in _controls(form)}
        self.widget.children = tuple(self._echoes.values())
