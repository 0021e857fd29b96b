"""A plan: plain, picklable data that says which shaders to dispatch over which buffers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.core.spec import Specs, TensorSpec

TARGETS = ("software", "desktop", "mobile")


@dataclass(frozen=True)
class Limits:
    """What a plan may ask of a device. The defaults are the least that GLES 3.1 promises."""

    max_invocations: int = 128
    max_local_size: tuple[int, int, int] = (128, 128, 64)
    max_groups: tuple[int, int, int] = (65535, 65535, 65535)
    shared_bytes: int = 16384
    max_blocks: int = 4
    max_block_bytes: int = 2**27
    offset_alignment: int = 256
    subgroup_size: int = 0  # 0 where subgroup shuffles are not available


@dataclass(frozen=True)
class Template:
    """A file under `shaders/` and the values to render it with. Hashable, so it keys the program cache."""

    path: str
    defines: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Source:
    """GLSL that is compiled as it stands."""

    text: str
    origin: str = "shader"


@dataclass(frozen=True)
class Binding:
    """A byte range of a buffer at a binding point. With no size it runs on through the guard zone."""

    point: int
    buffer: str
    offset: int = 0
    size: int | None = None


@dataclass(frozen=True)
class Pass:
    """One dispatch. It sees everything that earlier passes wrote."""

    program: Template | Source
    groups: tuple[int, int, int]
    bindings: tuple[Binding, ...]
    uniforms: Mapping[str, Any] = field(default_factory=dict)
    uniform_blocks: Mapping[int, bytes] = field(default_factory=dict)  # std140 bytes by binding point


@dataclass(frozen=True)
class Plan:
    """Passes over the buffers `in0`, `in1`, ..., `out0`, `out1`, ... and the named temporaries."""

    inputs: Specs
    outputs: Specs
    passes: tuple[Pass, ...]
    temporaries: Mapping[str, TensorSpec] = field(default_factory=dict)
    salt: str = ""  # whatever else decides the result, such as a layout's fill; it joins the shader hash

    @property
    def input_names(self) -> list[str]:
        return [f"in{i}" for i in range(len(self.inputs))]

    @property
    def output_names(self) -> list[str]:
        return [f"out{i}" for i in range(len(self.outputs))]

    @property
    def buffers(self) -> dict[str, TensorSpec]:
        names = self.input_names + self.output_names
        return {**dict(zip(names, self.inputs + self.outputs, strict=True)), **self.temporaries}

    @property
    def moved_bytes(self) -> int:
        """The least traffic there can be: each input read once and each output written once."""
        return sum(spec.nbytes for spec in self.inputs + self.outputs)
