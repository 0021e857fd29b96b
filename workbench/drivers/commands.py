"""The few commands that a device carries out, whether it is in this process, in a worker or on another machine.

They hold only numbers, text and bytes, and decide nothing. The caller chooses the number of each new object.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class Describe(NamedTuple):
    """Gives the vendor, renderer, version and extensions, the timer's bits, and the value of each name (or 0)."""

    integers: tuple[int, ...]
    triples: tuple[int, ...]


class Compile(NamedTuple):
    program: int
    text: str
    vertex: str  # with this, `text` is a fragment shader
    warm_up: bool  # dispatch no groups, for a driver that makes its machine code at the first dispatch


class ListResources(NamedTuple):
    """Gives the name and the properties of each resource, as glGetProgramResourceiv has them.

    After those of a uniform comes its first word, which for a sampler or an image is its unit.
    """

    program: int
    interface: int
    properties: tuple[int, ...]


class NewBuffer(NamedTuple):
    buffer: int
    size: int


class TextureFormat(NamedTuple):
    """In GL's own numbers."""

    target: int
    sized: int
    extent: tuple[int, int, int]
    components: int
    type: int
    filter: int


class NewTexture(NamedTuple):
    texture: int
    format: TextureFormat


class Delete(NamedTuple):
    number: int


class Write(NamedTuple):
    buffer: int
    offset: int
    data: Any


class Fill(NamedTuple):
    buffer: int
    offset: int
    size: int
    word: int  # 32 bits, repeated


class Copy(NamedTuple):
    """From a buffer to the same place in another buffer, or to the whole of a texture."""

    source: int
    target: int
    offset: int
    size: int


class Read(NamedTuple):
    buffer: int
    offset: int
    size: int
    staged: bool  # copy to a buffer that shaders never touch, and map that
    # Give no bytes if they are those of this batch's last Write, or other Read, at that place.
    only_if_changed: bool = False


class Step(NamedTuple):
    """One dispatch, or one draw if it has targets, followed by a memory barrier."""

    program: int
    groups: tuple[int, int, int]
    ranges: tuple[tuple[int, ...], ...]  # binding point, buffer, offset and size; for a buffer texture, then its format
    uniforms: tuple[tuple[str, bool, bytes], ...]  # as in Pass.encoded_uniforms
    uniform_blocks: tuple[tuple[int, bytes], ...]
    samplers: tuple[tuple[int, int], ...]  # unit and texture
    images: tuple[tuple[int, int], ...]  # unit and texture
    targets: tuple[tuple[int, int], ...]  # location and texture
    flush: bool  # hand it to the GPU before the next step is queued


class Run(NamedTuple):
    """Need not wait for the steps to finish."""

    steps: tuple[Step, ...]


class Time(NamedTuple):
    """Gives up to `samples` of `Sample`, each of `runs` runs from an idle device."""

    steps: tuple[Step, ...]
    use_gpu_timer: bool
    runs: int = 1
    samples: int = 1
    budget_ns: int = 2**60  # stop once this much wall time is spent
    goal_ns: int = 0  # stop after a sample whose wall time is as short as this


class Sample(NamedTuple):
    wall_ns: int
    processor_ns: int
    gpu_ns: int
    disjoint: bool  # the driver says that `gpu_ns` means nothing


# On the wire, a command's code is its place here. remote/runner.c has the same order.
Command = Describe | Compile | ListResources | NewBuffer | NewTexture | Delete | Write | Fill | Copy | Read | Run | Time


class Answer(NamedTuple):
    value: Any
    elapsed_ns: int  # on the device
    gl_error: int
    failure: str  # a compile log, or whatever else went wrong


class Backend(Protocol):
    """An open context."""

    @property
    def alive(self) -> bool: ...

    def execute(self, batch: Sequence[Command], timeout: float | None) -> list[Answer]:
        """One round trip. A command that fails does not stop the others. `timeout` is the seconds for one run."""

    def close(self) -> None:
        """May be called from any thread."""


class Stopped(Exception):
    """Another thread stopped the device. This says nothing about the case, so it never becomes a verdict."""
