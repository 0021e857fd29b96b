"""Runs and judges an activation on every input of a dtype. An input is named by its bit pattern."""

import math as mathematics
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from workbench.core.blocks import BLOCK_ELEMENTS, in_parallel
from workbench.core.errors import ArgumentError
from workbench.core.plan import Binding, Pass, Plan, Template
from workbench.core.progress import progress_bar
from workbench.core.spec import Array, Shape, TensorSpec, ceil_div, parse_dtype, parse_shape
from workbench.drivers import discovery
from workbench.drivers.device import Device
from workbench.drivers.runner import run_guarded, run_once
from workbench.glsl.shader import Shader
from workbench.judging.causes.memory import explain_memory_fault
from workbench.judging.claim import Claim
from workbench.judging.rules import accurate_limit, rule
from workbench.judging.summary import ErrorSummary
from workbench.lab.case import BUILT_IN
from workbench.lab.checking import math_for, shader_for
from workbench.lab.planning import built_in_plan, options_for
from workbench.ops.base import Operator
from workbench.ops.catalogue import parse_operator
from workbench.ops.custom import Custom
from workbench.ops.elementwise.dropout import Dropout
from workbench.ops.families import Elementwise
from workbench.studies.exhaustive_report import Encoding, Exhaustion, Findings

_BATCH = 2**22
# With 32 invocations in a group, still under the 65,535 groups that GLES promises. It is brief on a phone too.
_SMALL_BATCH = 2**20
_FILLED_BY_GROUP = 4 * 8 * 128


@dataclass(frozen=True)
class _Job:
    op: Operator
    encoding: Encoding
    math: str
    shader: Shader | None
    device: Device
    shape: Shape  # of each dispatch

    def run(self, batch: range) -> tuple[Array, Array, str]:
        """The inputs, their outputs, and any memory fault. A short batch is filled up with the inputs after it."""
        spec = TensorSpec(self.shape, self.encoding.dtype)
        x = self.encoding.values(batch.start, spec.size).reshape(self.shape)
        fault = ""
        if self.shader:
            outcome = run_guarded(self.device, self.shader.plan(self.op, (spec,), self.device), (x,), timed=False)
            (y,) = outcome.outputs
            fault = explain_memory_fault(outcome.faults, (x,), (y,)) if outcome.faults else ""
        else:
            plan = built_in_plan(self.op, (spec,), options_for(self.device, self.math))
            filled = spec.dtype == "float32"
            (y,) = run_once(self.device, _self_filling(plan, batch.start) if filled else plan, () if filled else (x,))
        return x.reshape(-1)[: len(batch)], y.reshape(-1)[: len(batch)], fault

    def check(self, batch: range) -> dict[int, Findings]:
        """What was found in each range of inputs that the batch touches."""
        x, y, fault = self.run(batch)
        claim, found = Claim(self.op, (x,), y, self.math), dict[int, Findings]()
        for number, part in self.encoding.ranges_in(batch):
            findings = found[number] = Findings(part, fault)
            for piece in _pieces(part, BLOCK_ELEMENTS):
                block = slice(piece.start - batch.start, piece.stop - batch.start)
                measured = claim.measure((block,))
                tally = ErrorSummary.of(measured)
                if measured.max_ulp and (inaccurate := measured.gap > accurate_limit(claim, measured)).any():
                    few = claim.isolated(measured, measured.gathered(inaccurate))  # every one, with no screen
                    ruling = rule(claim, few or measured, together=False)
                    tally.worst_inaccurate, tally.worst_wrong = measured.element(inaccurate), ruling.worst_wrong
                if tally.max_ulp > findings.tally.max_ulp or not findings.worst:
                    findings.worst = measured.element()
                    findings.worst_input = float(x[findings.worst.index])
                findings.tally.absorb(tally)
                if tally.worst_wrong and findings.tally.worst_wrong is tally.worst_wrong:
                    findings.wrong_input = float(x[tally.worst_wrong.index])
                if tally.worst_inaccurate:
                    findings.inaccurate.add(inaccurate, piece.start, self.encoding.shortest)
                if tally.worst_wrong:
                    findings.wrong.add(ruling.found.in_block(ruling.wrong), piece.start, self.encoding.shortest)
                if tally.swallowed and findings.swallowed_input is None:
                    findings.swallowed_input = float(x[tally.swallowed.index])
        return found


def _self_filling(plan: Plan, first: int) -> Plan:
    """`plan`, making its own input. The judge makes its copy apart, so a mistake here cannot pass unseen."""
    (spec,) = plan.inputs
    fill = Pass(
        Template("probes/every_input.comp"),
        (ceil_div(spec.size, _FILLED_BY_GROUP), 1, 1),
        (Binding(0, "in0"), Binding(1, "out0")),
        {"first": first, "quads": ceil_div(spec.size, 4)},
    )
    return replace(plan, inputs=(), passes=(fill, *plan.passes), temporaries={"in0": spec, **plan.temporaries})


def _pieces(bits: range, size: int) -> Iterator[range]:
    return (range(start, stop) for start, stop in pairwise([*range(bits.start, bits.stop, size), bits.stop]))


def _require_activation(op: Operator) -> None:
    for stage in op.chain:
        elementwise = stage.definition.axes == () if isinstance(stage, Custom) else isinstance(stage, Elementwise)
        if not elementwise or isinstance(stage, Dropout) or len(stage.input_names) != 1:
            raise ArgumentError(
                f"An exhaustive check takes an activation or a chain of them. The output of {stage.label} depends "
                "on more than one input element, so there are too many inputs to try. Use wb.sweep."
            )


def _parse_between(between: Any) -> tuple[float, float]:
    try:
        low, high = map(float, between.split(",") if isinstance(between, str) else between)
    except (TypeError, ValueError):
        low = high = mathematics.nan
    if not low <= high:
        raise ArgumentError(f"between takes the least and the greatest input, as in (-8, 8), not {between!r}.")
    return low, high


def exhaustive(
    op: Operator | str,
    dtype: Any = None,
    math: str | None = None,
    *,
    shader: Shader | None = None,
    device: discovery.DeviceChoice = None,
    between: Any = None,
    shape: Any = None,
    progress: bool = True,
) -> Exhaustion:
    """Run and judge an activation, or a chain of them, on all 65,536 F16 inputs or all 2³² F32 inputs.

    `dtype` defaults to the shader's, or else to F16. `between=(low, high)` keeps to those inputs, both included.
    Inputs go to the device in flat batches; for a `shader` that expects rows, give the `shape` of a batch.
    """
    started, op = time.perf_counter(), parse_operator(op)
    _require_activation(op)
    shader = shader_for(op, shader)
    encoding = Encoding(parse_dtype(dtype or (shader and shader.dtype_for(op)) or "float16"))
    covered = encoding.everything if between is None else encoding.between(*_parse_between(between))
    if not (count := sum(map(len, covered))):
        raise ArgumentError(f"No {encoding.dtype} value lies between {between}.")
    opened = discovery.device(device)
    size = min(
        _SMALL_BATCH if shader or opened.target == "mobile" else _BATCH, 1 << (max(map(len, covered)) - 1).bit_length()
    )
    spec = TensorSpec((max(size, 1024),) if shape is None else parse_shape(shape), encoding.dtype)
    if not 0 < spec.size <= 4 * _BATCH:
        raise ArgumentError(f"A batch holds 1 to {4 * _BATCH:,} elements, and shape {spec.shape} has {spec.size:,}.")
    job = _Job(op, encoding, math_for(math, shader), shader, opened, spec.shape)

    ranges = dict[int, Findings]()
    shown = progress and count > _BATCH
    with progress_bar(total=count, desc=op.label, unit=" inputs", unit_scale=True, delay=1, shown=shown) as bar:

        def check(batch: range) -> dict[int, Findings]:
            found = job.check(batch)
            bar.update(len(batch))
            return found

        # Each thread runs a batch and then judges it, so the device works while the others judge.
        for found in in_parallel(check, [batch for bits in covered for batch in _pieces(bits, spec.size)]):
            for number, findings in found.items():
                ranges[number] = ranges[number].joined(findings) if number in ranges else findings
    return Exhaustion(
        op=op.label,
        math=job.math,
        shader=shader.name if shader else BUILT_IN,
        device=job.device.name,
        software=job.device.software,
        seconds=time.perf_counter() - started,
        encoding=encoding,
        findings=tuple(ranges.values()),
    )
