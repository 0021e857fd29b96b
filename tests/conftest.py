import gc
import os

import pytest
import unruly

import workbench as wb

os.environ.setdefault("MPLBACKEND", "Agg")
# Before numpy loads. Idle BLAS threads spin, on cores that the other workers need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# With every library loaded, full collections at the usual rate take a tenth of the time.
gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test reads or leaves results or tuned schedules outside its own folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def fresh_workload(monkeypatch):
    """Whether a test meets the compiled loops does not depend on the tests before it."""
    monkeypatch.setattr("workbench.core.compiled.Workload.elements", 0)
    monkeypatch.setattr("workbench.core.compiled.Workload.compiles", False)


@pytest.fixture
def use_loops(monkeypatch):
    """Call it to judge as a process does that has had much work."""

    def start():
        monkeypatch.setattr("workbench.core.compiled.Workload.elements", 2**40)
        monkeypatch.setattr("workbench.core.compiled.Workload.compiles", True)

    return start


@pytest.fixture(params=["numpy", "loops"])
def either_scan(request, use_loops):
    if request.param == "loops":
        use_loops()


@pytest.fixture
def unruly_driver(monkeypatch):
    """Processes that the test starts get the driver of tests/support/unruly_egl.c."""
    wb.device()  # this process keeps the real one
    for name, value in unruly.environment().items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def softpipe():
    for device in wb.devices():
        if "softpipe" in device.name:
            return device
    pytest.skip("this build of Mesa has no softpipe")
