"""Textures and framebuffers of the local context. moderngl's own lack the immutable storage that ES images need."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from ctypes import byref, c_int, c_ssize_t, c_ubyte, c_uint, c_void_p
from typing import Any

from workbench.core.errors import DeviceError
from workbench.drivers.commands import TextureFormat
from workbench.drivers.gl import egl

_TEXTURE_2D, _TEXTURE0, _READ_WRITE = 0x0DE1, 0x84C0, 0x88BA
_FILTERS, _WRAPS, _CLAMP_TO_EDGE = (0x2800, 0x2801), (0x2802, 0x2803, 0x8072), 0x812F
_PIXEL_UNPACK_BUFFER, _UNPACK_ALIGNMENT = 0x88EC, 0x0CF5
_FRAMEBUFFER, _COLOR_ATTACHMENT0, _FRAMEBUFFER_COMPLETE = 0x8D40, 0x8CE0, 0x8CD5
_DITHER, _TRIANGLES = 0x0BD0, 4
_TEXTURE_BUFFER, _TEXTURE_FETCH_BARRIER = 0x8C2A, 0x8


def _call(name: str, *integers: int) -> None:
    egl.function(name, None, *[c_uint] * len(integers))(*integers)


def _new(kind: str) -> int:
    egl.function(f"glGen{kind}", None, c_int, c_void_p)(1, byref(glo := c_uint()))
    return glo.value


def _delete(kind: str, glo: int) -> None:
    egl.function(f"glDelete{kind}", None, c_int, c_void_p)(1, byref(c_uint(glo)))


class Texture:
    def __init__(self, format: TextureFormat) -> None:
        self.format, self.glo = format, _new("Textures")
        self._extent = format.extent[:2] if format.target == _TEXTURE_2D else format.extent
        self.bind_to_sampler(0)
        _call(f"glTexStorage{len(self._extent)}D", format.target, 1, format.sized, *self._extent)
        for name in _FILTERS + _WRAPS:
            _call("glTexParameteri", format.target, name, format.filter if name in _FILTERS else _CLAMP_TO_EDGE)

    def load(self, buffer: int, offset: int) -> None:
        axes, format = len(self._extent), self.format
        integers = format.target, 0, *[0] * axes, *self._extent, format.components, format.type
        self.bind_to_sampler(0)
        _call("glPixelStorei", _UNPACK_ALIGNMENT, 1)
        _call("glBindBuffer", _PIXEL_UNPACK_BUFFER, buffer)
        egl.function(f"glTexSubImage{axes}D", None, *[c_uint] * len(integers), c_void_p)(*integers, offset)
        _call("glBindBuffer", _PIXEL_UNPACK_BUFFER, 0)

    def bind_to_sampler(self, unit: int) -> None:
        _call("glActiveTexture", _TEXTURE0 + unit)
        _call("glBindTexture", self.format.target, self.glo)

    def bind_to_image(self, unit: int) -> None:
        bind = egl.function("glBindImageTexture", None, c_uint, c_uint, c_int, c_ubyte, c_int, c_uint, c_uint)
        bind(unit, self.glo, 0, self.format.target != _TEXTURE_2D, 0, _READ_WRITE, self.format.sized)

    def release(self) -> None:
        _delete("Textures", self.glo)


class BufferTextures:
    """Lets shaders fetch ranges of buffers as texels. A texture keeps its buffer alive, so `release` them after use."""

    def __init__(self) -> None:
        self._made: list[int] = []

    def bind(self, buffer: int, unit: int, offset: int, size: int, format: int) -> None:
        self._made.append(_new("Textures"))
        _call("glActiveTexture", _TEXTURE0 + unit)
        _call("glBindTexture", _TEXTURE_BUFFER, self._made[-1])
        attach = egl.function("glTexBufferRangeEXT", None, c_uint, c_uint, c_uint, c_ssize_t, c_ssize_t)
        attach(_TEXTURE_BUFFER, format, buffer, offset, size)
        _call("glMemoryBarrier", _TEXTURE_FETCH_BARRIER)  # an earlier pass may have written it as a storage block

    def release(self) -> None:
        while self._made:
            _delete("Textures", self._made.pop())


def drawing(targets: Sequence[tuple[int, Any]], cleanup: ExitStack) -> Callable[[], None]:
    """A function that draws one triangle into the textures at these locations."""
    framebuffer, vertices = _new("Framebuffers"), _new("VertexArrays")
    cleanup.callback(_delete, "Framebuffers", framebuffer)
    cleanup.callback(_delete, "VertexArrays", vertices)
    _call("glBindFramebuffer", _FRAMEBUFFER, framebuffer)
    attachments = (c_uint * (max(location for location, _ in targets) + 1))()
    for location, texture in targets:
        attachments[location] = _COLOR_ATTACHMENT0 + location
        _call("glFramebufferTexture2D", _FRAMEBUFFER, attachments[location], _TEXTURE_2D, texture.glo, 0)
    egl.function("glDrawBuffers", None, c_int, c_void_p)(len(attachments), attachments)
    if egl.function("glCheckFramebufferStatus", c_uint, c_uint)(_FRAMEBUFFER) != _FRAMEBUFFER_COMPLETE:
        raise DeviceError("The driver cannot draw into these textures.")
    _call("glDisable", _DITHER)
    width, height, _ = targets[0][1].format.extent

    def draw() -> None:
        _call("glBindFramebuffer", _FRAMEBUFFER, framebuffer)
        _call("glBindVertexArray", vertices)
        _call("glViewport", 0, 0, width, height)
        _call("glDrawArrays", _TRIANGLES, 0, 3)

    return draw
