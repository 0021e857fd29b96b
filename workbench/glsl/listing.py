"""The GLSL of a plan as people are shown it. A built-in kernel comes with all that an app needs to run it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from workbench.core.plan import Binding, Pass, Plan, Source
from workbench.core.spec import TensorSpec
from workbench.drivers.templates import render
from workbench.ops.base import Operator

_READ_AS_TEXTURES = "The software driver that ran it fetched the same values through buffer textures."


def _uniform_value(value: Any) -> str:
    """Floats have the fewest digits that give the same F32."""
    array = np.asarray(value)
    numbers = ", ".join(map(str, (array.astype(np.float32) if array.dtype.kind == "f" else array).reshape(-1)))
    return f"({numbers.lower()})" if array.ndim else numbers.lower()


@dataclass(frozen=True)
class Listing:
    """It is cheap to make: the sources are written when they are first asked for."""

    op: Operator
    math: str
    passes: tuple[Pass, ...]
    buffers: Mapping[str, TensorSpec]

    @classmethod
    def of(cls, op: Operator, math: str, plan: Plan) -> "Listing":
        return cls(op, math, plan.passes, plan.buffers)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return tuple(self._source(number, step) for number, step in enumerate(self.passes, 1))

    def _source(self, number: int, step: Pass) -> str:
        from workbench.glsl.dead_code import without_dead_code  # the parser is slow to import

        if isinstance(step.program, Source):
            return step.program.text
        # Only a software driver gains from reading through buffer textures, so an app gets plain storage blocks.
        defines = dict(step.program.defines) | {"buffer_textures": ()}
        text = without_dead_code(render(replace(step.program, defines=tuple(defines.items()))))
        version, _, code = text.partition("\n")
        header = [f"// {line}".rstrip() for line in self._header(number, step, text)]
        return "\n".join([version, *header, "", code])

    def _header(self, number: int, step: Pass, text: str) -> list[str]:
        from workbench.glsl.frontend.files import File
        from workbench.glsl.frontend.prepared import prepare

        declared = prepare(File(text), origin="the built-in kernel").declarations
        uniforms = [
            f"  {declared.uniforms[name].name} {name} = {_uniform_value(value)}"
            for name, value in step.uniforms.items()
            if name in declared.uniforms and declared.uses(name)
        ]
        which = f" Dispatch {number} of {len(self.passes)}." if len(self.passes) > 1 else ""
        return [
            f"{self.op!r}, in {self.math} arithmetic, for these shapes only.{which}",
            "",
            "Storage buffers, in row-major order. Allocate each to a multiple of 16 bytes:",
            *(f"  binding {binding.point}: {self._bound(binding)}" for binding in step.bindings),
            *([_READ_AS_TEXTURES] if any(binding.texel_format for binding in step.bindings) else []),
            *(["Uniforms:", *uniforms] if uniforms else []),
            f"Run it with glDispatchCompute{tuple(map(int, step.groups))},",
            "and call glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT) before another shader reads what it wrote.",
        ]

    def _bound(self, binding: Binding) -> str:
        spec, inputs = self.buffers[binding.buffer], {f"in{n}": name for n, name in enumerate(self.op.input_names)}
        role = "output" if binding.buffer.removeprefix("out").isdecimal() else "temporary"
        role = f"input {inputs[binding.buffer]}" if binding.buffer in inputs else role
        is_whole = not binding.offset and (binding.size is None or binding.size >= spec.nbytes)
        part = "" if is_whole else f", {binding.size or 'all'} bytes from byte {binding.offset}"
        return f"{binding.buffer}, the {role}, {spec.dtype} of shape {spec.shape}{part}"
