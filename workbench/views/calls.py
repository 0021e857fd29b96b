"""Writes the Python call that repeats a row of a results table. Whatever a user named appears only as a literal."""

import dataclasses
import json
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from workbench.core.errors import WorkbenchError
from workbench.core.hashing import hash_arrays
from workbench.core.record import Record
from workbench.core.spec import parse_shapes
from workbench.lab.case import BUILT_IN
from workbench.lab.checking import ARRAY_NAME
from workbench.lab.samples import real_tensors
from workbench.ops.base import Operator
from workbench.ops.catalogue import operators, parse_operator
from workbench.ops.custom import Custom
from workbench.ops.elementwise.activation import Activation
from workbench.ops.fused import Fused
from workbench.ops.unfused import Unfused


def _literal(value: Any) -> str:
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and "'" not in value and '"' not in value else text


def _call(function: str, *positional: str, **keywords: Any) -> str:
    return f"wb.{function}({', '.join([*positional, *(f'{k}={_literal(v)}' for k, v in keywords.items())])})"


def operator_source(op: Operator) -> str:
    """An expression for `op` that names only the parameters which differ from their defaults."""
    if isinstance(op, Fused):
        return _call("unfused" if isinstance(op, Unfused) else "fuse", *map(operator_source, op.stages))
    if isinstance(op, Custom) or type(op) not in map(type, operators().values()):  # wb has no name for its class
        return _call("parse_operator", _literal(op.params))
    if isinstance(op, Activation):
        usual = Activation(op.name).to_dict()
        return _call("Activation", _literal(op.name), **{k: v for k, v in op.to_dict().items() if v != usual[k]})
    fields = [(field.name, getattr(op, field.name), field.default) for field in dataclasses.fields(op)]
    return _call(type(op).__name__, **{name: value for name, value, default in fields if value != default})


@lru_cache(maxsize=1024)
def _operator_of(params: str) -> tuple[str, bool]:
    """Its source, and whether it brings its own shader."""
    try:
        op = parse_operator(params)
    except WorkbenchError:  # a user's operator that this process has not defined
        return _call("parse_operator", _literal(params)), False
    return operator_source(op), op.shader is not None


@cache
def _real_tensor_names() -> dict[str, str]:
    return {hash_arrays(array): name for name, array in real_tensors().items()}


def _shape(dims: str) -> Any:
    try:
        shapes = parse_shapes(dims)
    except WorkbenchError:
        return dims
    return shapes[0] if len(shapes) == 1 else shapes


def _schedule(text: str) -> list[str]:
    try:
        settings = json.loads(text)
    except ValueError:
        return []
    if not isinstance(settings, dict) or not all(name.isidentifier() for name in settings):
        return []
    return [f"schedule={_call('Schedule', **settings)}"]


def reproducing_call(row: Any, name_device: bool = False, *, arrays: str = "", own_shader: str = "shader") -> str:
    """The call that repeats `row`, a table's row or a result. A comment names what the reader must supply.

    `arrays` and `own_shader` are expressions for the user's inputs and shader, where those are known.
    """
    cells: Mapping[str, Any] = row.as_row() if isinstance(row, Record) else row

    def text(name: str) -> str:
        cell = cells.get(name)
        return cell if isinstance(cell, str) else ""

    (op, brings_shader), shader = _operator_of(text("params") or text("op")), text("shader")
    keywords: dict[str, Any] = {"dtype": text("dtype"), "math": text("math")}
    if device := text("remote") or (name_device and text("device")):
        keywords["device"] = device
    if text("node"):
        keywords = {"dtypes": keywords.pop("dtype")} | keywords
        rows = _call("check_model", "model", "feeds", **keywords)
        return f'{rows}.set_index("node").loc[{_literal(text("node"))}]  # with your model and its feeds'
    arguments, needs = [op], []
    if real := _real_tensor_names().get(text("input_hash")):
        arguments.append(f"{_call('real_tensors')}[{_literal(real)}]")
    elif text("input_hash"):
        several = ";" in text("dims")
        name = arrays or ("inputs" if several else "x")
        arguments.append(f"*{name}" if several else name)
        if not arrays or "..." in arrays:
            needs.append(f"{name} = your {_literal(text('input'))}, {_literal(text('dims'))[1:-1]}")
    else:
        arguments.append(f"shape={_literal(_shape(text('dims')))}")
    if text("input") != ARRAY_NAME:
        keywords = {"input": text("input")} | keywords
    if text("stage"):
        del keywords["dtype"]
        call = f'{_call("check_stages", *arguments, **keywords)}.set_index("stage").loc[{_literal(text("stage"))}]'
    elif shader == "external":
        needs.append("y = the output that was judged")
        call = _call("judge", *arguments, "output=y", **keywords)
    else:
        if shader not in (BUILT_IN, "") and not brings_shader:
            arguments.append(f"shader={own_shader}")
            if own_shader in ("shader", "..."):
                needs.append(f"{own_shader} = your wb.Shader {_literal(shader)}")
        keywords |= {"seed": int(cells["seed"])} if cells.get("seed") else {}
        call = _call("check", *arguments, *_schedule(text("schedule")), **keywords)
    return f"{call}  # {'; '.join(needs)}" if needs else call
