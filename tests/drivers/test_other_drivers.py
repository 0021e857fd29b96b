"""Drivers that differ from Mesa, as tests/support/unruly_egl.c plays them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import unruly

import workbench as wb


def printed(code, *quirks, **environment):
    script = (
        f"import sys; sys.path.append({str(Path(unruly.__file__).parent)!r}); import unruly, workbench as wb\n{code}"
    )
    cache = str(Path.cwd().with_name("other-drivers"))  # shared, so that the runner is compiled once
    environment = (
        os.environ | unruly.environment(*quirks) | {"WORKBENCH_DEVICE": "", "XDG_CACHE_HOME": cache} | environment
    )
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif("WORKBENCH_EGL" in os.environ, reason="the mock's default display is Mesa's")
def test_a_driver_with_only_a_default_display_that_needs_a_surface():
    code = "print(len(wb.devices()), *(wb.check('relu', shape=9, device=on).verdict for on in (0, 'pipe')))"
    assert printed(code, "no-enumeration") == "1 accurate accurate\n"


def test_a_pack_that_truncates_is_noticed():
    assert printed("print(wb.device().limits.pack_rounds_to_nearest)", "truncating-pack") == "False\n"


def test_a_lost_context_is_an_error_and_the_next_case_runs():
    code = """
tensor = wb.Tensor(wb.TensorSpec(3))
print(wb.check(unruly.LosingContext(), shape=unruly.FATAL).reason)
print(wb.check("relu", shape=9).verdict)
try:
    tensor.numpy()
except wb.DeviceError as error:
    print(error)
"""
    lost, verdict, tensor = printed(code).splitlines()
    assert ("lost its context" in lost, verdict, "tensor was lost" in tensor) == (True, "accurate", True)


def test_a_file_that_is_not_egl_is_named():
    code = "try: wb.device()\nexcept wb.DeviceError as error: print(error)"
    assert "WORKBENCH_EGL=libm.so.6 is not an EGL library" in printed(code, WORKBENCH_EGL="libm.so.6")


@pytest.mark.parametrize(
    ("quirk", "timer"),
    [("", "GPU timer"), ("slow-timer", "wall clock"), ("disjoint", "wall clock"), ("no-timer-bits", "wall clock")],
)
def test_a_timer_is_used_only_where_it_works(quirk, timer):
    if "GL_EXT_disjoint_timer_query" not in wb.devices()[0].extensions:
        pytest.skip("the mock's timer needs the extension to be listed")
    code = "for device in (0, 'pipe'): print(wb.check('relu', shape=9, device=device).timer)"
    assert printed(code, "mali", quirk).splitlines() == [timer, timer]


def test_nothing_that_only_linux_has_is_needed_without_a_local_driver():
    code = """
import os, signal, numpy as np
import subprocess, random, logging, threading, concurrent.futures.thread, asyncio, filelock
sys.modules["fcntl"] = sys.modules["resource"] = None
for name in ("register_at_fork", "killpg", "getuid", "sched_getaffinity"): delattr(os, name)
del signal.SIGKILL, signal.SIGALRM, signal.SIGIO
os.environ |= {"WORKBENCH_LAUNCHER": "env WORKBENCH_EGL=" + os.environ["WORKBENCH_EGL"], "WORKBENCH_EGL": "none"}
table = wb.sweep("relu", [(2, 3)], "f32", "normal", device="pipe", store="run")
print(table.verdict[0], wb.report(table, "report.html").exists())
"""
    assert printed(code) == "accurate True\n"
