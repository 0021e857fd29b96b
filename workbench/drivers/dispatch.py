"""Turns a plan's buffers, textures and passes into commands. Everything here runs inside `with device.session:`."""

from collections.abc import Mapping

import numpy as np

from workbench.core.errors import DeviceError
from workbench.core.plan import Binding, Pass, Plan, Source, Template
from workbench.core.spec import Array, TensorSpec
from workbench.drivers import textures
from workbench.drivers.commands import Copy, Fill, Read, Run, Step, Write
from workbench.drivers.device import Device
from workbench.drivers.session import Buffer, Program, Reply

GUARD_BYTES = 4096  # on either side of the data of every buffer; also lets kernels load whole vectors at the end
_TEXEL_FORMATS = {"R32F": 0x822E, "RGBA32F": 0x8814, "R32UI": 0x8236, "RG32UI": 0x823C}


def new_buffer(device: Device, spec: TensorSpec) -> Buffer:
    return device.session.borrow(spec.nbytes + 2 * GUARD_BYTES)


def write(device: Device, buffer: Buffer, array: Array) -> Reply:
    return device.session.add(Write(buffer.number, GUARD_BYTES, np.ascontiguousarray(array).reshape(-1).view(np.uint8)))


def read(device: Device, buffer: Buffer, size: int, start: int = 0, *, only_if_changed: bool = False) -> Reply:
    """`start` counts bytes from the data's start.

    A GPU's buffers are staged. NVIDIA's driver moves one that is mapped for reading into host memory: kernels on it
    then run 40 times slower, and a read just after the move can return stale bytes.
    """
    return device.session.add(Read(buffer.number, GUARD_BYTES + start, size, not device.software, only_if_changed))


def as_array(reply: Reply, spec: TensorSpec) -> Array:
    return np.frombuffer(reply.answer.value, spec.dtype).reshape(spec.shape)


def program(device: Device, code: Template | Source, *, optional: bool = False) -> Program:
    # llvmpipe's first dispatch would otherwise count its compiling against the time-out.
    return device.session.program(code, warm_up="llvmpipe" in device.name, optional=optional)


class BoundPlan:
    """A plan with its programs, buffers and textures, checked against the device's limits.

    It borrows whatever it is not given. With `optional`, a program that does not compile raises nothing.
    """

    def __init__(
        self,
        device: Device,
        plan: Plan,
        buffers: Mapping[str, Buffer] | None = None,
        given_textures: Mapping[str, int] | None = None,
        *,
        optional: bool = False,
    ) -> None:
        self.device, self.plan, self.specs = device, plan, plan.buffers
        self.buffers, self.textures = dict(buffers or {}), dict(given_textures or {})
        for name, spec in self.specs.items():
            if name in plan.textures and name not in self.textures:
                self.textures[name] = device.session.texture(textures.format_of(device, plan.textures[name], spec))
            if name not in self.buffers:
                self.buffers[name] = new_buffer(device, spec)
        self.programs = [program(device, step.program, optional=optional) for step in plan.passes]
        self.steps = tuple(map(self._step, plan.passes, self.programs))

    def _step(self, step: Pass, compiled: Program) -> Step:
        limit = self.device.limits.max_groups
        if any(count > most for count, most in zip(step.groups, limit, strict=True)):
            raise DeviceError(f"{step.groups} work groups is past this device's limit of {limit}.")
        for name in step.targets.values():
            textures.require_drawable(self.device, self.plan.textures[name], self.specs[name])
        units = tuple((name, False, unit.to_bytes(4, "little")) for unit, name in enumerate(step.samplers))
        return Step(
            program=compiled.number,
            groups=step.groups,
            ranges=tuple(map(self._range, step.bindings)),
            uniforms=step.encoded_uniforms + units,
            uniform_blocks=tuple(step.uniform_blocks.items()),
            samplers=tuple((unit, self.textures[name]) for unit, name in enumerate(step.samplers.values())),
            images=tuple((unit, self.textures[name]) for unit, name in step.images.items()),
            targets=tuple((location, self.textures[name]) for location, name in step.targets.items()),
            # A phone resets a GPU that spends seconds on one submission.
            flush=self.device.description.target == "mobile" and len(self.plan.passes) > 1,
        )

    def _range(self, binding: Binding) -> tuple[int, ...]:
        most = self.device.limits.max_block_bytes
        size = self.specs[binding.buffer].nbytes - binding.offset if binding.size is None else binding.size
        if size > most:
            raise DeviceError(f"A storage block of {size:,} bytes is past this device's limit of {most:,}.")
        if binding.size is None:
            size = min(most, (size + GUARD_BYTES) // 16 * 16)
        span = binding.point, self.buffers[binding.buffer].number, GUARD_BYTES + binding.offset, size
        return (*span, _TEXEL_FORMATS[binding.texel_format]) if binding.texel_format else span

    def _copy(self, source: str, target: int) -> None:
        self.device.session.add(Copy(self.buffers[source].number, target, GUARD_BYTES, self.specs[source].nbytes))

    def _load_texture(self, name: str) -> None:
        if name in self.textures:
            self._copy(name, self.textures[name])

    def write(self, name: str, array: Array) -> Reply:
        reply = write(self.device, self.buffers[name], array)
        self._load_texture(name)
        return reply

    def fill(self, name: str, word: int) -> None:
        """The data and its guard zones."""
        self.device.session.add(Fill(self.buffers[name].number, 0, self.specs[name].nbytes + 2 * GUARD_BYTES, word))
        self._load_texture(name)

    def start_in_place(self) -> None:
        for output, source in self.plan.in_place.items():
            self._copy(source, self.buffers[output].number)
            self._load_texture(output)

    def read(self, name: str, *, only_if_changed: bool = False) -> Reply:
        if name in self.textures:
            passes = textures.reading_passes(name, self.plan.textures[name], self.specs[name])
            self.device.session.add(Run(tuple(self._step(step, program(self.device, step.program)) for step in passes)))
        return read(self.device, self.buffers[name], self.specs[name].nbytes, only_if_changed=only_if_changed)
