"""Finds every operator, and reads operators from text and from dictionaries."""

import ast
import dataclasses
import importlib
import json
import pkgutil
import re
import reprlib
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any

from workbench import ops
from workbench.core.errors import ArgumentError, unknown
from workbench.ops.base import KINDS, Operator
from workbench.ops.elementwise.activation import Activation
from workbench.ops.elementwise.activation_functions import ALIASES
from workbench.ops.fused import Fused
from workbench.ops.unfused import Unfused


def fuse(*given: Operator | str) -> Operator:
    """One operator that applies those given in order, with no rounding between them."""
    stages = tuple(stage for op in given for stage in parse_operator(op).chain)
    return stages[0] if len(stages) == 1 else Fused(stages)


def unfused(*ops: Operator | str) -> Operator:
    """Like `fuse`, but with kernels of its own for each operator, as a runtime without fusion has."""
    stages = fuse(*ops).chain
    return stages[0] if len(stages) == 1 else Unfused(stages)


_CHAINS = {"fused": fuse, "unfused": unfused}
_NAMES_ELSEWHERE = {  # in PyTorch, Keras and ONNX
    "avgpool": "average_pool",
    "batchnorm": "batch_normalization",
    "concat": "concatenate",
    "conv": "convolution",
    "convtranspose": "transposed_convolution",
    "dense": "fully_connected",
    "linear": "fully_connected",
    "mul": "multiply",
}


@cache
def _import_all() -> None:
    for module in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
        importlib.import_module(module.name)


def kinds() -> dict[str, type[Operator]]:
    """Every operator class by its `kind`, the users' own included."""
    _import_all()
    return dict(KINDS)


@cache
def _examples(cls: type[Operator]) -> tuple[Operator, ...]:
    return tuple(cls.examples())


def operators() -> dict[str, Operator]:
    """A ready instance of every operator, by its label."""
    return {op.label: op for cls in kinds().values() for op in _examples(cls)}


def _build(name: str, parameters: Mapping[str, Any]) -> Operator:
    key = name.strip().lower().replace("-", "_")
    if key in _CHAINS:
        if set(parameters) != {"stages"} or not isinstance(parameters["stages"], list | tuple):
            raise ArgumentError("A chain takes one key, stages, with a list of operators.")
        return _CHAINS[key](*map(parse_operator, parameters["stages"]))
    if key in ALIASES:
        return Activation(key, **parameters)
    classes = {spelling: cls for kind, cls in kinds().items() for spelling in (kind, cls.__name__.lower())}
    ready = operators()
    if key in ready and (key not in classes or not parameters):
        return dataclasses.replace(ready[key], **parameters)
    if key in classes:
        return classes[key](**parameters)
    raise unknown("operator", name, [label for label in ready if "+" not in label])


def _literal(node: ast.expr) -> Any:
    """A number, string or tuple. A bare word is a string. Nothing is evaluated."""
    return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)


def _from_text(text: str) -> Operator:
    match = re.fullmatch(r"\s*([\w-]+)\s*(?:\((.*)\)|:(.*))?\s*", text, re.DOTALL)
    try:
        call = ast.parse(f"op({match[2] or match[3] or ''})", mode="eval").body if match else None
        if not match or not isinstance(call, ast.Call) or call.args or not isinstance(call.func, ast.Name):
            raise ValueError(text)
        parameters = {str(keyword.arg): _literal(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise ArgumentError(
            f"{text!r} is not an operator. Write a name and any parameters by keyword, as in softmax(axis=0), "
            "and join a chain with +."
        ) from None
    return _build(match[1], parameters)


def parse_operator(value: Any) -> Operator:
    """An operator from `gelu`, `softmax(axis=0)`, `gelu+softmax`, a table's `params`, or `op.to_dict()`."""
    if isinstance(value, Operator):
        return value
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise ArgumentError(f"The operator {value!r} is not valid JSON: {error}.") from None
    if isinstance(value, str) and value.startswith("unfused "):
        return unfused(parse_operator(value.removeprefix("unfused ")))
    if isinstance(value, str):
        return fuse(*map(_from_text, re.split(r"(?<![\d.][eE])(?<![=(,])\+(?![^(]*\))", value)))
    if isinstance(value, Mapping):
        if "kind" not in value:
            raise ArgumentError(f"The operator {dict(value)} needs a key 'kind', such as 'softmax'.")
        return _build(str(value["kind"]), {key: item for key, item in value.items() if key != "kind"})
    raise ArgumentError(f"Expected an operator such as wb.Softmax(), got {reprlib.repr(value)}.")


def suggested_call(name: str) -> str | None:
    """How to make the operator that a name such as `ReLU` or `max_pool` means, if there is one."""
    labels = [*ALIASES, *(label for label in operators() if "+" not in label)]
    spellings = {label.replace("_", ""): label for label in labels} | _NAMES_ELSEWHERE
    close = get_close_matches(re.sub(r"_|[123]d$", "", name.lower()), spellings, n=1, cutoff=0.8)
    if not close:
        return None
    op = parse_operator(spellings[close[0]])
    named = [each.name for each in dataclasses.fields(op) if each.name == "name" or vars(op)[each.name] != each.default]
    return f"wb.{type(op).__name__}({', '.join(f'{name}={getattr(op, name)!r}' for name in named)})"
