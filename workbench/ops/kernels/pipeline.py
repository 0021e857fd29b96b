"""Collects the steps of one operator, or of a chain, into as few kernels as it can."""

import math
from collections.abc import Callable

from workbench.core.plan import Pass, Plan
from workbench.core.spec import Shape, Specs, TensorSpec
from workbench.ops.kernels.kernel import KernelBuilder
from workbench.ops.kernels.map import map_passes
from workbench.ops.kernels.options import Options
from workbench.ops.kernels.rows.passes import row_passes
from workbench.ops.kernels.stages import Operand, RowReduction, Stage

Skeleton = Callable[[KernelBuilder], list[Pass]]


class Pipeline:
    """Carries one value from the first input to the first output.

    The pending kernel is a source, stages, at most one skeleton, and more stages. When the next step
    cannot join it, the value goes through an F32 temporary, so nothing is rounded between stages.
    """

    def __init__(self, inputs: Specs, outputs: Specs, options: Options) -> None:
        self.options = options
        self.stores_f32 = inputs[0].dtype == "float32"
        self._inputs, self._outputs = inputs, outputs
        self._passes: list[Pass] = []
        self._temporaries: dict[str, TensorSpec] = {}
        self._start(Operand("in0", inputs[0]))

    def _start(self, source: Operand) -> None:
        self.shape = source.spec.shape
        self._source: Operand | None = source
        self._skeleton: Skeleton | None = None
        self._before: tuple[Stage, ...] = ()
        self._stages: tuple[Stage, ...] = ()
        self._blocks = 2  # storage blocks that the pending kernel binds

    @property
    def squares_need_scaling(self) -> bool:
        """Whether `careful` must guard squares of the value. Those of an F16 tensor as it was stored always fit F32."""
        plain_f16 = self._is_stored and not self.stores_f32 and not self._passes
        return self.options.math == "careful" and not plain_f16

    @property
    def _is_stored(self) -> bool:
        return not self._stages and self._skeleton is None and self._source is not None

    def temporary(self, name: str, spec: TensorSpec) -> Operand:
        """A scratch buffer. Asking again for a name shares the buffer, at the larger size."""
        self._temporaries[name] = max(self._temporaries.get(name, spec), spec, key=lambda held: held.nbytes)
        return Operand(name, spec)

    def stored(self, dtype: str = "float32") -> Operand:
        """The current value in a buffer. This ends the pending kernel, if there is one."""
        if self._is_stored and self._source and self._source.spec.shape == self.shape:
            return self._source
        link = self.temporary(f"link{len(self._temporaries)}", TensorSpec(self.shape, dtype))
        self._emit(link)
        self._start(link)
        return link

    def _make_room(self, blocks: int) -> None:
        if self._blocks + blocks > self.options.limits.max_blocks:
            self.stored()
        self._blocks += blocks

    def broadcast_to(self, shape: Shape) -> None:
        if shape != self.shape:
            self.stored()
            self.shape = shape

    def stage(self, stage: Stage) -> None:
        """Add an element-wise step. Its operands broadcast to the current shape."""
        self._make_room(len(stage.reads) + len(stage.writes))
        self._stages += (stage,)

    def rows(self, rows: RowReduction, passes: Callable[..., list[Pass]] = row_passes) -> None:
        """Add a reduction along rows. Pending stages are folded in before it."""
        if self._skeleton is not None:
            self.stored()
        self._make_room(max(1, len(rows.statistics)))
        self._before, self._stages = self._stages, ()
        self._skeleton = lambda kernel: passes(kernel, rows)

    def produce(self, shape: Shape, skeleton: Skeleton, reads: int) -> None:
        """Start a kernel whose skeleton gathers from `reads` buffers itself. Get the first from `stored()`."""
        self.shape, self._source, self._skeleton, self._blocks = shape, None, skeleton, reads + 1

    def _emit(self, destination: Operand) -> None:
        if math.prod(self.shape) and all(self.options.window or ()):
            kernel = KernelBuilder(
                options=self.options,
                stores_f32=self.stores_f32,
                shape=self.shape,
                source=self._source,
                before=self._before,
                after=self._stages,
                destination=destination,
                temporary=self.temporary,
            )
            self._passes += (self._skeleton or map_passes)(kernel)

    def finish(self) -> Plan:
        self._emit(Operand("out0", self._outputs[0]))
        return Plan(self._inputs, self._outputs, tuple(self._passes), self._temporaries)
