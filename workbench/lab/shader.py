"""A user's own compute shader."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from workbench.core.plan import Binding, Pass, Plan, Source
from workbench.core.spec import Arrays, Shape, Specs
from workbench.gl.context import Device
from workbench.gl.runner import Outcome, run_guarded
from workbench.ops.base import Operator


class Shader:
    def __init__(
        self,
        source: str | Path,
        groups: Callable[[Shape], tuple[int, int, int]],
        uniforms: Callable[[Shape], Mapping[str, Any]],
        name: str = "shader",
    ) -> None:
        self.source = source if isinstance(source, str) and "\n" in source else Path(source).read_text("utf-8-sig")
        self.groups, self.uniforms, self.name = groups, uniforms, name
        self.dtype: str | None = None
        self.math: str | None = None

    def plan(self, op: Operator, specs: Specs, device: Device) -> Plan:
        plan = Plan(specs, op.outputs(*specs), ())
        bindings = tuple(Binding(point, name) for point, name in enumerate(plan.buffers))
        shape = specs[0].shape
        step = Pass(Source(self.source, self.name), self.groups(shape), bindings, self.uniforms(shape))
        return Plan(plan.inputs, plan.outputs, (step,))

    def run(self, device: Device, plan: Plan, op: Operator, inputs: Arrays, timed: bool) -> Outcome:
        """The outputs in the operator's own shapes."""
        return run_guarded(device, plan, inputs, timed)
