"""A case: everything that was asked of one row of a results table."""

import math as mathematics
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.core.errors import ArgumentError
from workbench.core.hashing import hash_arrays, hash_text
from workbench.core.limits import require_memory
from workbench.core.spec import Arrays, Shape, Specs, TensorSpec, as_numbers, cast, format_shapes
from workbench.ops.base import Operator
from workbench.ops.kernels.options import Schedule

if TYPE_CHECKING:
    from workbench.glsl.shader import Shader

BUILT_IN = "built-in"
_COPIES = 6  # of the inputs and outputs: uncast, stored, on the device, two runs, and a comparison


@dataclass(frozen=True, eq=False)
class Given:
    """A user's own input arrays, in any real dtype."""

    arrays: Arrays

    @classmethod
    def of(cls, value: Any) -> "Given":
        """From one array, or a tuple with one for each input."""
        return cls(tuple(map(as_numbers, value if isinstance(value, tuple) else (value,))))

    @cached_property
    def hash(self) -> str:
        return hash_arrays(*self.arrays)

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(array.shape for array in self.arrays)


@dataclass(frozen=True, kw_only=True)
class Case:
    op: Operator
    shapes: tuple[Shape, ...]  # of the leading inputs; the operator supplies the others
    dtype: str
    math: str
    input: str  # a pattern, or the name of `given`
    seed: int = 0
    given: Given | None = None
    shader: "Shader | None" = None
    schedule: Schedule = field(default_factory=Schedule)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shader", self.shader or self.op.shader)

    @property
    def dims(self) -> str:
        return format_shapes(*self.shapes)

    @property
    def input_hash(self) -> str:
        return self.given.hash if self.given else ""

    @cached_property
    def case_id(self) -> str:
        """The same on every device. A shader counts by its name, so an edited one still matches its earlier rows."""
        asked = (self.op.params, self.dtype, self.math, self.dims, self.input, self.input_hash, str(self.seed))
        return hash_text(*asked, self.shader.name if self.shader else "", str(self.schedule))

    @cached_property
    def specs(self) -> Specs:
        """Raises `ArgumentError` if the operator cannot take this case."""
        specs = tuple(TensorSpec(shape, self.dtype) for shape in self.op.input_shapes(*self.shapes))
        self.op.outputs(*specs)
        return specs

    @cached_property
    def moved_bytes(self) -> int:
        """The least traffic there can be: each input read once and each output written once."""
        return sum(spec.nbytes for spec in self.specs + self.op.outputs(*self.specs))

    def describe(self) -> dict[str, Any]:
        """The columns of a record that need no run."""
        try:
            shape = self.op.outputs(*self.specs)[0].shape
            axes = self.op.row_axes(shape) or range(len(shape))[-1:]
            row_length = mathematics.prod(shape[axis] for axis in axes)
        except ArgumentError:
            row_length = 0
        return {
            **{
                name: getattr(self, name)
                for name in ("case_id", "dtype", "math", "dims", "input", "seed", "input_hash")
            },
            "op": self.op.label,
            "params": self.op.params,
            "shader": self.shader.name if self.shader else BUILT_IN,
            "schedule": str(self.schedule),
            "row_length": row_length,
        }

    def require_feasible(self) -> None:
        """Raises `ArgumentError` unless the operator takes this case and a run of it fits in memory."""
        require_memory(_COPIES * self.moved_bytes, f"The case {self.dims}")

    def inputs(self) -> tuple[Arrays, Arrays | None]:
        """The inputs as stored, and as they were before the cast if there was one."""
        specs = self.specs
        uncast = self.given.arrays if self.given else ()
        if len(uncast) < len(specs):
            random, pattern = np.random.default_rng(self.seed), "normal" if self.given else self.input
            positions = range(len(uncast), len(specs))
            uncast += tuple(self.op.generate(i, specs[i].shape, pattern, random) for i in positions)
        was_cast = any(array.dtype.name != self.dtype for array in uncast)
        return tuple(cast(array, self.dtype) for array in uncast), uncast if was_cast else None
