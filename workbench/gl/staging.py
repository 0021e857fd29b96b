"""Reads a GPU's buffers through one that shaders never touch.

NVIDIA's driver moves a buffer that is mapped for reading into host memory. Kernels on it then run
40 times slower, and a read just after the move can return stale bytes.
"""

import moderngl

from workbench.core.spec import Array

_CHUNK_BYTES = 4 * 2**20


class Staging:
    def __init__(self, gl: moderngl.Context) -> None:
        self._gl = gl
        self._outward = gl.buffer(reserve=_CHUNK_BYTES, dynamic=True)

    def read(self, buffer: moderngl.Buffer, data: Array, offset: int) -> None:
        for start in range(0, data.size, _CHUNK_BYTES):
            chunk = data[start : start + _CHUNK_BYTES]
            self._gl.copy_buffer(self._outward, buffer, chunk.size, read_offset=offset + start)
            self._outward.read_into(chunk.data, chunk.size)
