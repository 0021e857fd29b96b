"""Carries out commands on a context of this process."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_int, c_int64, c_ssize_t, c_ubyte, c_uint, c_void_p, create_string_buffer, memmove
from functools import lru_cache, partial
from typing import Any

import moderngl
import numpy as np

from workbench.core.errors import DeviceError
from workbench.core.spec import Array
from workbench.drivers import commands
from workbench.drivers.commands import Answer, Command, Sample, Step, TextureFormat
from workbench.drivers.gl import egl
from workbench.drivers.gl.textures import BufferTextures, Texture, drawing

_VENDOR, _RENDERER, _VERSION, _UNIFORM, _ACTIVE_RESOURCES = 0x1F00, 0x1F01, 0x1F02, 0x92E1, 0x92F5
_TIME_ELAPSED, _COUNTER_BITS, _QUERY_RESULT, _GPU_DISJOINT = 0x88BF, 0x8864, 0x8866, 0x8FBB
_COPY_READ_BUFFER, _MAP_READ_BIT = 0x8F36, 0x1
_STORAGE_BARRIER, _ALL_BARRIERS = 0x2000, 0xFFFFFFFF
_CHUNK_BYTES = 4 * 2**20
_LONGEST_NAME = 1024


def _integer(name: int) -> int:
    value = c_int64()
    egl.function("glGetInteger64v", None, c_uint, c_void_p)(name, byref(value))
    return value.value


def _indexed(name: int, index: int) -> int:
    value = c_int()
    egl.function("glGetIntegeri_v", None, c_uint, c_uint, c_void_p)(name, index, byref(value))
    return value.value


def _text(name: int) -> str:
    return str(egl.function("glGetString", c_char_p, c_uint)(name).decode(errors="replace"))


@lru_cache(maxsize=4096)
def _cast(doubles: bytes, letter: str) -> bytes:
    numbers = np.frombuffer(doubles)
    with np.errstate(over="ignore"):
        return (numbers.astype(np.float32) if letter == "f" else numbers.astype(np.int64).astype(np.uint32)).tobytes()


class LocalBackend:
    """Calls that can wait go through ctypes, which lets other threads work meanwhile. moderngl would hold them up."""

    def __init__(self, context: egl.Context) -> None:
        self._context, self._process, self.alive = context, os.getpid(), True
        self._objects: dict[int, Any] = {}
        self._last_seen: dict[tuple[int, int], Array] = {}  # by buffer and offset
        self._latest: tuple[Sequence[Any], list[Callable[[], None]]] = (), []  # steps, and how to run them again
        self._error, self._finish = egl.function("glGetError", c_uint), egl.function("glFinish", None)
        with self:
            moderngl.init_context(context)
            self._gl = moderngl.get_context()
            self._staging = self._gl.buffer(reserve=_CHUNK_BYTES, dynamic=True)
            self._timer_suffix = "EXT" if _text(_VERSION).startswith("OpenGL ES") else ""
            self._error()  # moderngl's set-up asks desktop-only questions
        self._handlers: dict[type, Callable[..., Any]] = {
            commands.Describe: self._describe,
            commands.Compile: self._compile,
            commands.ListResources: self._list_resources,
            commands.NewBuffer: self._new_buffer,
            commands.NewTexture: self._new_texture,
            commands.Delete: self._delete,
            commands.Write: self._write,
            commands.Fill: self._fill,
            commands.Copy: self._copy,
            commands.Read: self._read,
            commands.Run: self._run,
            commands.Time: self._time,
        }

    def __enter__(self) -> None:
        """Lends the context to this thread, for one batch."""
        if self._process != os.getpid():
            raise DeviceError("A GL context does not survive fork. Start processes with the 'spawn' method.")
        self._context.acquire()

    def __exit__(self, *error: object) -> None:
        self._last_seen.clear()
        self._context.release()

    def execute(self, batch: Sequence[Command], timeout: float | None) -> list[Answer]:
        with self:
            return [self.answer(command) for command in batch]

    def close(self) -> None:
        self.alive = False

    def answer(self, command: Command) -> Answer:
        started, value, failure = time.perf_counter_ns(), None, ""
        try:
            value = self._handlers[type(command)](*command)
        except KeyError:
            failure = "An object that it needs could not be made."
        except MemoryError:
            failure = "There is not enough memory. Use a smaller shape."
        except (moderngl.Error, DeviceError) as error:
            failure = str(error)
        return Answer(() if value is None else value, time.perf_counter_ns() - started, self._error(), failure)

    def _timer(self, name: str, *arguments: Any) -> Any:
        return egl.function(name + self._timer_suffix, None, *arguments)

    def _describe(self, integers: Sequence[int], triples: Sequence[int]) -> Any:
        bits = c_int()
        if "GL_EXT_disjoint_timer_query" in self._gl.extensions or not self._timer_suffix:
            self._timer("glGetQueryiv", c_uint, c_uint, c_void_p)(_TIME_ELAPSED, _COUNTER_BITS, byref(bits))
        values = [*map(_integer, integers)], [[_indexed(name, axis) for axis in range(3)] for name in triples]
        self._error()  # the names of extensions that it lacks
        return *map(_text, (_VENDOR, _RENDERER, _VERSION)), " ".join(self._gl.extensions), bits.value, *values

    def _compile(self, number: int, text: str, vertex: str, warm_up: bool) -> None:
        # As bytes, which moderngl leaves as they are.
        if vertex:
            self._objects[number] = self._gl.program(vertex.encode(), text.encode())
            return
        program = self._objects[number] = self._gl.compute_shader(text.encode())
        if warm_up:
            no_groups = self._gl.buffer(bytes(12))  # a direct dispatch of none would not reach the driver
            program.run_indirect(no_groups)
            no_groups.release()

    def _list_resources(self, number: int, interface: int, properties: Sequence[int]) -> Any:
        program, head = self._objects[number].glo, (None, c_uint, c_uint, c_uint)
        read_values = egl.function("glGetProgramResourceiv", *head, c_int, c_void_p, c_int, c_void_p, c_void_p)
        read_name = egl.function("glGetProgramResourceName", *head, c_int, c_void_p, c_void_p)
        count, asked, found = c_int(), (c_uint * len(properties))(*properties), []
        egl.function("glGetProgramInterfaceiv", *head, c_void_p)(program, interface, _ACTIVE_RESOURCES, byref(count))
        for index in range(count.value):
            values, name = (c_int * len(asked))(), create_string_buffer(_LONGEST_NAME)
            read_values(program, interface, index, len(asked), asked, len(asked), None, values)
            read_name(program, interface, index, len(name), None, name)
            first_word = [self._first_word(program, name.value)] if interface == _UNIFORM else []
            found.append((name.value.decode(), [*values, *first_word]))
        return found

    def _first_word(self, program: int, name: bytes) -> int:
        words = (c_int * 16)()
        if (location := egl.function("glGetUniformLocation", c_int, c_uint, c_char_p)(program, name)) >= 0:
            egl.function("glGetUniformiv", None, c_uint, c_int, c_void_p)(program, location, words)
        return int(words[0])

    def _new_texture(self, number: int, format: Sequence[Any]) -> None:
        self._objects[number] = Texture(TextureFormat(*format))

    def _new_buffer(self, number: int, size: int) -> None:
        self._objects[number] = self._gl.buffer(reserve=size)

    def _delete(self, number: int) -> None:
        if (found := self._objects.pop(number, None)) is not None:
            found.release()

    def _write(self, number: int, offset: int, data: Any) -> None:
        self._last_seen[number, offset] = np.frombuffer(data, np.uint8)
        if len(data):
            self._objects[number].write(data, offset)
            self._finish()

    def _fill(self, number: int, offset: int, size: int, word: int) -> None:
        chunk = word.to_bytes(4, "little") * (min(size, _CHUNK_BYTES // 4) // 4 + 1)
        for start in range(0, size, len(chunk)):
            self._objects[number].write(chunk[: size - start], offset + start)

    def _copy(self, source: int, target: int, offset: int, size: int) -> None:
        if isinstance(found := self._objects[target], Texture):
            found.load(self._objects[source].glo, offset)
        elif size:
            self._gl.copy_buffer(found, self._objects[source], size, read_offset=offset, write_offset=offset)

    def _read(self, number: int, offset: int, size: int, staged: bool, only_if_changed: bool) -> Any:
        data = np.empty(size, np.uint8)
        if staged:
            self._read_staged(self._objects[number], offset, data)
        elif size:
            self._objects[number].read_into(data.data, size, offset)
        if only_if_changed:
            return b"" if np.array_equal(data, self._last_seen[number, offset]) else data
        self._last_seen[number, offset] = data
        return data

    def _read_staged(self, buffer: moderngl.Buffer, offset: int, data: Array) -> None:
        map_range = egl.function("glMapBufferRange", c_void_p, c_uint, c_ssize_t, c_ssize_t, c_uint)
        for start in range(0, data.size, _CHUNK_BYTES):
            length = min(_CHUNK_BYTES, data.size - start)
            self._gl.copy_buffer(self._staging, buffer, length, read_offset=offset + start)
            egl.function("glBindBuffer", None, c_uint, c_uint)(_COPY_READ_BUFFER, self._staging.glo)
            if not (mapped := map_range(_COPY_READ_BUFFER, 0, length, _MAP_READ_BIT)):
                raise DeviceError("The driver could not map a buffer for reading.")
            memmove(data.ctypes.data + start, mapped, length)
            egl.function("glUnmapBuffer", c_ubyte, c_uint)(_COPY_READ_BUFFER)

    def _prepared(self, step: Step, cleanup: ExitStack) -> Callable[[], None]:
        """Does beforehand whatever can be kept out of the timed part."""
        program, uniforms = self._objects[step.program], []
        blocks = [(self._gl.buffer(data), point) for point, data in step.uniform_blocks]
        binds = [partial(block.bind_to_uniform_block, point) for block, point in blocks]
        buffer_textures = BufferTextures()
        for point, number, offset, size, *texel_format in step.ranges:
            buffer = self._objects[number]
            attach = partial(buffer_textures.bind, buffer.glo) if texel_format else buffer.bind_to_storage_buffer
            binds.append(partial(attach, point, offset, size, *texel_format))
        binds += [partial(self._objects[texture].bind_to_sampler, unit) for unit, texture in step.samplers]
        binds += [partial(self._objects[texture].bind_to_image, unit) for unit, texture in step.images]
        for block, _ in blocks:
            cleanup.callback(block.release)
        for name, doubles, data in step.uniforms:
            # Drivers drop the uniforms that a shader does not use, and the unused end of an array.
            if isinstance(uniform := program.get(name, None), moderngl.Uniform):
                words = _cast(bytes(data), uniform.fmt[-1]) if doubles else data  # type: ignore[attr-defined]
                uniforms.append((uniform, words[: uniform.array_length * uniform.element_size]))  # type: ignore[attr-defined]
        use, glo = egl.function("glUseProgram", None, c_uint), program.glo
        if step.targets:
            launch = drawing([(location, self._objects[texture]) for location, texture in step.targets], cleanup)
        else:
            launch = partial(egl.function("glDispatchCompute", None, c_uint, c_uint, c_uint), *step.groups)
        barriers = _ALL_BARRIERS if step.images else _STORAGE_BARRIER

        def run() -> None:
            for bind in binds:
                bind()
            if program.extra is not uniforms:
                for uniform, words in uniforms:
                    uniform.write(words)
                program.extra = uniforms
            use(glo)
            launch()
            buffer_textures.release()
            self._gl.memory_barrier(barriers)
            if step.flush:
                egl.function("glFlush", None)()

        return run

    def _prepare_all(self, steps: Sequence[Any], cleanup: ExitStack) -> list[Callable[[], None]]:
        cleanup.callback(self._gl.memory_barrier, _ALL_BARRIERS)
        if steps != self._latest[0]:
            prepared = [self._prepared(Step(*step), cleanup) for step in steps]
            if any(Step(*step).uniform_blocks or Step(*step).targets for step in steps):
                return prepared  # their objects go with `cleanup`
            self._latest = steps, prepared
        return self._latest[1]

    def _run(self, steps: Sequence[Any]) -> None:
        with ExitStack() as cleanup:
            for run in self._prepare_all(steps, cleanup):
                run()

    def _time(self, steps: Sequence[Any], gpu: bool, runs: int, samples: int, budget_ns: int, goal_ns: int) -> Any:
        taken: list[Sample] = []
        with ExitStack() as cleanup:
            prepared = self._prepare_all(steps, cleanup)
            self._finish()
            while len(taken) < samples and budget_ns > 0 and not (taken and taken[-1].wall_ns <= goal_ns):
                taken.append(self._sample(prepared * runs, gpu))
                budget_ns -= taken[-1].wall_ns
        return taken

    def _sample(self, prepared: Sequence[Callable[[], None]], gpu: bool) -> Sample:
        query, gpu_ns = c_uint(), c_int64()
        if gpu:
            self._timer("glGenQueries", c_int, c_void_p)(1, byref(query))
            self._disjoint()  # asking clears it
        started, processor_started = time.perf_counter_ns(), time.process_time_ns()
        if gpu:
            self._timer("glBeginQuery", c_uint, c_uint)(_TIME_ELAPSED, query)
        for run in prepared:
            run()
        if gpu:
            self._timer("glEndQuery", c_uint)(_TIME_ELAPSED)
        self._finish()
        times = time.perf_counter_ns() - started, time.process_time_ns() - processor_started
        if gpu:
            self._timer("glGetQueryObjectui64v", c_uint, c_uint, c_void_p)(query, _QUERY_RESULT, byref(gpu_ns))
            self._timer("glDeleteQueries", c_int, c_void_p)(1, byref(query))
        return Sample(*times, gpu_ns.value % 2**60, gpu and self._disjoint())

    def _disjoint(self) -> bool:
        return bool(self._timer_suffix and _integer(_GPU_DISJOINT))
