"""A sweep as the controls describe it, and the Python call that repeats it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from workbench.core.errors import ArgumentError
from workbench.core.patterns import PATTERNS
from workbench.drivers import discovery
from workbench.lab.case import BUILT_IN
from workbench.ops.base import Operator
from workbench.studies.sweeps.grid import Grid
from workbench.views.calls import operator_source
from workbench.views.explorer.shelf import Shelf

_quoted = partial(json.dumps, ensure_ascii=False)  # JSON's strings and lists are Python's too


def with_imports(code: str) -> str:
    return ("import numpy as np\n" if "np.load(" in code else "") + f"import workbench as wb\n\n{code}"


@dataclass(frozen=True)
class Axes:
    """The arguments of a sweep. Inputs, shaders and devices are named as on the shelf."""

    ops: list[Operator]
    shapes: list[str]  # empty for each operator's own
    dtypes: list[str]
    inputs: list[str]
    math: list[str]
    shaders: list[str]
    seeds: list[int]
    devices: list[str]

    def grid(self, shelf: Shelf) -> Grid:
        for name in self.inputs:
            if name not in PATTERNS and name not in shelf.arrays:
                raise ArgumentError(f"The array {name!r} is not here. Load it, or leave it out.")
        for name in self.shaders:
            if name not in shelf.shaders:
                raise ArgumentError(f"The shader {name!r} is not here. Pass it as in wb.explore(table, shader=mine).")
        arrays = {name: shelf.arrays[name].arrays for name in self.inputs if name in shelf.arrays}
        shaders = [shelf.shaders[name] for name in self.shaders]
        return Grid.of(
            self.ops, self.shapes or None, self.dtypes, arrays or self.inputs, self.math, shaders, self.seeds
        )

    def call(self, shelf: Shelf) -> str:
        """Python that repeats the sweep."""

        def listed(items: Iterable[str], brackets: str = "[]") -> str:
            line = ", ".join(items := list(items))
            body = line if len(line) < 90 else "".join(f"\n        {item}," for item in items) + "\n    "
            return brackets[0] + body + brackets[1]

        arguments = [listed(map(operator_source, self.ops))]
        if self.shapes:
            arguments.append(f"shapes={listed(map(_quoted, self.shapes))}")
        arrays = [f"{_quoted(name)}: {shelf.array_source(name)}" for name in self.inputs if name in shelf.arrays]
        arguments.append(f"dtypes={_quoted(self.dtypes)}")
        arguments.append(f"inputs={listed(arrays, '{}') if arrays else _quoted(self.inputs)}")
        arguments.append(f"math={_quoted(self.math)}")
        if self.shaders != [BUILT_IN]:
            arguments.append(f"shaders={listed(map(shelf.shader_source, self.shaders))}")
        if self.seeds != [0]:
            whole = range(self.seeds[0], self.seeds[0] + len(self.seeds))
            arguments.append(f"seed={whole if len(whole) > 3 and self.seeds == list(whole) else self.seeds}")
        if (devices := list(map(shelf.device_source, self.devices))) != [""]:
            named = [device or discovery.device().name for device in devices]
            arguments.append(f"device={_quoted(named if len(named) > 1 else named[0])}")
        return with_imports("table = wb.sweep(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")")
