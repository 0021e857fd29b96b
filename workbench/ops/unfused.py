"""A chain computed one operator at a time, to compare with its fused form."""

from collections.abc import Sequence
from itertools import islice
from typing import ClassVar

from workbench.ops.base import Operator
from workbench.ops.fused import Fused, fuse
from workbench.ops.kernels.pipeline import Pipeline
from workbench.ops.kernels.stages import Operand
from workbench.ops.parameters import operator


@operator
class Unfused(Fused):
    """The same mathematics as the fused chain. Each stage stores its output in the tensor's dtype."""

    kind: ClassVar[str] = "unfused"

    def __repr__(self) -> str:
        return f"unfused({', '.join(map(repr, self.stages))})"

    @property
    def label(self) -> str:
        return f"unfused {super().label}"

    @classmethod
    def examples(cls) -> Sequence[Operator]:
        return []

    def lower(self, pipeline: Pipeline, operands: Sequence[Operand], side_outputs: Sequence[Operand]) -> None:
        masks = iter(side_outputs)
        for stage, others in self._with_inputs(operands):
            value = pipeline.stored("float32" if pipeline.wide else "float16")
            count = len(stage.output_shapes(value.spec.shape, *(other.spec.shape for other in others))) - 1
            stage.lower(pipeline, others, list(islice(masks, count)))


def unfused(*ops: Operator | str) -> Operator:
    """Like `fuse`, but with kernels of its own for each operator, as a runtime without fusion has."""
    chain = fuse(*ops)
    return Unfused(chain.stages) if isinstance(chain, Fused) else chain
