"""Describes a user's shader from flags or from a table of a sweep file, where functions are written as arithmetic."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.cli.arithmetic import expression
from workbench.core.errors import ArgumentError, unknown
from workbench.glsl.layout import Layout
from workbench.glsl.passes import stage_of
from workbench.glsl.shader import Shader

_PLAIN_KEYS = ("prelude", "stage", "bindings", "formats", "filter", "dtype", "math", "name", "hazards", "timeout")
_KEYS = ("file", "groups", "uniforms", "defines", "specialization", "include", "layout", "fill", *_PLAIN_KEYS)


def _names_python(entry: Any) -> bool:
    return isinstance(entry, str | Path) and str(entry).rpartition(":")[0].endswith(".py")


def _python_variable(entry: str | Path, folder: Path) -> Any:
    """Runs the file of `file.py:name`, and gives its variable of that name."""
    file, _, name = str(entry).rpartition(":")
    try:
        variables = runpy.run_path(str(folder / Path(file).expanduser()))
    except Exception as error:
        raise ArgumentError(f"Running {file} raised {type(error).__name__}: {error}") from error
    if name not in variables:
        raise unknown(f"variable in {file}:", name, [key for key in variables if not key.startswith("_")])
    return variables[name]


def layout_from(entry: Any, fill: float | None = None, folder: Path = Path()) -> Layout:
    """From a layout's name, or from `file.py:name` for a numpy function or a `wb.Layout`."""
    layout = Layout.of(_python_variable(entry, folder) if _names_python(entry) else entry)
    return layout if fill is None else Layout(layout.kind, layout.multiple, fill)


def _table(settings: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    if not isinstance(values := settings.get(key, {}), Mapping):
        raise ArgumentError(f"{key} must be a table of names and values, not {values!r}.")
    return values


def _expressions(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads `p.n = "size"` as a table inside a table."""
    return {name: _expressions(item) if isinstance(item, Mapping) else expression(item) for name, item in table.items()}


def _define(value: Any) -> Any:
    """GLSL as it stands, or arithmetic in braces. Braces around statements are GLSL."""
    in_braces = isinstance(value, str) and value.startswith("{") and value.endswith("}")
    return expression(value[1:-1]) if in_braces and ";" not in value else value


def _described_in_python(settings: Mapping[str, Any], folder: Path) -> Shader:
    entry = settings["file"]
    if others := settings.keys() - {"file", "name"}:
        raise ArgumentError(f"{entry} describes the whole shader, so set {', '.join(sorted(others))} there.")
    if not isinstance(shader := _python_variable(entry, folder), Shader):
        raise ArgumentError(f"{entry} must be a wb.Shader, not a {type(shader).__name__}.")
    return shader.renamed(str(settings.get("name", shader.name)))


def shader_from(settings: Any, folder: Path = Path()) -> Shader:
    """`settings` has the key file, and may have the others of `_KEYS`. Paths count from `folder`."""
    if not isinstance(settings, Mapping) or not isinstance(settings.get("file"), str | Path):
        raise ArgumentError("A shader needs a file and groups, as in {file = 'softmax.comp', groups = 'rows'}.")
    if strangers := settings.keys() - set(_KEYS):
        raise unknown("shader setting", min(strangers), _KEYS)
    if _names_python(settings["file"]):
        return _described_in_python(settings, folder)
    file = folder / Path(settings["file"]).expanduser()
    if file.suffix == ".py":
        raise ArgumentError(f"Name the variable that holds the wb.Shader, as in {settings['file']}:shader.")
    if "groups" not in settings and stage_of(settings.get("stage"), file) == "compute":
        raise ArgumentError("Say how many work groups the shader needs, as in --groups rows or 'ceil(size / 64)'.")
    layout, fill, include = settings.get("layout"), settings.get("fill"), settings.get("include", [])
    return Shader(
        file,
        expression(settings.get("groups")),
        _expressions(_table(settings, "uniforms")),
        defines={name: _define(value) for name, value in _table(settings, "defines").items()},
        specialization=_expressions(_table(settings, "specialization")),
        include=[
            folder / Path(str(each)).expanduser() for each in (include if isinstance(include, list) else [include])
        ],
        layout={name: layout_from(entry, fill, folder) for name, entry in layout.items()}
        if isinstance(layout, Mapping)
        else layout_from(layout, fill, folder),
        **{key: settings[key] for key in _PLAIN_KEYS if key in settings},
    )
