"""The sum, mean or maximum over any axes."""

import math
from collections.abc import Collection, Sequence
from typing import ClassVar, Literal

import numpy as np

from workbench.core import patterns
from workbench.core.blocks import Block, as_float64, cut
from workbench.core.bounds import Range, Terms
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Arrays, Shape, wrap_axis
from workbench.core.ulp import Format
from workbench.ops.base import Operator
from workbench.ops.errors import ErrorModel
from workbench.ops.faults.pool import reduce_faults
from workbench.ops.kernels.any_axes import lower_total
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.stages import Operand
from workbench.ops.kernels.totals import Total
from workbench.ops.parameters import Whole, operator
from workbench.ops.spatial.images import pick

_TOTALS = {"sum": Total("cells"), "mean": Total("cells", divides=True), "max": Total("max")}


@operator
class Reduce(Operator):
    """The sum, mean or maximum over `axes`, or over every axis if that is None. `keepdims` keeps them at length 1.

    wb.Reduce("mean", axes=(1, 2))
    """

    kind: ClassVar[str] = "reduce"

    mode: Literal["sum", "mean", "max"] = "sum"
    axes: Whole | tuple[Whole, ...] | None = -1
    keepdims: bool = False

    @property
    def label(self) -> str:
        return f"reduce_{self.mode}"

    @classmethod
    def examples(cls) -> Sequence[Operator]:
        return [cls("sum"), cls("mean"), cls("max")]

    def _split(self, shape: Shape) -> tuple[list[int], list[int]]:
        """The axes that are kept, and those that are reduced."""
        given = range(len(shape)) if self.axes is None else self.axes if isinstance(self.axes, tuple) else [self.axes]
        reduced = sorted(wrap_axis(axis, shape) for axis in given)
        if len(set(reduced)) < len(reduced):
            raise ArgumentError(f"axes={self.axes} names an axis of shape {shape} twice.")
        if not all(shape[axis] for axis in reduced):
            raise ArgumentError(f"Shape {shape} is empty along axes={self.axes}, so there is nothing to reduce.")
        return [axis for axis in range(len(shape)) if axis not in reduced], reduced

    def _terms_last(self, x: Array) -> Array:
        """A view of `x` with the output's axes, at least one, and then the reduced ones."""
        kept, reduced = self._split(x.shape)
        return x.transpose(kept + reduced).reshape(
            (self.output_shapes(x.shape)[0] or (1,)) + tuple(x.shape[a] for a in reduced)
        )

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        kept, _ = self._split(shapes[0])
        return (tuple(n if axis in kept else 1 for axis, n in enumerate(shapes[0]) if axis in kept or self.keepdims),)

    def blocks(self, inputs: Arrays, shape: Shape, uncut_axes: Collection[int]) -> list[Block]:
        return cut(shape, uncut_axes, inputs[0].size // max(1, math.prod(shape)))

    def operands(self, inputs: Arrays, block: Block) -> Arrays:
        """Each output's terms, along a further axis."""
        terms = np.ascontiguousarray(as_float64(pick(self._terms_last(inputs[0]), block)))
        return (terms.reshape(*terms.shape[: len(block)], -1),)

    def exact(self, terms: Array) -> Array:
        if self.mode == "max":
            return np.asarray(terms.max(-1))
        return np.asarray(np.einsum("...i->...", terms) / (terms.shape[-1] if self.mode == "mean" else 1))

    def magnitude(self, terms: Array) -> Array | None:
        return None if self.mode == "max" else self.exact(np.abs(terms))

    def scale(self, terms: Array) -> Array:
        """A sum of terms with random signs grows only as the root of their number, and so must its ceiling."""
        if self.mode == "max":
            return super().scale(terms)
        return np.asarray(np.maximum(np.abs(self.exact(terms)), self.exact(np.abs(terms)) / math.sqrt(terms.shape[-1])))

    def formulas(self, terms: Range) -> Sequence[Range]:
        if self.mode != "mean":
            return [(terms.max(-1) if self.mode == "max" else terms.sum(-1)).monotone(lambda end: end[..., 0])]
        # Dividing the sum or each of its terms scales the error of the additions alike.
        low, high = terms.arithmetic.added(terms, lambda values: values.sum(-1))
        count = terms.low.shape[-1]
        mean = Terms(low / count, high / count, self.exact(terms.magnitude))
        return [terms.arithmetic.accumulated(mean, count, ulps=4.5, weight=1 / count)]

    @property
    def errors(self) -> ErrorModel:
        return ErrorModel(faults=reduce_faults, accurate_gap=self._accurate_gap, underflow=self._flushed)

    def _flushed(self, number: Format, terms: Array) -> Array:
        """The most that flushing every subnormal term can change."""
        return np.array(number.tiny * (terms.shape[-1] if self.mode == "sum" else 2))

    def _accurate_gap(self, storage: Format, terms: Array) -> Array | None:
        return np.asarray(2 * self._flushed(storage, terms)) if storage.may_flush and self.mode != "max" else None

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        lower_total(pipeline, self._split(pipeline.shape)[1], _TOTALS[self.mode], self.output_shapes(pipeline.shape)[0])

    def generate(self, position: int, shape: Shape, pattern: str, random: np.random.Generator) -> Array:
        """The terms of one output are one row of the pattern."""
        kept, reduced = self._split(shape)
        rows = patterns.generate(pattern, tuple(math.prod(shape[a] for a in axes) for axes in (kept, reduced)), random)
        return rows.reshape([shape[axis] for axis in kept + reduced]).transpose(np.argsort(kept + reduced))
