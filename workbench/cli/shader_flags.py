"""The flags that describe a user's shader."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from workbench.cli.flags import Repeated, Switch, pairs
from workbench.cli.shader_settings import shader_from
from workbench.core.errors import ArgumentError
from workbench.glsl.shader import Shader


def _for_all_or_by_tensor(flag: str, words: list[str] | None) -> str | dict[str, str]:
    """From one `--flag value`, or repeated `--flag tensor=value`."""
    return words[0] if words and len(words) == 1 and "=" not in words[0] else pairs(flag, words)


def _number_or_name(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


@Parameter(name="*", group="Your own shader")
@dataclass(frozen=True, kw_only=True)
class ShaderFlags:
    """A shader's file, and how to call it.

    Parameters
    ----------
    shader
        Your own shader's file. Or file.py:name, which runs that file and takes the wb.Shader of that name.
    groups
        Its work groups, as arithmetic on shape, rows, cols, size, padded and extent: 'rows' or 'ceil(size / 64), 1, 1'.
        For the output, use out_shape, out_padded and out_extent.
    uniform
        name=value, where the value is such arithmetic too: cols=cols, beta=op.beta. Repeat it for each.
    define
        NAME=text, or NAME={arithmetic}. Repeat it for each.
    prelude
        GLSL that goes after #version and the defines.
    include
        A folder for #include, searched after the file's own. Repeat it for each.
    specialization
        name=value or id=value, for a Vulkan shader's constant. Repeat it for each.
    stage
        compute or fragment. A .frag file is a fragment shader.
    binding
        tensor=point or tensor=name, as in x=1 or out=uOutput. By default inputs bind from 0 and outputs follow.
    layout
        contiguous, flat4, rows4 (or another multiple), phwc4, nc4hw4, or file.py:function. Or tensor=layout, repeated.
    fill
        What the shader relies on padding to hold. By default it is poisoned.
    format
        tensor=format, as in out=rgba8, for a sampler or a fragment output. By default it follows the dtype.
    filter
        nearest (the default) or linear, for samplers. Or tensor=filter, repeated.
    no_hazards
        Do not look for races and overruns that the output does not show.
    """

    shader: Path | None = None
    groups: str | None = None
    uniform: Repeated = None
    define: Repeated = None
    prelude: str | None = None
    include: Repeated = None
    specialization: Repeated = None
    stage: str | None = None
    binding: Repeated = None
    layout: Repeated = None
    fill: float | None = None
    format: Repeated = None
    filter: Repeated = None
    no_hazards: Switch = False

    def described(self, timeout: float | None = None) -> Shader | None:
        settings: dict[str, Any] = {
            "file": self.shader,
            "groups": self.groups,
            "uniforms": pairs("--uniform", self.uniform),
            "defines": pairs("--define", self.define, bare=True),
            "prelude": self.prelude,
            "include": self.include,
            "specialization": pairs("--specialization", self.specialization),
            "stage": self.stage,
            "bindings": {name: _number_or_name(place) for name, place in pairs("--binding", self.binding).items()},
            "layout": _for_all_or_by_tensor("--layout", self.layout),
            "fill": self.fill,
            "formats": pairs("--format", self.format),
            "filter": _for_all_or_by_tensor("--filter", self.filter),
            "hazards": False if self.no_hazards else None,
            "timeout": timeout,
        }
        settings = {key: value for key, value in settings.items() if value not in (None, {})}
        if settings and not self.shader:
            raise ArgumentError(f"Only your own shader takes {', '.join(settings)}. Name its file with --shader.")
        return shader_from(settings) if self.shader else None
