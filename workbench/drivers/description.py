"""What a device is, as plain data."""

from dataclasses import dataclass
from functools import cached_property
from platform import node

from workbench.core.plan import Limits
from workbench.drivers.commands import Describe
from workbench.drivers.remote.link import Link
from workbench.drivers.session import Session

_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "swrast", "software", "basic render")
_MOBILE_RENDERERS = ("mali", "adreno", "powervr", "videocore", "v3d", "vivante", "xclipse", "panfrost", "freedreno")
_INTEGERS = {
    "max_invocations": 0x90EB,  # GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS
    "shared_bytes": 0x8262,  # GL_MAX_COMPUTE_SHARED_MEMORY_SIZE
    "max_blocks": 0x90DB,  # GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS
    "max_block_bytes": 0x90DE,  # GL_MAX_SHADER_STORAGE_BLOCK_SIZE
    "offset_alignment": 0x90DF,  # GL_SHADER_STORAGE_BUFFER_OFFSET_ALIGNMENT
    "max_texture_size": 0x0D33,  # GL_MAX_TEXTURE_SIZE
    "max_3d_texture_size": 0x8073,  # GL_MAX_3D_TEXTURE_SIZE
    "max_texture_layers": 0x88FF,  # GL_MAX_ARRAY_TEXTURE_LAYERS
    "max_buffer_texels": 0x8C2B,  # GL_MAX_TEXTURE_BUFFER_SIZE
    "texel_alignment": 0x919F,  # GL_TEXTURE_BUFFER_OFFSET_ALIGNMENT
    "subgroup_size": 0x9532,  # GL_SUBGROUP_SIZE_KHR
    "subgroup_features": 0x9534,  # GL_SUBGROUP_SUPPORTED_FEATURES_KHR
}
_TRIPLES = (0x91BF, 0x91BE)  # GL_MAX_COMPUTE_WORK_GROUP_SIZE and _COUNT
_SHUFFLE_FEATURE = 0x10


@dataclass(frozen=True)
class Description:
    selector: str  # chooses the same device in another process
    remote: bool  # whether it is reached through the runner
    host: str
    renderer: str
    vendor: str
    version: str
    extensions: frozenset[str]
    limits: Limits
    timer_bits: int  # 0 where there is no GPU timer

    @property
    def name(self) -> str:
        """Rows are told apart by this, and two phones with one GPU are not one device."""
        return self.renderer if self.host == node() else f"{self.renderer} on {self.host}"

    @cached_property
    def software(self) -> bool:
        return any(name in self.renderer.lower() for name in _SOFTWARE_RENDERERS)

    @property
    def es(self) -> bool:
        return self.version.startswith("OpenGL ES")

    @property
    def driver(self) -> str:
        return self.version if self.es else f"{self.version} (desktop GL context running ES shaders)"

    @cached_property
    def target(self) -> str:
        mobile = any(name in f"{self.renderer} {self.vendor}".lower() for name in _MOBILE_RENDERERS)
        return "software" if self.software else "mobile" if mobile else "desktop"


def describe(session: Session, selector: str, link: Link | None) -> Description:
    with session:
        reply = session.add(Describe(tuple(_INTEGERS.values()), _TRIPLES))
        session.send()
    vendor, renderer, version, names, timer_bits, integers, (local_size, groups) = reply.answer.value
    extensions, found = frozenset(names.split()), dict(zip(_INTEGERS, integers, strict=True))
    shuffles = found.pop("subgroup_features") & _SHUFFLE_FEATURE and "GL_KHR_shader_subgroup" in extensions
    found["subgroup_size"] = found["subgroup_size"] if shuffles else 0
    # Only software drivers gain from buffer textures, so the runner for phones does not bind them.
    if found.pop("texel_alignment") > found["offset_alignment"] or link or "GL_EXT_texture_buffer" not in extensions:
        found["max_buffer_texels"] = 0
    found["max_block_bytes"] = min(found["max_block_bytes"], 2**30)
    found["precise"] = not extensions.isdisjoint({"GL_EXT_gpu_shader5", "GL_OES_gpu_shader5"})
    limits = Limits(max_local_size=tuple(local_size), max_groups=tuple(groups), **found)
    return Description(
        selector=selector,
        remote=link is not None,
        host=link.host if link else node(),
        renderer=renderer,
        vendor=vendor,
        version=version,
        extensions=extensions,
        limits=limits,
        timer_bits=timer_bits,
    )
