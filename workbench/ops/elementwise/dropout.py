"""Dropout, forward and backward."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from workbench.core import patterns
from workbench.core.blocks import BLOCK_ELEMENTS, in_parallel
from workbench.core.bounds import Range, where
from workbench.core.errors import ArgumentError
from workbench.core.philox import philox, seed_key
from workbench.core.spec import Array, Arrays, Shape, ceil_div
from workbench.ops.base import Operator
from workbench.ops.errors import ErrorModel, RandomMask
from workbench.ops.families import Elementwise
from workbench.ops.faults.elementwise import dropout_faults
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.stages import Argument, Operand, Position, SideOutput, Stage
from workbench.ops.parameters import Real, Whole, f32, operator


@operator
class Dropout(Elementwise):
    """Zeroes each element with chance `ratio` and scales the others by 1 / (1 - ratio).

        wb.check(wb.Dropout(0.1, seed=7), shape=(8, 1000))

    Forward draws the mask from `seed`, and also returns it unless `mask` is false.
    Backward takes the mask as a second input, and keeps the elements where it is not 0.
    """

    kind: ClassVar[str] = "dropout"

    ratio: Annotated[Real, Field(ge=0, le=1)] = 0.5
    seed: Annotated[Whole, Field(ge=0, lt=2**64)] = 0
    forward: bool = True
    mask: bool = True

    @property
    def label(self) -> str:
        return "dropout" if self.forward else "dropout_backward"

    @classmethod
    def examples(cls) -> Sequence[Operator]:
        return [cls(), cls(forward=False)]

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("x",) if self.forward else ("gradient", "mask")

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        if shapes[-1] != shapes[0]:
            raise ArgumentError(f"The mask has shape {shapes[-1]} and the gradient {shapes[0]}. They must match.")
        return shapes[:1] * (2 if self.forward and self.mask else 1)

    @property
    def _gain(self) -> float:
        return 0.0 if f32(self.ratio) == 1 else 1 / (1 - f32(self.ratio))

    @property
    def _threshold(self) -> int:
        return math.ceil(f32(self.ratio) * 2**31)

    @property
    def errors(self) -> ErrorModel:
        mask = RandomMask(f32(self.ratio), self.seed, self.mask) if self.forward else None
        return replace(
            super().errors,
            proportional=True,
            mask=mask,
            other_references=lambda storage, x, mask: [] if np.isfinite(x).all() else [self.as_product(x, mask)],
            faults=dropout_faults,
        )

    def as_product(self, x: Array, mask: Array) -> Array:
        """ONNX and PyTorch multiply by the mask, which makes NaN of a dropped infinity or NaN."""
        return np.asarray(x * (mask != 0) * self._gain) if self._gain else self.exact(x, mask)

    def exact(self, x: Array, mask: Array) -> Array:
        kept = (mask != 0) & (self._gain != 0)
        if np.isfinite(x).all():  # a product is then the same, and has no branch to mispredict
            return np.asarray(x * (kept * self._gain) + 0.0)
        return np.where(kept, x * self._gain, 0.0)

    def formulas(self, x: Range, mask: Range) -> Sequence[Range]:
        kept, zero = (mask.magnitude != 0) & (self._gain != 0), x.arithmetic.value(0.0)
        chance = 1 - x.arithmetic.value(f32(self.ratio))
        return [where(kept, scaled, zero) for scaled in (x * self._gain, x / chance)]

    def draws(self, shape: Shape) -> Arrays:
        """Element i is kept if the top 31 bits of word i % 4 of Philox counter i // 4 reach the threshold."""
        if not self.forward:
            return ()
        size = math.prod(shape)
        kept = np.empty((ceil_div(size, 4), 4), bool)

        def fill(first: int) -> None:
            counters = np.arange(first, min(len(kept), first + BLOCK_ELEMENTS // 2))
            words = philox((counters, 0, 0, 0), seed_key(self.seed))
            kept[first : first + len(counters)] = words >> 1 >= self._threshold

        in_parallel(fill, range(0, len(kept), BLOCK_ELEMENTS // 2))
        return (kept.reshape(-1)[:size].reshape(shape),)

    def side_references(self, inputs: Arrays, draws: Arrays) -> Arrays:
        return tuple(kept.astype(np.float64) for kept in draws if self.mask)

    def generate(self, position: int, shape: Shape, pattern: str, random: np.random.Generator) -> Array:
        if position:
            return np.asarray(random.random(shape) >= self.ratio, np.float32)
        return patterns.generate(pattern, shape, random)

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        if not self.forward:
            pipeline.stage(
                Stage("functors/dropout.glsl", "dropout_backward", {"mask": operands[0], "gain": self._gain})
            )
            return
        arguments: dict[str, Argument] = {"quad": Position.QUAD, "key": seed_key(self.seed)}
        arguments |= {"threshold": self._threshold, "gain": self._gain}
        if self.mask:
            arguments["mask"] = SideOutput(side_outputs[0])
        pipeline.stage(Stage("functors/dropout_forward.glsl", "dropout", arguments))
