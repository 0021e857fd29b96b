"""A plan: plain data that says which shaders to run over which buffers and textures."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from workbench.core.outcome import Outcome, Paddings
from workbench.core.spec import Arrays, Specs, TensorSpec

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
    max_texture_size: int = 2048
    max_3d_texture_size: int = 256
    max_texture_layers: int = 256
    max_buffer_texels: int = 0  # 0 where buffer textures are not available
    precise: bool = False  # whether GL_EXT_gpu_shader5 or GL_OES_gpu_shader5 offers the qualifier
    pack_rounds_to_nearest: bool = False  # whether packHalf2x16 was seen to round as IEEE 754 does, to infinity too


@dataclass(frozen=True)
class Template:
    """A file under `shaders/` and the values to render it with. Hashable, so it keys the program cache."""

    path: str
    defines: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Source:
    """GLSL that is compiled as it stands: a compute shader, or a fragment shader if it comes with a vertex shader."""

    text: str
    origin: str = "shader"
    vertex: str = ""  # is drawn as one triangle, from gl_VertexID alone


@dataclass(frozen=True)
class Texture:
    """Holds a tensor in the order [depth][height][width][channels], and clamps coordinates to its edge.

    Its format follows from the tensor's dtype: float16, float32, or uint8 for normalized 8-bit values.
    """

    kind: Literal["2D", "3D", "2DArray"]
    extent: tuple[int, int, int]  # width, height and depth
    channels: int  # 1, 2 or 4
    filter: Literal["nearest", "linear"] = "nearest"


@dataclass(frozen=True)
class Binding:
    """A byte range of a buffer at a binding point. With no size it runs on through the guard zone."""

    point: int
    buffer: str
    offset: int = 0
    size: int | None = None
    texel_format: str = ""  # such as "RGBA32F". With one, it is a buffer texture, and `point` is a texture unit


@dataclass(frozen=True)
class Pass:
    """One dispatch, or one draw that covers its targets. It sees everything that earlier passes wrote."""

    program: Template | Source
    groups: tuple[int, int, int]
    bindings: tuple[Binding, ...]
    uniforms: Mapping[str, Any] = field(default_factory=dict)
    uniform_blocks: Mapping[int, bytes] = field(default_factory=dict)  # std140 bytes by binding point
    samplers: Mapping[str, str] = field(default_factory=dict)  # textures by the name of the uniform
    images: Mapping[int, str] = field(default_factory=dict)  # textures by image unit
    targets: Mapping[int, str] = field(default_factory=dict)  # 2D textures by the location of the fragment output

    @cached_property
    def encoded_uniforms(self) -> tuple[tuple[str, bool, bytes], ...]:
        """Each name, whether its bytes are doubles to be cast to the uniform's type, and those bytes."""
        return tuple(
            (name, False, value) if isinstance(value, bytes) else (name, True, np.array(value, np.float64).tobytes())
            for name, value in self.uniforms.items()
        )


@dataclass(frozen=True)
class Plan:
    """Passes over the buffers `in0`, `in1`, ..., `out0`, `out1`, ... and the named temporaries."""

    inputs: Specs
    outputs: Specs
    passes: tuple[Pass, ...]
    temporaries: Mapping[str, TensorSpec] = field(default_factory=dict)
    salt: str = ""  # whatever else decides the result, such as a layout's fill; it joins the shader hash
    textures: Mapping[str, Texture] = field(default_factory=dict)  # the buffers that are textures
    paddings: Paddings = field(default_factory=dict)
    in_place: Mapping[str, str] = field(default_factory=dict)  # outputs that start as a copy of an input
    # Plans that run once after the checks, on the same inputs. Their other buffers start as zeros.
    companions: Mapping[str, "Plan"] = field(default_factory=dict)
    timeout: float | None = None  # seconds for one run. A plan that has one never runs in the caller's process

    def packed(self, inputs: Arrays) -> Arrays:
        """The operator's inputs as the buffers hold them."""
        return inputs

    def unpacked(self, outcome: Outcome) -> Outcome:
        """The outcome in terms of the operator's tensors."""
        return outcome

    @cached_property
    def input_names(self) -> list[str]:
        return [f"in{i}" for i in range(len(self.inputs))]

    @cached_property
    def output_names(self) -> list[str]:
        return [f"out{i}" for i in range(len(self.outputs))]

    @cached_property
    def buffers(self) -> Mapping[str, TensorSpec]:
        names = self.input_names + self.output_names
        return {**dict(zip(names, self.inputs + self.outputs, strict=True)), **self.temporaries}

    @cached_property
    def moved_bytes(self) -> int:
        """The least traffic there can be: each input read once and each output written once."""
        return sum(spec.nbytes for spec in self.inputs + self.outputs)
