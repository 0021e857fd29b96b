"""Controls for an operator's parameters, generated from the types of its fields."""

import ast
import dataclasses
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import ipywidgets as widgets

from workbench.core.errors import ArgumentError
from workbench.ops.base import Operator
from workbench.ops.parameters import allowed_types
from workbench.views.explorer.parts import Action, Chips, Signal, captioned, styled, text_box, watched

MAX_VARIANTS = 10_000  # of one operator in a sweep; each is built on every edit
_PLAIN = (bool, int, float, str, tuple, NoneType)


def require_ungrouped_digits(name: str, text: str) -> None:
    if doubt := re.search(r"(?<![\d.])\d{1,3}(,\d{3})+(?![\d.])", text):
        raise ArgumentError(
            f"{name}: {doubt[0]!r} could be one number or several. "
            f"Write {doubt[0].replace(',', '')} for one, or put a space after each comma."
        )


def _spell(value: Any) -> str:
    if isinstance(value, tuple) and len(value) > 1:
        return repr(value)[1:-1]
    return "none" if value is None else str(value)


@dataclass(frozen=True)
class Parameter:
    name: str
    choices: dict[str, Any]  # by spelling; empty where the values cannot be listed
    span: tuple[float, float] | None  # of a real number that is bounded on both sides
    takes_tuple: bool
    takes_number: bool
    takes_real: bool  # alone or in a tuple

    @classmethod
    def of(cls, op: Operator, name: str) -> "Parameter":
        described = getattr(op, "__pydantic_fields__", {}).get(name)
        types = allowed_types(described.annotation if described else type(getattr(op, name)))
        listed = {bool: (False, True), NoneType: (None,)}
        groups = [get_args(kind) if get_origin(kind) is Literal else listed.get(kind, ()) for kind in types]
        choices = list(itertools.chain(*groups)) if all(groups) and types != [NoneType] else []
        bounds = {}
        if described:
            if isinstance(extra := described.json_schema_extra, dict):
                choices = extra.get("enum", choices)
            bounds = {
                key: getattr(rule, key) for rule in described.metadata for key in ("ge", "le") if hasattr(rule, key)
            }
        return cls(
            name,
            {_spell(choice): choice for choice in choices},
            (bounds["ge"], bounds["le"]) if types == [float] and len(bounds) == 2 else None,
            takes_tuple=any((get_origin(kind) or kind) is tuple for kind in types),
            takes_number=int in types or float in types,
            takes_real=any(float in allowed_types(entry) for kind in types for entry in (kind, *get_args(kind))),
        )

    def require_plain_commas(self, text: str) -> None:
        """Commas part values here, so refuse one that may be a decimal comma or may group digits."""
        two_numbers = r"(?<![\d.,(\[])\d+,\d+(?![\d.]|,\d)" if self.takes_tuple else r"(?<![\d.])\d+,\d+(?![\d.])"
        if self.takes_real and (doubt := re.search(two_numbers, text)):
            raise ArgumentError(
                f"{self.name}: {doubt[0]!r} could be one number or two. "
                "Write a fraction with a point, as in 0.5, and put a space after a comma that parts values."
            )
        require_ungrouped_digits(self.name, text)

    def read(self, text: str) -> Any:
        """The value that `text` spells. What is no literal stays text, for the operator to take or refuse."""
        text = text.strip().replace("−", "-")
        if text.lower() in ("", "none"):
            return None
        if self.takes_tuple:
            text = re.sub(r"(?<=\d)\s*[xX×]\s*(?=\d)", ",", text)
        try:
            value = ast.literal_eval(text)
        except (SyntaxError, ValueError, TypeError, RecursionError):
            return text
        return (value,) if self.takes_tuple and not self.takes_number and isinstance(value, int | float) else value


def parameters_of(op: Operator) -> list[Parameter]:
    """The fields that a control can set. One whose choices are the catalogue's labels is the operator menu's job."""
    labels = {example.label for example in op.examples()}
    unused = {name for name, value in vars(op).items() if value is None} - op.to_dict().keys()  # as `a` of a ReLU
    names = [field.name for field in dataclasses.fields(op) if field.init and field.name not in unused]
    found = [Parameter.of(op, name) for name in names if isinstance(getattr(op, name), _PLAIN)]
    return [parameter for parameter in found if not (parameter.choices and parameter.choices.keys() <= labels)]


class OneValue:
    """A check box, a menu, or a text box, which has a slider where the value is bounded."""

    def __init__(self, parameter: Parameter, value: Any, changed: Action) -> None:
        self.parameter, self.slider = parameter, None
        self._signal = Signal(changed)
        if isinstance(value, bool) and len(parameter.choices) == 2:
            self.control = watched(widgets.Checkbox(value, indent=False), changed)
        elif parameter.choices:
            options = list((parameter.choices | {_spell(value): value}).items())
            self.control = watched(widgets.Dropdown(options=options, value=value), changed)
        else:
            width = f"{max(5.5, 0.6 * len(_spell(value)) + 1.5):g}em"
            self.control = text_box(_spell(value), width, self._signal.to(self._typed), "none")
        controls = [self.control]
        if parameter.span:
            low, high = parameter.span
            slider = widgets.FloatSlider(round(value, 6), min=low, max=high, step=(high - low) / 100, readout=False)
            self.slider = watched(slider, self._signal.to(self._dragged))
            controls.append(slider)
        self.widget = captioned(parameter.name, *controls)

    def _typed(self) -> None:
        if self.slider and isinstance(value := self.parameter.read(self.control.value), int | float):
            self.slider.value = round(value, 6)

    def _dragged(self) -> None:
        if self.slider:
            self.control.value = f"{self.slider.value:.6g}"

    def values(self) -> list[Any]:
        if self.parameter.choices:
            return [self.control.value]
        self.parameter.require_plain_commas(self.control.value)
        return [self.parameter.read(self.control.value)]


class SeveralValues:
    """Chips, or a text box that takes a list."""

    def __init__(self, parameter: Parameter, value: Any, changed: Action) -> None:
        self.parameter = parameter
        self._choices = parameter.choices | {_spell(value): value}
        self.control: Any
        if parameter.choices:
            self.control = Chips(self._choices, signal := Signal(changed))
            with signal.muted():
                self.control.value = [_spell(value)]
            self.widget = captioned(parameter.name, self.control.widget)
        else:
            self.control = text_box(_spell(value), "7em", changed, "none")
            self.widget = captioned(parameter.name, self.control)

    def values(self) -> list[Any]:
        if not self.parameter.choices:
            self.parameter.require_plain_commas(self.control.value)
            text = self.control.value if self.parameter.takes_tuple else self.control.value.replace(",", ";")
            return [self.parameter.read(part) for part in text.split(";") if part.strip()] or [None]
        if not self.control.value:
            raise ArgumentError(f"Choose at least one value of {self.parameter.name}.")
        return [self._choices[name] for name in self.control.value]


class ParameterEditor:
    """The parameters of one operator that is not a chain."""

    def __init__(self, op: Operator, changed: Action, *, several: bool = False) -> None:
        self.op = op
        kind = SeveralValues if several else OneValue
        self.fields = {p.name: kind(p, getattr(op, p.name), changed) for p in parameters_of(op)}
        self.widget = styled(widgets.HBox([field.widget for field in self.fields.values()]), "row", "parameters")

    def operators(self) -> list[Operator]:
        """One for each combination of the values. Raises `ArgumentError` for a value that the operator refuses."""
        axes = [field.values() for field in self.fields.values()]
        return [
            dataclasses.replace(self.op, **dict(zip(self.fields, values, strict=True))) if axes else self.op
            for values in combinations(axes, self.op.label)
        ]


def combinations(axes: list[list[Any]], label: str) -> Iterator[tuple[Any, ...]]:
    if (count := math.prod(map(len, axes))) > MAX_VARIANTS:
        raise ArgumentError(f"These values give {count:,} variants of {label}, past the limit of {MAX_VARIANTS:,}.")
    return itertools.product(*axes)
