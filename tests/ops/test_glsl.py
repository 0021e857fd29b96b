"""The reference compiler accepts the shader variants as GLSL ES 3.10."""

import itertools
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from workbench.core.assets import asset_folder
from workbench.core.errors import CompileError
from workbench.core.plan import TARGETS, Limits
from workbench.core.spec import DTYPES, MATH_MODES
from workbench.drivers.runner import run_once
from workbench.drivers.templates import render, sources
from workbench.ops.kernels.options import Options

DESKTOP = replace(Limits(), max_invocations=1024, max_local_size=(1024, 1024, 64), shared_bytes=49152, max_blocks=16)
LIMITS = {"software": DESKTOP, "desktop": replace(DESKTOP, subgroup_size=32), "mobile": Limits()}
ROW_SHAPES = [(512, 10), (512, 1024), (512, 50257), (2, 10**7)]


def variants():
    built_in = [op for op in wb.operators().values() if op.shader is None]
    rotation = itertools.cycle(itertools.product(DTYPES, TARGETS))
    for op in built_in:
        shapes = op.input_shapes(*op.default_shapes()[-1])
        for dtype, target in itertools.product(DTYPES, TARGETS):
            yield op, shapes, dtype, Options("careful", LIMITS[target], target)
        for math, (dtype, target) in zip(MATH_MODES[1:], rotation, strict=False):
            yield op, shapes, dtype, Options(math, LIMITS[target], target)
    for name in ("softmax(beta=2)+dropout", "log_softmax(axis=0)", "layer_norm(statistics=True)"):
        op = wb.parse_operator(name)
        for shape, target, math in itertools.product(ROW_SHAPES, TARGETS[1:], ("careful", "half")):
            yield op, op.input_shapes(shape), next(rotation)[0], Options(math, LIMITS[target], target)
    for math, log in itertools.product(MATH_MODES, (False, True)):
        yield wb.Softmax(log=log), [(4, 5000)], "float16", Options(math, staged=True)
    for (last, width), math in itertools.product([(False, 8), (False, 7), (True, 8)], ("careful", "mediump")):
        op = wb.Convolution(depthwise=True, padding=1, channels_last=last)
        yield op, op.input_shapes((2, 8, 8, width)), "float32", Options(math, LIMITS["desktop"], "desktop")
    for last, window, dtype in itertools.product((False, True), (1, 3), DTYPES):
        op, shapes = wb.Convolution(channels_last=last), ((64, 24, 24, 24), (144, 24, window, window), (144,))
        yield op, shapes, dtype, Options("careful", LIMITS["desktop"], "desktop")
    yield wb.Dropout(), [(9, 9)], "float16", Options(window=(range(2, 4), range(1, 9, 2)))


def test_glslang_accepts_every_variant(tmp_path):
    texts = {}
    for op, shapes, dtype, options in variants():
        plan = op.plan(tuple(wb.TensorSpec(shape, dtype) for shape in shapes), options)
        texts |= dict.fromkeys(sources(plan), f"{op.kind}-{dtype}-{options.math}-{options.target}")
    render.cache_clear()
    texts[(asset_folder("shaders") / "skeletons" / "busy.comp").read_text()] = "busy"
    assert len(texts) > 300
    for number, (text, name) in enumerate(texts.items()):
        assert text.startswith("#version 310 es\n")
        (tmp_path / f"{number}-{name}.comp").write_text(text)
    files = sorted(path.name for path in tmp_path.glob("*.comp"))
    done = subprocess.run(["glslangValidator", *files], capture_output=True, text=True)
    assert done.returncode == 0, [line for line in done.stdout.splitlines() if line.startswith("ERROR")][:10]


def test_a_compile_error_names_the_template_and_its_line():
    plan = wb.Activation("relu").plan((wb.TensorSpec(8),), Options())
    (step,) = plan.passes
    broken = tuple((name, "no_such_name" if name == "source" else value) for name, value in step.program.defines)
    plan = replace(plan, passes=(replace(step, program=replace(step.program, defines=broken)),))
    lines = (asset_folder("shaders") / "lib" / "stages.glsl").read_text().splitlines()
    number = lines.index("    vec4 x = R({{ source }});") + 1
    with pytest.raises(CompileError, match=f"shaders/lib/stages.glsl:{number}: .*no_such_name"):
        run_once(wb.device(), plan, (np.zeros(8, "f4"),))
