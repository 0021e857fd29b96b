"""The runner: over a local pipe, or over the link that scripts/test-drivers has set up."""

import dataclasses
import os
import random
import threading
from contextlib import suppress

import numpy as np
import psutil
import pytest
import texture_plans
from common import normal, watch_batches
from own_shaders import X, elementwise, softmax

import workbench as wb
from workbench.drivers.gl.backend import LocalBackend
from workbench.drivers.runner import run_guarded

IN_NAMESPACES = "TEST_DRIVER" in os.environ


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield wb.device() if wb.device().description.remote else wb.device("pipe")


@pytest.fixture
def local(remote):
    """The same driver, in this process."""
    same = [device for device in wb.devices() if (device.name, device.driver) == (remote.name, remote.driver)]
    return same[0] if same else pytest.skip("this process cannot load the runner's driver")


def test_it_describes_the_same_device(remote, local):
    limits = dataclasses.replace(local.limits, max_buffer_texels=0)  # the runner does not bind buffer textures
    assert (remote.limits, remote.extensions, remote.vendor) == (limits, local.extensions, local.vendor)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("softmax", "float16"), ("gelu+layer_norm", "float32"), ("dropout", "float16"), ("matmul", "float32")],
)
def test_kernels_give_the_same_bits(remote, local, op, dtype):
    shape = wb.parse_operator(op).default_shapes()[2]
    here, there = (wb.check(op, shape=shape, dtype=dtype, input="special", device=on) for on in (local, remote))
    assert (there.verdict, there.output_hash) == ("accurate", here.output_hash)


@pytest.mark.parametrize(
    ("plan", "x"),
    [
        texture_plans.image_copy("3D", "float16"),
        texture_plans.image_copy("2DArray", "uint8", "at.x != 4"),
        texture_plans.drawn_copy("float32", 2),
        texture_plans.drawn_copy("float16", 4, "if (uv.x > 0.5) discard;"),
        texture_plans.halfway("linear"),
    ],
)
def test_textures_and_fragment_shaders_give_the_same_bits_and_faults(remote, local, plan, x):
    here, there = (run_guarded(on, plan, (x,)) for on in (local, remote))
    assert (there.outputs[0].tobytes(), there.faults) == (here.outputs[0].tobytes(), here.faults)


@pytest.mark.parametrize(
    "edit", [("void", "viod"), ("y[i] =", "y[i + 1u] ="), ("y[i] = max(x[i], 0.0);", "if (i > 2u) y[i] = x[i];")]
)
def test_faulty_shaders_get_the_same_reasons(remote, local, edit):
    here, there = (wb.check("relu", X, shader=elementwise(*edit), device=on) for on in (local, remote))
    assert not there.ok
    assert (there.verdict, there.reason) == (here.verdict, here.reason)


def test_every_type_of_uniform_arrives(remote):
    source = """#version 310 es
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer X { float x[]; };
layout(std430, binding = 1) buffer Y { float y[]; };
layout(std140, binding = 3) uniform Block { ivec2 pair; };
uniform mat3x2 m; uniform uvec3 u; uniform bool b; uniform float list[3];
void main() { y[0] = x[0] + m[2][1] + float(u.z) + float(b) + list[2] + float(pair.y); }"""
    uniforms = {"m": np.arange(6).reshape(2, 3), "u": (0, 0, 10), "b": True, "list": [0, 0, 100], "pair": (0, -1000)}
    shader = wb.Shader(source, groups=(1, 1, 1), uniforms=uniforms)
    assert wb.check("identity", np.float32([0.5]), shader=shader, device=remote).output == [-883.5]


def test_tensors_stay_on_the_device(remote):
    x = normal(1_300_001)
    kernel = wb.configure("relu", wb.Tensor(x, remote))
    assert np.array_equal(kernel.run().numpy(), np.maximum(x, 0))
    assert kernel.time().time_us > 0


@pytest.mark.parametrize("shader", [None, softmax()])
def test_a_small_check_takes_at_most_three_round_trips(remote, shader, monkeypatch):
    wb.check("softmax", shape=(3, 7), shader=shader, device=remote)
    batches = watch_batches(monkeypatch)
    assert wb.check("softmax", shape=(3, 11), shader=shader, device=remote).ok
    assert 1 <= len(batches) <= 3


def test_the_other_functions_use_it(remote, monkeypatch):
    def refuse(*arguments):
        pytest.fail("this ran in the test's own process")

    monkeypatch.setattr(LocalBackend, "execute", refuse)
    on = remote.selector
    wrong = wb.check("relu", shape=40, shader=elementwise("0.0)", "0.5)"), device=on)
    assert (wrong.verdict, wrong.remote) == ("wrong", on)
    assert wb.shrink(wrong).remote == on
    assert wb.exhaustive("relu", "float16", between=(1, 2), device=on).ok
    assert len(wb.tune("relu", shape=64, budget_s=0.01, device=on))
    assert wb.bench("relu", [(8, 8)], "float32", device=on).verdict.tolist() == ["accurate"]
    assert wb.check_stages("softmax", X, device=on).verdict.tolist() == ["accurate"] * 5


def test_one_sweep_covers_several_devices(remote, local):
    arguments = {"ops": "relu", "shapes": [(2, 3), (5,)], "inputs": "normal", "store": "run"}
    table = wb.sweep(**arguments, device=[local, remote, local])
    assert table.device.tolist() == [local.name] * 4 + [f"{remote.name} ({remote.selector})"] * 4
    assert set(table.verdict) == {"accurate"}
    assert wb.sweep(**arguments, device=[local, remote]).time_us.tolist() == table.time_us.tolist()
    assert len(wb.load("run")) == 8


def kill_part_of_the_link(dice):
    """The runner, a shell, or the adb or ssh client. In the namespaces, everything is this test's own."""
    ours = []
    for process in psutil.Process(1 if IN_NAMESPACES else None).children(recursive=True):
        with suppress(psutil.Error):
            ours += [process] if "gles-workbench/runner-" in " ".join(process.cmdline()) else []
    with suppress(psutil.Error, IndexError):
        dice.choice(ours).kill()
        return True
    return False


def test_killing_the_runner_or_the_link_loses_no_row_and_hangs_nothing(remote):
    arguments = {"ops": "relu", "shapes": [(2, 3)], "dtypes": "f32", "inputs": "normal", "seed": range(40)}
    dice, kills, errors, run = random.Random(1), 0, 0, 0
    while kills < (4 if remote.selector == "pipe" else 50) or not errors:
        assert wb.check("relu", X, device=remote).ok or wb.check("relu", X, device=remote).ok
        killed = []
        killer = threading.Timer(dice.random() / 10, lambda killed=killed: killed.append(kill_part_of_the_link(dice)))
        killer.start()
        table = wb.sweep(**arguments, store=(store := f"run{(run := run + 1)}"), device=remote)
        killer.join()
        kills, errors = kills + sum(killed), errors + (table.verdict == "error").sum()
        assert set(table.verdict) <= {"accurate", "error"}
        assert (table.verdict == "error").sum() <= 2
        assert sorted(wb.load(store).verdict) == sorted(table.verdict)
        wb.check("relu", X, device=remote)  # a kill after the sweep's last case may cost this one
        resumed = wb.sweep(**arguments, store=store, device=remote)
        kept = table.verdict == "accurate"
        assert set(resumed.verdict) == {"accurate"}
        assert resumed.time_us[kept].tolist() == table.time_us[kept].tolist()
