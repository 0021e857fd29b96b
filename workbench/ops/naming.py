"""Names an operator together with its parameters, so that `softmax(axis=0)` is never taken for `softmax`."""

import dataclasses
import json
from functools import lru_cache
from typing import Any

import numpy as np

from workbench.core.errors import WorkbenchError
from workbench.ops.catalogue import parse_operator


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(_spelled, value))}{',' if len(value) == 1 else ''})"
    # As the shader sees it, so that a model's 9.999999747e-06 is 1e-05.
    return str(np.float32(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def _implied_by(label: str) -> dict[str, Any]:
    """The parameters that go without saying. The catalogue's own choice of a size, as for `max_pool`, does not."""
    op = parse_operator(label.removeprefix("unfused "))
    changed = (field.name for field in dataclasses.fields(op) if getattr(op, field.name) != field.default)
    sizes = {name for name in changed if type(getattr(op, name)) is int}
    return {name: value for name, value in json.loads(op.params).items() if name not in sizes}


def _stage_name(label: str, given: dict[str, Any]) -> str:
    try:
        usual = _implied_by(label)
    except WorkbenchError:  # a user's operator that this process has not defined
        usual = {"kind": given.get("kind")}
    spelled = {name: _spelled(value) for name, value in given.items()}
    changed = [f"{name}={value}" for name, value in spelled.items() if value != _spelled(usual.get(name))]
    return f"{label}({', '.join(changed)})" if changed else label


@lru_cache(maxsize=4096)
def variant_name(label: str, params: str) -> str:
    """From a row's `op` and `params`: the label, with the parameters that it does not imply."""
    try:
        given = json.loads(params)
        stages = [dict(stage) for stage in given.get("stages", [given])]
        return "+".join(_stage_name(*stage) for stage in zip(label.split("+"), stages, strict=True))
    except (ValueError, TypeError, AttributeError):  # a table that was edited or made elsewhere
        return label
