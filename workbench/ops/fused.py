"""A linear chain of operators, computed in as few kernels as possible."""

from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from workbench.core.blocks import Block
from workbench.core.bounds import Range
from workbench.core.errors import ArgumentError
from workbench.core.spec import Array, Arrays, Shape
from workbench.ops.base import Operator
from workbench.ops.chains import ChainErrors, has_magnitude, steps, with_inputs, with_operands
from workbench.ops.elementwise.activation import Activation
from workbench.ops.elementwise.dropout import Dropout
from workbench.ops.errors import ErrorModel
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.stages import Operand
from workbench.ops.parameters import operator
from workbench.ops.rows.softmax import Softmax

MAX_STAGES = 32


@operator
class Fused(Operator):
    """Each stage's first output feeds the next stage's first input.

    The chain's inputs are the first stage's, then the further inputs of each later stage.
    Its outputs are the last stage's value, then each stage's mask.
    """

    kind: ClassVar[str] = "fused"
    stores_each_stage: ClassVar[bool] = False

    stages: tuple[Operator, ...]

    def __post_init__(self) -> None:
        if not 1 <= len(self.stages) <= MAX_STAGES:
            raise ArgumentError(f"a chain takes 1 to {MAX_STAGES} operators, not {len(self.stages)}")
        first = self.stages[0]
        for position, stage in enumerate(self.stages):
            if stage.side_operators:
                raise ArgumentError(f"{stage.label} with its further outputs cannot join a chain; turn them off")
            if position and not stage.works_in_place:
                raise ArgumentError(f"{stage.label} moves elements about, so it can only start a chain")
            # Such a first stage is judged in blocks of its own, which need not hold a later stage's rows.
            if position and not stage.errors.pointwise and first.errors.rows and not first.works_in_place:
                raise ArgumentError(f"only element-wise operators can follow {first.label} in a chain")

    def __repr__(self) -> str:
        return f"fuse({', '.join(map(repr, self.stages))})"

    @property
    def label(self) -> str:
        return "+".join(stage.label for stage in self.stages)

    @property
    def chain(self) -> tuple[Operator, ...]:
        return self.stages

    @classmethod
    def examples(cls) -> Sequence[Operator]:
        return [cls((Activation("gelu"), Softmax(), Dropout(0.1, mask=False)))]

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "stages": [stage.to_dict() for stage in self.stages]}

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.stages[0].input_names[:1] + tuple(name for stage in self.stages for name in stage.input_names[1:])

    def output_shapes(self, *shapes: Shape) -> tuple[Shape, ...]:
        shape, sides = shapes[0], []
        for position, (stage, others) in enumerate(with_inputs(self.stages, shapes[1:])):
            produced, *more = stage.output_shapes(shape, *others)
            if position and produced != shape:
                raise ArgumentError(f"{stage.label} would turn shape {shape} into {produced} in the middle of a chain.")
            shape = produced
            sides += more
        return shape, *sides

    def row_axes(self, shape: Shape) -> tuple[int, ...]:
        return tuple(sorted({axis for stage in self.stages for axis in stage.row_axes(shape)}))

    def blocks(self, inputs: Arrays, shape: Shape, uncut_axes: Collection[int]) -> list[Block]:
        return self.stages[0].blocks(inputs, shape, uncut_axes)

    def operands(self, inputs: Arrays, block: Block) -> Arrays:
        (first, own), *later = with_operands(self.stages, range(1, len(inputs)))
        cut = dict(zip((0, *own), first.operands(tuple(inputs[i] for i in (0, *own)), block), strict=True))
        for stage, positions in later:
            # The value between stages is never stored, so a broadcast zero stands in for it.
            stand_in = np.zeros((1,) * len(block))
            cut |= zip(positions, stage.operands((stand_in, *(inputs[i] for i in positions)), block)[1:], strict=True)
        return tuple(cut[position] for position in range(len(inputs)))

    def exact(self, *operands: Array) -> Array:
        *_, (last, own) = steps(self.stages, operands)
        return last.exact(*own)

    def magnitude(self, *operands: Array) -> Array | None:
        if not has_magnitude(self.stages[-1]):
            return None
        *_, (last, own) = steps(self.stages, operands)
        return last.magnitude(*own)

    def scale(self, *operands: Array) -> Array:
        return ChainErrors(self).scale(*operands)

    def formulas(self, *operands: Range) -> Sequence[Range]:
        return [ChainErrors(self).drifted((), *operands)]

    @property
    def errors(self) -> ErrorModel:
        return ChainErrors(self).model()

    def draws(self, shape: Shape) -> Arrays:
        return tuple(kept for stage in self.stages for kept in stage.draws(shape))

    def side_references(self, inputs: Arrays, draws: Arrays) -> Arrays:
        drawing = zip((stage for stage in self.stages if stage.errors.mask), draws, strict=True)
        return tuple(mask for stage, kept in drawing for mask in stage.side_references((), (kept,)))

    @property
    def works_in_place(self) -> bool:
        return self.stages[0].works_in_place

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        masks = iter(side_outputs)
        for stage, others in with_inputs(self.stages, operands):
            if self.stores_each_stage:
                pipeline.stored("float32" if pipeline.stores_f32 else "float16")
            count = len(stage.output_shapes(pipeline.shape, *(other.spec.shape for other in others))) - 1
            stage.lower(pipeline, others, list(islice(masks, count)))

    def default_shapes(self) -> Sequence[tuple[Shape, ...]]:
        first = self.stages[0]
        return super().default_shapes() if first.works_in_place else first.default_shapes()

    def input_shapes(self, *given: Shape) -> tuple[Shape, ...]:
        shapes, shape = given[:1], given[0]
        for stage, others in with_inputs(self.stages, given[1:]):
            own = stage.input_shapes(shape, *others)
            shapes += own[1:]
            if not stage.works_in_place:
                shape = stage.output_shapes(*own)[0]
        return shapes

    def generate(self, position: int, shape: Shape, pattern: str, random: np.random.Generator) -> Array:
        for stage, positions in with_inputs(self.stages, range(1, len(self.input_names))):
            if position in positions:
                return stage.generate(1 + positions.index(position), shape, pattern, random)
        first = self.stages[0]
        return (
            super().generate(0, shape, pattern, random)
            if first.works_in_place
            else first.generate(0, shape, pattern, random)
        )
