"""Picks an operator, or a fused chain of them, with its parameters."""

from dataclasses import dataclass
from typing import Any

import ipywidgets as widgets

from workbench.ops.base import Operator
from workbench.ops.catalogue import fuse, unfused
from workbench.ops.elementwise.activation import Activation
from workbench.ops.fused import Fused
from workbench.ops.unfused import Unfused
from workbench.views.explorer.parameters import ParameterEditor
from workbench.views.explorer.parts import Action, Signal, button, captioned, column, offer, row, styled, watched
from workbench.views.explorer.shelf import Shelf


@dataclass(eq=False)
class Stage:
    menu: Any
    editor: ParameterEditor
    remove: Any


class ChainEditor:
    """`switched` is called, muted, when the first operator becomes another one."""

    def __init__(self, shelf: Shelf, signal: Signal, switched: Action) -> None:
        self._shelf, self._signal, self._switched = shelf, signal, switched
        self.stages: list[Stage] = []
        self.append = button("Fuse", signal.to(self._append), "Add an operator to the chain", icon="plus")
        self.unfused = watched(widgets.Checkbox(False, indent=False, tooltip="A kernel for each stage"), signal)
        self._unfused_field = captioned("unfused", self.unfused)
        self.widget = column()

    def load(self, op: Operator) -> None:
        self._shelf.add_operator(op)
        self.stages = [self._stage(stage) for stage in op.chain]
        self.unfused.value = isinstance(op, Unfused)
        self._arrange()

    def operator(self) -> Operator:
        """Raises `ArgumentError` for a bad parameter or a chain that cannot be fused."""
        ops = [stage.editor.operators()[0] for stage in self.stages]
        with self._signal.muted():
            for stage, op in zip(self.stages, ops, strict=True):
                # A parameter can change the label, as log does for softmax.
                if op.label in stage.menu.options:
                    stage.menu.value = op.label
        return unfused(*ops) if self.unfused.value else fuse(*ops)

    def _stage(self, op: Operator) -> Stage:
        def pick() -> None:
            stage.editor = ParameterEditor(self._shelf.operators()[stage.menu.value], self._signal)
            self._arrange()
            if stage is self.stages[0]:
                self._switched()

        def remove() -> None:
            self.stages.remove(stage)
            self._arrange()

        menu = widgets.Dropdown()
        offer(menu, (label for label, each in self._shelf.operators().items() if not isinstance(each, Fused)), op.label)
        stage = Stage(
            styled(watched(menu, self._signal.to(pick)), "operator"),
            ParameterEditor(op, self._signal),
            styled(button("", self._signal.to(remove), "Remove this stage", icon="times"), "icon"),
        )
        return stage

    def _append(self) -> None:
        self.stages.append(self._stage(Activation("relu")))
        self._arrange()

    def _arrange(self) -> None:
        self.widget.children = [
            row(
                captioned("operator" if stage is self.stages[0] else "then", stage.menu),
                *stage.editor.widget.children,
                *([stage.remove] if len(self.stages) > 1 else []),
                *([self.append] if stage is self.stages[-1] else []),
                *([self._unfused_field] if stage is self.stages[-1] and len(self.stages) > 1 else []),
            )
            for stage in self.stages
        ]
