"""Configure once and run many times, with the data staying on the device."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from workbench.core.errors import ArgumentError
from workbench.core.outcome import Timing
from workbench.core.plan import Plan
from workbench.drivers.commands import Run, Step
from workbench.drivers.dispatch import BoundPlan
from workbench.drivers.tensor import Tensor
from workbench.drivers.timing import Stopwatch
from workbench.glsl.listing import Listing
from workbench.lab.planning import built_in_plan, options_for
from workbench.lab.tuned import ScheduleChoice, resolve_schedule
from workbench.ops.base import Operator
from workbench.ops.catalogue import parse_operator
from workbench.ops.kernels.options import Options, Window, parse_window

_STAGED_NAMES = {"peak": "max", "tmp": "tmp", "sum": "sum"}


class Kernel:
    """An operator bound to tensors. Made by `wb.configure`."""

    def __init__(self, op: Operator, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...], options: Options) -> None:
        self.op, self.inputs, self.outputs, self.device = op, inputs, outputs, inputs[0].device
        self._options = options
        self.plan = self._plan(None)
        # A staged plan owns its intermediates, so that they can be read. Other temporaries are borrowed for each run.
        kept = {name: spec for name, spec in self.plan.temporaries.items() if options.staged and name in _STAGED_NAMES}
        owned = {name: Tensor(spec, self.device) for name, spec in kept.items()}
        if owned:
            owned["sum"].spec = owned["peak"].spec  # the rest of its buffer is the plan's own business
        self.intermediates: Mapping[str, Tensor] = {
            public: owned[name] for name, public in _STAGED_NAMES.items() if name in owned
        }
        self._tensors = dict(zip(self.plan.input_names + self.plan.output_names, inputs + outputs, strict=True)) | owned

    @property
    def output(self) -> Any:
        """The output tensor, or a tuple of them."""
        return self.outputs[0] if len(self.outputs) == 1 else self.outputs

    @property
    def sources(self) -> list[str]:
        """The GLSL of each dispatch, in order."""
        return list(Listing.of(self.op, self._options.math, self.plan).sources)

    def _plan(self, window: Window | None) -> Plan:
        return built_in_plan(self.op, tuple(t.spec for t in self.inputs), replace(self._options, window=window))

    def _window(self, window: Any) -> Window:
        shape = self.outputs[0].shape
        if any(output.shape != shape for output in self.outputs):
            raise ArgumentError(f"{self.op.label} has outputs of different shapes, so it cannot run on a window.")
        picked = parse_window(window, shape)
        for axis in self.op.row_axes(shape):
            if len(picked[axis]) != shape[axis] and all(picked):
                raise ArgumentError(f"The window cuts axis {axis}, which {self.op.label} reduces over. Take it whole.")
        return picked

    def _steps(self, plan: Plan) -> tuple[Step, ...]:
        return BoundPlan(self.device, plan, {name: tensor.buffer for name, tensor in self._tensors.items()}).steps

    def prepare(self) -> Self:
        """Compile and reserve temporaries now, rather than on the first run."""
        with self.device.session as session:
            self._steps(self.plan)
            session.send()
        return self

    def run(self, window: Any = None) -> Any:
        """Compute the output, or only the part that the numpy index `window` picks. Returns `output`."""
        plan = self.plan if window is None else self._plan(self._window(window))
        with self.device.session as session:
            session.add(Run(self._steps(plan)))
            session.send(self.device.timeout)
        return self.output

    def time(self) -> Timing:
        """The warmed-up median and spread of repeated runs. A tensor that is worked on in place gets its data back."""
        overwritten = [(tensor, tensor.numpy()) for tensor in self.inputs if tensor in self.outputs]
        try:
            with self.device.session:
                return Stopwatch(self.device).measure(self._steps(self.plan))
        finally:
            for tensor, data in overwritten:
                tensor.write(data)

    def __repr__(self) -> str:
        specs = ", ".join(str(tensor.spec) for tensor in self.inputs)
        return f"Kernel({self.op!r} on {specs}; {self._options.math}, {len(self.plan.passes)} dispatch(es))"


def sample_us(kernels: Sequence[Kernel], passes: int) -> float:
    """The mean time of one run, when all of `kernels` run in turn, `passes` times over."""
    device = kernels[0].device
    with device.session:
        steps = tuple(step for kernel in kernels for step in kernel._steps(kernel.plan))
        return Stopwatch(device).one_sample_us(steps, passes) / len(kernels)


def configure(
    op: Operator | str,
    *inputs: Tensor,
    out: Tensor | tuple[Tensor | None, ...] | None = None,
    math: str = "careful",
    local_size: Any = None,
    target: str | None = None,
    schedule: ScheduleChoice = None,
    staged: bool = False,
) -> Kernel:
    """Bind `op` to tensors. `out=None` allocates the outputs, and an input given as `out` works in place.

    `local_size` hints the work-group size, and `target` overrides the device's for the default schedule.
    `staged` runs a softmax as three kernels and keeps their `intermediates`.
    """
    op = parse_operator(op)
    given = tuple(out) if isinstance(out, tuple | list) else (out,)
    tensors = [*inputs, *(tensor for tensor in given if tensor is not None)]
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise ArgumentError(f"configure takes tensors, not {type(tensor).__name__}. Wrap arrays as wb.Tensor(x).")
        if tensor.device is not tensors[0].device:
            raise ArgumentError(f"The tensors are on two devices: {tensors[0].device.name} and {tensor.device.name}.")
    if not (status := op.validate(*inputs, out=given)):
        raise ArgumentError(status.reason)
    for position, output in enumerate(given):
        if output in inputs and (position or not op.works_in_place):
            raise ArgumentError(f"Output {position} of {op.label} cannot overwrite an input. Give it another tensor.")
        if output is not None and output in given[:position]:
            raise ArgumentError("Two outputs cannot share a tensor.")
    device, specs = inputs[0].device, op.outputs(*(tensor.spec for tensor in inputs))
    chosen = resolve_schedule(schedule, op, tuple(tensor.spec for tensor in inputs), math, device)
    in_place = any(output in inputs for output in given)
    options = options_for(device, math, chosen.with_local_size(local_size), target, staged=staged, in_place=in_place)
    given += (None,) * (len(specs) - len(given))
    return Kernel(op, inputs, tuple(t or Tensor(spec, device) for t, spec in zip(given, specs, strict=True)), options)
