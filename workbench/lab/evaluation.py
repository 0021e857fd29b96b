"""The one function that turns a case into a result. Sweeps, widgets, the tuner and the command line all call it."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from workbench.core.errors import WorkbenchError
from workbench.core.outcome import Outcome, Timing
from workbench.core.plan import Plan
from workbench.core.spec import Arrays
from workbench.drivers.description import Description
from workbench.drivers.device import Device
from workbench.drivers.runner import run_guarded
from workbench.glsl.listing import Listing
from workbench.judging.verdict import judge_outputs
from workbench.lab.case import Case
from workbench.lab.planning import built_in_plan, copy_plan, options_for, shader_hash
from workbench.lab.result import Result

if TYPE_CHECKING:
    from workbench.glsl.shader_plan import ShaderPlan

_copy_timings: dict[tuple[Description, int], Timing] = {}  # by the bytes moved


def plan_of(case: Case, device: Device) -> Plan:
    if case.shader:
        return case.shader.plan(case.op, case.specs, device)
    return built_in_plan(case.op, case.specs, options_for(device, case.math, case.schedule))


def describe_device(device: Device) -> dict[str, Any]:
    return {
        "device": device.name,
        "software": device.software,
        "driver": device.driver,
        "host": device.description.host,
        "remote": device.selector if device.description.remote else "",
    }


def _run(device: Device, plan: Plan, inputs: Arrays, moved_bytes: int, timed: bool) -> Outcome:
    """Its baseline is a copy of as many bytes, which is timed once on each device."""
    key = device.description, moved_bytes
    copy = copy_plan(device, moved_bytes) if timed and moved_bytes and key not in _copy_timings else None
    outcome = run_guarded(device, plan, inputs, timed, copy)
    if outcome.baseline:
        _copy_timings[key] = outcome.baseline
    return replace(outcome, baseline=_copy_timings.get(key))


def _timing_columns(outcome: Outcome, moved_bytes: int) -> dict[str, Any]:
    columns = {name: getattr(outcome, name) for name in ("compile_us", "upload_us", "download_us")}
    if timing := outcome.timing:
        columns |= {"time_us": timing.time_us, "time_spread": timing.spread, "timer": timing.timer}
        columns["busy_cores"] = timing.busy_cores
        if moved_bytes:
            columns["gb_per_s"] = moved_bytes / timing.time_us / 1e3
        if outcome.baseline and outcome.baseline.timer == timing.timer:
            columns["copy_ratio"] = timing.time_us / outcome.baseline.time_us
    return columns


def evaluate(case: Case, device: Device, timed: bool = True) -> Result:
    """Run, judge and time `case`. Whatever keeps it from running becomes the verdict `error`."""
    columns = case.describe() | describe_device(device)
    try:
        case.require_feasible()
        inputs, uncast = case.inputs()
        columns["inputs"] = inputs
        plan = plan_of(case, device)
        columns |= {"listing": Listing.of(case.op, case.math, plan), "shader_hash": shader_hash(plan)}
        columns |= {"moved_bytes": case.moved_bytes, "dispatches": len(plan.passes)}
        run = partial(_run, device, inputs=inputs, moved_bytes=case.moved_bytes, timed=timed)
        judge = partial(judge_outputs, case.op, inputs, foreign=bool(case.shader), uncast=uncast)
        shader_run = None
        if case.shader:
            from workbench.glsl.shader_run import ShaderRun  # slow to import, and built-in kernels do without

            own = cast("ShaderPlan", plan)
            judge = partial(judge, output_step=own.output_step, filtered=own.filters_first_input)
            shader_run = ShaderRun(device, own, inputs, case.math)
        outcome = shader_run.outcome(run) if shader_run else run(plan)
        columns |= _timing_columns(outcome, case.moved_bytes)
        judgement = judge(outcome.outputs, case.math, faults=outcome.faults)
        judged = shader_run.amend(outcome, judgement.columns, judge) if shader_run else judgement.columns
    except WorkbenchError as error:
        return Result(case=case, verdict="error", reason=str(error), **columns)
    except MemoryError:
        reason = f"This process ran out of memory on the case {case.dims}. Use a smaller shape."
        return Result(case=case, verdict="error", reason=reason, **columns)
    return Result(case=case, outputs=outcome.outputs, assessment=judgement.assessment, **columns, **judged)
