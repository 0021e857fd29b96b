"""The controls that describe a sweep."""

import re
from collections.abc import Iterable
from typing import Any

import ipywidgets as widgets

from workbench.core.errors import ArgumentError
from workbench.core.limits import MAX_CASES
from workbench.core.patterns import PATTERNS
from workbench.core.spec import DTYPES, MATH_MODES, format_shapes, parse_shapes
from workbench.ops.base import Operator
from workbench.ops.catalogue import fuse, unfused
from workbench.ops.unfused import Unfused
from workbench.views.explorer.axes import Axes
from workbench.views.explorer.loaders import ArrayLoader
from workbench.views.explorer.parameters import ParameterEditor, combinations, require_ungrouped_digits
from workbench.views.explorer.parts import (
    Action,
    Chips,
    Message,
    Signal,
    captioned,
    column,
    offer,
    row,
    show,
    styled,
    text_box,
    watched,
)
from workbench.views.explorer.shelf import MATH_HINTS, Shelf


def _parse_seeds(text: str) -> list[int]:
    require_ungrouped_digits("seeds", text)
    seeds: list[int] = []
    for part in re.sub(r"\s*[-\u2013]\s*", "-", text).replace(",", " ").replace(";", " ").split():
        if not (match := re.fullmatch(r"(\d{1,19})(?:-(\d{1,19}))?", part)):
            raise ArgumentError(f"{text!r} is not a list of seeds. Write whole numbers or ranges, as in 0, 7 or 0-9.")
        first, last = sorted((int(match[1]), int(match[2] or match[1])))
        if len(seeds) + last - first >= MAX_CASES:
            raise ArgumentError(f"These seeds alone are past the limit of {MAX_CASES:,} cases.")
        seeds += range(first, last + 1)
    return seeds or [0]


class Variants:
    """An operator or a chain, with several values for each parameter."""

    def __init__(self, op: Operator, changed: Action) -> None:
        self.op = op
        self.editors = [ParameterEditor(stage, changed, several=True) for stage in op.chain]
        first, *later = (stage.label for stage in op.chain)
        names = [f"unfused {first}" if isinstance(op, Unfused) else first, *(f"+ {label}" for label in later)]
        lines = [
            widgets.HBox([styled(widgets.Label(name), "stage"), editor.widget])
            for name, editor in zip(names, self.editors, strict=True)
        ]
        self.widget = styled(column(*lines), "variants")

    def operators(self) -> list[Operator]:
        join = unfused if isinstance(self.op, Unfused) else fuse
        return [join(*ops) for ops in combinations([editor.operators() for editor in self.editors], self.op.label)]


class SweepForm:
    def __init__(self, shelf: Shelf, changed: Action) -> None:
        self._shelf = shelf
        self._signal = signal = Signal(changed)
        self.variants: dict[str, list[Variants]] = {}  # by label; kept, with their edits, while deselected
        self.ops = styled(watched(widgets.SelectMultiple(rows=9), signal.to(self._follow_ops)), "operators")
        self._chosen = styled(widgets.VBox(), "chosen")
        self.dtypes = Chips(DTYPES, signal)
        self.math = Chips(MATH_MODES, signal, MATH_HINTS)
        self.shaders = Chips([], signal)
        hints = {name: pattern.__doc__ or name for name, pattern in PATTERNS.items()}
        self.patterns = Chips(PATTERNS, signal.to(lambda: self._prefer(self.patterns)), hints)
        self.arrays = Chips([], signal.to(lambda: self._prefer(self.arrays)))
        self.devices = Chips([], signal)
        self.loader = ArrayLoader(shelf, self._loaded)
        placeholder = "Such as 8x1000. Leave it empty for each operator's own shapes."
        shapes = widgets.Textarea(placeholder=placeholder, rows=4, continuous_update=False)
        self.shapes = styled(watched(shapes, signal), "shapes")
        self.seeds = text_box("0", "8em", signal, "0, 7 or 0-9")
        self.message = Message()  # the view places it, below its buttons
        self._shader_field = captioned("shaders", self.shaders.widget)
        kernels = [captioned("dtypes", self.dtypes.widget), captioned("math", self.math.widget)]
        others = column(
            row(*kernels, captioned("seeds", self.seeds), self._shader_field),
            captioned("devices", self.devices.widget),
            captioned("input patterns", self.patterns.widget),
            row(captioned("or arrays", self.arrays.widget), self.loader.widget),
            self.loader.message.widget,
        )
        parameters = captioned("parameters (separate values with ;)", self._chosen)
        pairs = [
            [captioned("operators (Ctrl or Shift for more)", self.ops), parameters],
            [captioned("shapes, one a line", self.shapes), others],
        ]
        self.widget = column(*(styled(widgets.HBox(pair), "pair") for pair in pairs))

    def load(self, axes: Axes) -> None:
        """Set every control to `axes`, as one change."""
        with self._signal.muted():
            self.variants = {}
            for op in axes.ops:
                self._shelf.add_operator(op)
                self.variants.setdefault(op.label, []).append(Variants(op, self._signal))
            offer(self.ops, self._shelf.operators(), tuple(self.variants))
            self._follow_ops()
            self.shaders.extend([*self._shelf.shaders, *axes.shaders])
            self.offer_shelf()
            self.dtypes.value, self.math.value, self.shaders.value = axes.dtypes, axes.math, axes.shaders
            self.devices.value = axes.devices
            self.patterns.value = [name for name in axes.inputs if name in PATTERNS]
            self.arrays.value = [name for name in axes.inputs if name not in PATTERNS]
            self.shapes.value, self.shapes.disabled = "\n".join(axes.shapes), bool(self.arrays.value)
            self.seeds.value = ", ".join(map(str, axes.seeds))
        self._signal()

    def offer_shelf(self) -> None:
        self.arrays.extend(self._shelf.arrays)
        self.shaders.extend(self._shelf.shaders)
        self.devices.extend(self._shelf.devices)
        show(self._shader_field, len(self.shaders.buttons) > 1)

    def axes(self) -> Axes:
        """Raises `ArgumentError` for a bad entry."""
        ops = [op for label in self.ops.value for each in self.variants[label] for op in each.operators()]
        lines = [] if self.arrays.value else filter(str.strip, self.shapes.value.splitlines())
        return Axes(
            ops=_at_least_one("operator", dict.fromkeys(ops)),
            shapes=[format_shapes(*parse_shapes(line)) for line in lines],
            dtypes=_at_least_one("dtype", self.dtypes.value),
            inputs=_at_least_one("input pattern or array", self.arrays.value or self.patterns.value),
            math=_at_least_one("math mode", self.math.value),
            shaders=_at_least_one("shader", self.shaders.value),
            seeds=_parse_seeds(self.seeds.value),
            devices=_at_least_one("device", self.devices.value),
        )

    def _follow_ops(self) -> None:
        known = self._shelf.operators()
        for label in set(self.ops.value) - set(self.variants):
            self.variants[label] = [Variants(known[label], self._signal)]
        self._chosen.children = [each.widget for label in self.ops.value for each in self.variants[label]]

    def _prefer(self, chips: Chips) -> None:
        """A sweep runs on patterns or on arrays, which keep their own shapes."""
        if chips.value:
            (self.arrays if chips is self.patterns else self.patterns).value = []
        self.shapes.disabled = bool(self.arrays.value)

    def _loaded(self, names: list[str]) -> None:
        """An array that is loaded again after a change takes the place of its earlier self."""
        with self._signal.muted():
            kept = [name for name in self.arrays.value if self._shelf.successors.get(name) not in names]
            self.arrays.value = kept + names
            self._prefer(self.arrays)
        self._signal()


def _at_least_one(what: str, values: Iterable[Any]) -> list[Any]:
    if not (listed := list(values)):
        raise ArgumentError(f"Choose at least one {what}.")
    return listed
