"""What an explorer can choose from: the catalogue, and the user's own operators, arrays, shaders and devices."""

import itertools
import json
from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from IPython.core.getipython import get_ipython

from workbench.core.errors import ArgumentError
from workbench.core.patterns import PATTERNS
from workbench.core.record import Record
from workbench.core.spec import parse_shapes
from workbench.drivers import discovery
from workbench.drivers.device import Device
from workbench.glsl.shader import Shader
from workbench.lab.case import BUILT_IN, Case, Given
from workbench.lab.samples import real_tensors
from workbench.ops.base import Operator
from workbench.ops.catalogue import operators, parse_operator
from workbench.ops.kernels.options import Schedule
from workbench.store.arrays import load_arrays
from workbench.views.explorer.rows import StageRecord
from workbench.views.tables import short_name

UNNAMED = "..."  # in a call, for the user to fill in where no variable holds an array or a shader
MATH_HINTS = {
    "careful": "F32 with formulas chosen for accuracy: how good can it be?",
    "highp": "F32 with the textbook formula: what does an ordinary kernel get?",
    "mediump": "The driver's own mediump: what does this device really do?",
    "mixed": "Every operation rounded to F16, with sums in F32",
    "half": "Every operation rounded to F16, sums included",
}


def _variables() -> Mapping[str, Any]:
    shell = get_ipython()
    return shell.user_ns if shell else {}


def _variable_holding(value: object) -> str:
    """The notebook's name for `value`, which may be an entry of a dict."""
    variables = {name: held for name, held in list(_variables().items()) if name[0] != "_"}
    direct = (name for name, held in variables.items() if held is value)
    dicts = ((name, held) for name, held in variables.items() if type(held) is dict and name != "Out")
    entries = (
        f"{name}[{key!r}]" for name, held in dicts for key in list(held) if held[key] is value and isinstance(key, str)
    )
    return next(itertools.chain(direct, entries), UNNAMED)


def _source_of(given: Given) -> str:
    joined = ", ".join(map(_variable_holding, given.arrays))
    return joined if len(given.arrays) == 1 else f"({joined})"


def _unused(name: str, taken: Container[str]) -> str:
    numbered = (f"{name} ({number})" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


class Shelf:
    """No entry is ever replaced, so a name stands for the same thing in every row and menu."""

    def __init__(self) -> None:
        self._own_operators: dict[str, Operator] = {}
        self.shaders: dict[str, Shader | None] = {BUILT_IN: None}
        self.arrays: dict[str, Given] = {}
        self._sources: dict[str, str] = {}  # the Python that gave each
        self.successors: dict[str, str] = {}  # for an array whose variable or file has changed, the newer one
        self.devices: dict[str, Device | str] = {}  # a phone is only connected to once it is chosen

    def add_usual(self) -> None:
        """The real tensors and this machine's devices. They come after the user's own, which keep their names."""
        self.add_arrays({name: (Given.of(x), f"wb.real_tensors()[{name!r}]") for name, x in real_tensors().items()})
        for device in discovery.devices():
            self.add_device(device)

    def add_device(self, device: Device) -> str:
        """Returns its name in the menus."""
        known = (name for name, each in self.devices.items() if getattr(each, "selector", each) == device.selector)
        name = next(known, None) or _unused(short_name("device", device.name), self.devices)
        self.devices.setdefault(name, device)
        return name

    def device_named(self, name: str) -> str | None:
        """The entry for the device that a row names, if it is here."""
        opened = {entry: each for entry, each in self.devices.items() if isinstance(each, Device)}
        return next((entry for entry, device in opened.items() if device.name == name), None)

    def open_device(self, entry: str) -> Device:
        self.devices[entry] = device = discovery.device(self.devices[entry])
        return device

    def add_phones(self) -> None:
        """Those that are attached now."""
        if not (attached := discovery.attached()):
            raise ArgumentError("No phone is attached. `workbench devices` says what to check.")
        known = {getattr(each, "selector", each) for each in self.devices.values()}
        self.devices |= {f"{label} ({selector})": selector for selector, label in attached if selector not in known}

    def device_source(self, name: str) -> str:
        """What `device=` takes for it in another process, or "" for the device that is used anyway."""
        device = self.devices[name]
        if isinstance(device, str):
            return device
        if device.description.remote:
            return device.selector
        return "" if device is discovery.device() else device.name

    def operators(self) -> dict[str, Operator]:
        """By label, in alphabetical order. Read anew each time, since users define operators as they go."""
        return dict(sorted((self._own_operators | operators()).items()))

    def add_operator(self, op: Operator) -> None:
        self._own_operators |= {each.label: each for each in (op, *op.chain)}

    def add_shader(self, op: Operator, shader: Shader | None) -> str:
        """Returns its name. The shader that a user's operator carries is that operator's built-in one."""
        if shader is None or shader is op.shader:
            return BUILT_IN
        self.shaders[shader.name] = shader
        return shader.name

    def array_name(self, asked: str, array_hash: str) -> str:
        """The name that an array has here, or would get: a number is added if `asked` stands for something else."""
        others = {name for name, given in self.arrays.items() if given.hash != array_hash}
        return _unused(f"{asked} (array)" if asked in PATTERNS else asked, others)

    def add_arrays(self, found: Mapping[str, tuple[Given, str]]) -> list[str]:
        """Takes each array with the Python that gives it, if known. Returns their names."""
        names = []
        for asked, (given, known_source) in found.items():
            name = self.array_name(asked, given.hash)
            if name not in self.arrays:
                # A copy, since a cell may change the array while a case is running on it.
                self.arrays[name] = Given(tuple(array.copy() for array in given.arrays))
            self._sources[name] = source = known_source or self._sources.get(name) or _source_of(given)
            for other, array in self.arrays.items():
                if self._sources[other] == source != UNNAMED and array.hash != given.hash:
                    self.successors[other] = name
            names.append(name)
        return names

    def array_source(self, name: str) -> str:
        """The Python that gives this array, unless its variable or file has changed since it was loaded."""
        source, array = self._sources[name], self.arrays[name]
        with suppress(Exception):  # the variable may be gone, or hold anything
            if source.startswith("wb.") or Given.of(eval(source, {**_variables(), "np": np})).hash == array.hash:
                return source
        return UNNAMED

    def load(self, text: str) -> list[str]:
        """Add a notebook variable or a file's arrays. Several joined by `;` are the inputs of one case."""
        parts = [self._find(part.strip().strip("'\"")) for part in text.split(";") if part.strip()]
        if len(parts) < 2:
            return self.add_arrays(parts[0]) if parts else []
        if any(len(part) > 1 for part in parts):
            raise ArgumentError("Each entry joined by ';' must be one array, and one of these holds several.")
        entries = [entry for part in parts for entry in part.values()]
        given = Given(tuple(array for each, _ in entries for array in each.arrays))
        source = f"({', '.join(source for _, source in entries)})"
        return self.add_arrays({"; ".join(name for part in parts for name in part): (given, source)})

    @staticmethod
    def _find(text: str) -> dict[str, tuple[Given, str]]:
        if text in (variables := _variables()):
            if isinstance(held := variables[text], Mapping) and held:
                return {str(key): (Given.of(held[key]), f"{text}[{key!r}]") for key in held}
            return {text: (Given.of(held), text)}
        path = Path(text).expanduser()
        if path.suffix.lower() not in (".npy", ".npz") and not path.exists():
            raise ArgumentError(f"There is no variable or file named {text!r}. For an expression, assign it first.")
        arrays, call = load_arrays(path), f"np.load({str(path)!r})"
        zipped = path.suffix.lower() == ".npz" or list(arrays) != [path.stem]
        return {name: (Given.of(x), f"{call}[{name!r}]" if zipped else call) for name, x in arrays.items()}

    def shader_source(self, name: str) -> str:
        return "None" if (shader := self.shaders[name]) is None else _variable_holding(shader)

    def case_of(self, row: Record) -> Case:
        """The case behind a row of a results table."""
        if isinstance(row, StageRecord):
            raise ArgumentError(
                f"This row is the stage {row.stage!r} of a staged softmax, which the explorer cannot run. "
                "Call wb.check_stages to run it again."
            )
        if row.shader == "external":
            raise ArgumentError(
                "This row judged an external output, which a table does not hold. "
                "Pass the result itself, as in wb.explore(wb.judge(...))."
            )
        op = parse_operator(row.params)
        if row.shader not in self.shaders and not (op.shader and op.shader.name == row.shader):
            raise ArgumentError(
                f"This row's output came from {row.shader!r}, which is not here. "
                "To open a shader's rows, pass it as in wb.explore(table, shader=mine)."
            )
        given = None
        if row.input_hash:
            given = next((each for each in self.arrays.values() if each.hash == row.input_hash), None)
            if given is None:
                raise ArgumentError(f"This row ran on the array {row.input!r}. Load that array, then open it again.")
        shader, schedule = self.shaders.get(row.shader), Schedule()
        try:
            if row.schedule and (tuned := shader or op.shader):  # a tuner's row: its defines, or else its schedule
                shader = tuned.with_defines(json.loads(row.schedule)).renamed(f"{tuned.name} {row.schedule}")
            elif row.schedule:
                schedule = Schedule(**json.loads(row.schedule))
        except (json.JSONDecodeError, TypeError) as error:
            raise ArgumentError(f"This row's schedule, {row.schedule!r}, is not one that wb.tune writes.") from error
        return Case(
            op=op,
            shapes=parse_shapes(row.dims),
            dtype=row.dtype,
            math=row.math,
            input=row.input,
            seed=row.seed,
            given=given,
            shader=shader,
            schedule=schedule,
        )
