"""Operators, results and devices as small cards in a notebook cell."""

import dataclasses
import inspect
import math

from workbench.core.spec import format_shapes
from workbench.drivers.device import Device
from workbench.lab.case import BUILT_IN
from workbench.lab.result import Result
from workbench.ops.base import Operator
from workbench.ops.elementwise.activation import Activation
from workbench.ops.elementwise.activation_functions import FUNCTIONS
from workbench.ops.fused import Fused
from workbench.ops.naming import variant_name
from workbench.views.templating import render
from workbench.views.wording import (
    SOFTWARE,
    decibels,
    device_label,
    duration,
    explained,
    number,
    percent,
    signal_to_noise,
)

Facts = dict[str, str]


def _card(title: str, detail: str, text: str, facts: Facts, verdict: str = "") -> str:
    return render("card.html", title=title, detail=detail, text=text, facts=facts, verdict=verdict)


def _against_f32(result: Result) -> Facts:
    facts = {"Against F32": f"signal-to-noise ratio {signal_to_noise(result.snr_db)}"}
    if not math.isnan(result.cost_snr_db) and decibels(result.cost_snr_db) != decibels(result.snr_db):
        facts["Against F32"] += f"; a perfect F16 kernel gives {decibels(result.cost_snr_db)}"
    counts = {"became infinite or NaN": result.overflowed, "became zero": result.vanished}
    losses = "".join(f"; {count:,} {fate}" for fate, count in counts.items() if count)
    return facts | {"Output": f"an element is off by up to {percent(result.error_vs_f32)} of the RMS{losses}"}


def _result(result: Result) -> str:
    facts: Facts = {}
    if len(result.inputs) > 1:  # the operator may have supplied some
        named = zip(result.case.op.input_names, result.inputs, strict=True)
        facts["Inputs"] = "; ".join(f"{name} {format_shapes(array.shape)}" for name, array in named)
    if not math.isnan(result.max_ulp):
        facts["Error"] = (
            f"{number(result.max_ulp)} ULP at worst, {number(result.mean_ulp)} on average; "
            f"{number(result.max_abs)} absolute, {number(result.max_rel)} relative"
        )
    if result.dtype == "float16" and not math.isnan(result.snr_db):
        facts |= _against_f32(result)
    if not math.isnan(result.time_us):
        facts["Time"] = f"{duration(result.time_us)} by the {result.timer}, spread {result.time_spread:.0%}"
    if not math.isnan(result.copy_ratio):
        facts["Bandwidth"] = f"{number(result.gb_per_s)} GB/s; {number(result.copy_ratio, 2)} times as long as a copy"
    if result.shader != BUILT_IN:
        facts["Shader"] = result.shader
    if result.schedule:
        facts["Schedule"] = result.schedule
    if result.device:
        facts["Device"] = device_label(result.device, result.software)
    detail = f"{result.dims} {result.dtype}, {result.math} math, input {result.input}"
    detail += f", seed {result.seed}" if result.seed else ""
    reason = explained(result.reason, result.verdict, result.overflowed)
    return _card(variant_name(result.op, result.params), detail, reason, facts, result.verdict)


def _parameters(op: Operator) -> Facts:
    values = {field.name: getattr(op, field.name) for field in dataclasses.fields(op)}
    return {name: str(value) for name, value in values.items() if value is not None and value != op.label}


def _operator(op: Operator) -> str:
    detail = f"takes {', '.join(op.input_names)}"
    if isinstance(op, Fused):
        stages = {f"Stage {position}": repr(stage) for position, stage in enumerate(op.stages, 1)}
        return _card(op.label, detail, "A chain in which each stage feeds the next.", stages)
    summary = (inspect.getdoc(op) or "").partition("\n\n")[0].replace("`", "").replace("\n", " ")
    return _card(
        op.label, detail, FUNCTIONS[op.name].formula if isinstance(op, Activation) else summary, _parameters(op)
    )


def _device(device: Device) -> str:
    limits = device.limits
    facts = {
        "Driver": device.driver,
        "Vendor": device.vendor,
        "Work group": f"up to {limits.max_invocations:,} invocations, {limits.shared_bytes / 2**10:g} KiB shared",
        "Storage": f"{limits.max_blocks} blocks of up to {limits.max_block_bytes / 2**20:,g} MiB",
        "Subgroups": f"of {limits.subgroup_size}" if limits.subgroup_size else "none",
    }
    caution = "Its timings are a CPU's, and say nothing about a GPU." if device.software else ""
    return _card(device.name, SOFTWARE if device.software else f"{device.target} GPU", caution, facts)


def card(obj: Result | Operator | Device) -> str:
    if isinstance(obj, Result):
        return _result(obj)
    return _operator(obj) if isinstance(obj, Operator) else _device(obj)
