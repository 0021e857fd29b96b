"""Describes a user's shader from flags or from a table of a sweep file, where functions are written as arithmetic."""

import ast
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from workbench.core.errors import ArgumentError, unknown
from workbench.lab.layout import Layout
from workbench.lab.shader import Shader
from workbench.lab.shader_pass import FACTS

_PLAIN_KEYS = ("bindings", "dtype", "math", "name", "timeout")
_KEYS = ("file", "groups", "uniforms", "defines", "layout", "fill", *_PLAIN_KEYS)
_VALUES: dict[str, Any] = {"ceil": math.ceil, "floor": math.floor, "prod": math.prod, "sqrt": math.sqrt}
_VALUES |= {"min": min, "max": max, "inf": math.inf, "true": True, "false": False}
_SYNTAX = (ast.Expression, ast.Constant, ast.Name, ast.Load, ast.Tuple, ast.List, ast.Subscript, ast.Slice, ast.Call)
_SIGNS = (ast.BinOp, ast.UnaryOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.USub, ast.UAdd)
_LONGEST = 1000


def _allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return isinstance(node.value, ast.Name) and node.value.id == "op" and not node.attr.startswith("_")
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in _VALUES
    return isinstance(node, _SYNTAX + _SIGNS)


def expression(text: Any) -> Any:
    """The value of arithmetic such as `ceil(size / 64)`, or a function of the case if it names a part of that."""
    if not isinstance(text, str):
        if not isinstance(text, list) or not any(isinstance(item, str) for item in text):
            return text
        text = f"[{', '.join(map(str, text))}]"
    try:
        tree = ast.parse(text.strip() if len(text) <= _LONGEST else "", mode="eval")
        if not all(map(_allowed, ast.walk(tree))):
            raise SyntaxError
    except (SyntaxError, ValueError, RecursionError):
        raise ArgumentError(f"{text!r:.80} is not arithmetic such as 'rows, 1, 1' or 'ceil(size / 64)'.") from None
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - set(_VALUES)
    if strangers := names - set(FACTS):
        raise unknown("name", min(strangers), [*FACTS, *_VALUES])
    code = compile(tree, "<arithmetic>", "eval")

    def evaluate(**facts: Any) -> Any:
        try:
            return eval(code, {"__builtins__": {}}, _VALUES | facts)
        except (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError) as error:
            raise ArgumentError(f"{text!r} has no value: {error}.") from None

    return evaluate if names else evaluate()


def pairs(flag: str, words: Iterable[str], bare: bool = False) -> dict[str, str]:
    """From repeated `--flag name=value`. With `bare`, a name alone is allowed."""
    found: dict[str, str] = {}
    for word in words:
        name, equals, value = (part.strip() for part in word.partition("="))
        if not name or not (equals or bare):
            raise ArgumentError(f"Write {flag} as name=value, not {word!r}.")
        if name in found:
            raise ArgumentError(f"{flag} {name} is given twice.")
        found[name] = value if equals else "1"
    return found


def _table(settings: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    if not isinstance(values := settings.get(key, {}), Mapping):
        raise ArgumentError(f"{key} must be a table of names and values, not {values!r}.")
    return values


def _define(value: Any) -> Any:
    """GLSL as it stands, or arithmetic in braces."""
    return expression(value[1:-1]) if isinstance(value, str) and value[:1] + value[-1:] == "{}" else value


def shader_from(settings: Any, folder: Path = Path()) -> Shader:
    """`settings` has the keys file and groups, and may have the others of `_KEYS`. `file` counts from `folder`."""
    if not isinstance(settings, Mapping) or not isinstance(settings.get("file"), str | Path):
        raise ArgumentError("A shader needs a file and groups, as in {file = 'softmax.comp', groups = 'rows'}.")
    if strangers := settings.keys() - set(_KEYS):
        raise unknown("shader setting", min(strangers), _KEYS)
    if "groups" not in settings:
        raise ArgumentError("Say how many work groups the shader needs, as in --groups rows or 'ceil(size / 64)'.")
    layout, fill = settings.get("layout", "contiguous"), settings.get("fill")
    by_tensor = isinstance(layout, Mapping)
    return Shader(
        folder / Path(settings["file"]).expanduser(),
        expression(settings["groups"]),
        {name: expression(value) for name, value in _table(settings, "uniforms").items()},
        defines={name: _define(value) for name, value in _table(settings, "defines").items()},
        layout={name: Layout(kind, fill=fill) for name, kind in layout.items()}
        if by_tensor
        else Layout(layout, fill=fill),
        **{key: settings[key] for key in _PLAIN_KEYS if key in settings},
    )
