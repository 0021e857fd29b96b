"""Sweeps that are repeated, changed, interrupted and killed."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.cli import main
from workbench.core import limits
from workbench.drivers import templates
from workbench.studies.sweeps import resuming, sweeping
from workbench.studies.sweeps.grid import Grid
from workbench.studies.sweeps.sweeping import records

SMALL = {"ops": "relu", "shapes": [(2, 3), (2, 4), (2, 5)], "dtypes": "f32", "inputs": "normal"}
RELU = """#version 310 es
layout(local_size_x = 1) in;
layout(std430, binding = 0) readonly buffer In { float x[]; };
layout(std430, binding = 1) writeonly buffer Out { float y[]; };
uniform float least;
void main() { y[gl_GlobalInvocationID.x] = max(x[gl_GlobalInvocationID.x], least); }
"""


@pytest.fixture
def ran(monkeypatch):
    """The cases that really ran."""
    cases, evaluate = [], sweeping.evaluate
    monkeypatch.setattr(sweeping, "evaluate", lambda case, device: cases.append(case) or evaluate(case, device))
    return cases


def start(code):
    support = str(Path(__file__).parents[1] / "support")
    script = f"import sys; sys.path.append({support!r}); import unruly, workbench as wb\n{code}"
    return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_only_what_is_missing_runs(ran):
    first = wb.sweep(**SMALL, store="run")
    files = {path: path.read_bytes() for path in Path("run").iterdir()}
    pd.testing.assert_frame_equal(wb.sweep(**SMALL, store="run"), first)
    assert len(ran) == 3
    assert set(Path("run").iterdir()) == set(files)
    assert wb.sweep(**SMALL | {"shapes": [(7,), (2, 3)]}, store="run").dims.tolist() == ["7", "2x3"]
    assert [case.dims for case in ran[3:]] == ["7"]
    assert all(path.read_bytes() == content for path, content in files.items())


def test_a_users_shader_runs_again_when_its_text_or_launch_changes(ran):
    def verdict(source=RELU, least=0.0, groups=6):
        shader = wb.Shader(source, groups=lambda shape: (groups, 1, 1), uniforms=lambda shape: {"least": least})
        (found,) = wb.sweep(**SMALL | {"shapes": [(2, 3)]}, shaders=[shader], store="run").verdict
        assert wb.load("run").verdict.tolist() == [found]
        return found

    for change in ({"source": RELU.replace("max", "min")}, {"least": 1.0}, {"groups": 5}):
        assert [verdict(), verdict(), verdict(**change)] == ["accurate", "accurate", "wrong"]
    assert len(ran) == len(wb.load("run", history=True)) == 6


def test_changed_arrays_of_the_same_name_run_again():
    x = np.ones((2, 3), np.float32)
    first = wb.sweep("relu", dtypes="f32", inputs={"x": x}, store="run")
    x[1, 2] = 2
    assert wb.sweep("relu", dtypes="f32", inputs={"x": x}, store="run").output_hash[0] != first.output_hash[0]


@pytest.mark.parametrize("changed", ["template", "driver", "version", "code"])
def test_old_rows_never_answer_after_a_change(changed, ran, monkeypatch):
    wb.sweep(**SMALL, store="run")
    if changed == "template":
        render = templates.render
        monkeypatch.setattr(templates, "render", lambda code: render(code) + "// edited\n")
    else:
        (path,) = Path("run").glob("*.parquet")
        pd.read_parquet(path).assign(**{changed.replace("code", "code_hash"): "older"}).to_parquet(path)
    wb.sweep(**SMALL, store="run")
    assert len(ran) == 6
    assert len(wb.load("run")) == (6 if changed == "driver" else 3)


def test_each_device_has_its_own_rows(softpipe):
    wb.sweep(**SMALL, store="run", device="llvmpipe")
    assert set(wb.sweep(**SMALL, store="run", device=softpipe).device) == {softpipe.name}
    assert len(wb.load("run")) == 6


def test_errors_are_tried_again_and_stored_once(monkeypatch):
    with monkeypatch.context() as short_of_memory:
        short_of_memory.setattr(limits, "_ALWAYS_FITS", 0)
        short_of_memory.setattr(limits, "_room_in_container", lambda: 0)
        for _ in range(2):
            assert set(wb.sweep(**SMALL, store="run").verdict) == {"error"}
    assert len(wb.load("run", history=True)) == 3
    assert set(wb.sweep(**SMALL, store="run").verdict) == set(wb.load("run").verdict) == {"accurate"}


@pytest.fixture
def ctrl_c(monkeypatch):
    """Interrupts a sweep at its case 2x5, until it is called."""
    announce, armed = resuming.Ledger.announce, [True]

    def interrupt(ledger, case):
        announce(ledger, case)
        if armed and case.dims == "2x5":
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(resuming.Ledger, "announce", interrupt)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    yield armed.clear
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_gets_through_and_what_did_not_run_never_passes(ctrl_c):
    with pytest.raises(KeyboardInterrupt, match="stopped after 2 of 3 cases"):
        wb.sweep(**SMALL, store="run")
    wb.save(wb.interrupted_sweep(), "copy")
    assert pd.read_parquet("run").dims.tolist() == ["2x3", "2x4"]
    for table in (wb.interrupted_sweep(), wb.load("run"), wb.load("copy")):
        assert table.verdict.tolist() == ["accurate", "accurate", "error"]
        assert wb.compare(table, table).change.tolist() == ["missing", "", ""]
        with pytest.raises(AssertionError, match="stopped before this case"):
            wb.assert_ok(table)
    assert "1 of 3 cases did not run" in wb.report("run", "report.html").read_text()
    ctrl_c()
    wb.sweep(**SMALL, store="run")
    wb.assert_ok("run")


def test_the_command_exits_with_2_after_ctrl_c(ctrl_c, capsys):
    assert main(["sweep", "--ops", "relu", "--shapes", "2x3", "2x5", "--dtypes", "f32", "--inputs", "normal"]) == 2
    assert "1 of 2 cases did not run" in capsys.readouterr().out


def test_the_row_of_an_earlier_shader_does_not_stand_in_for_a_case_that_was_not_reached():
    def grid(least):
        shader = wb.Shader(RELU, groups=lambda shape: (shape[1] * 2, 1, 1), uniforms={"least": least})
        return Grid.of(**SMALL, shaders=[shader])

    assert [row.verdict for row in records(grid(0.0), store="run")] == ["accurate"] * 3
    with closing(records(grid(-0.0), store="run")) as rows:
        next(rows)
    assert wb.load("run").verdict.tolist() == ["accurate", "error", "error"]
    assert (wb.load("run", history=True).verdict == "accurate").sum() == 4
    list(records(grid(0.0), store="run"))
    wb.assert_ok("run")


def test_two_writers_and_a_reader_share_a_store():
    grids = (Grid.of(**SMALL | {"ops": op}) for op in ("relu", "abs"))
    first, second = (records(grid, store="run") for grid in grids)
    with closing(first), closing(second):
        for done, _ in enumerate(zip(first, second, strict=True), 1):
            assert (wb.load("run", history=True).verdict == "accurate").sum() == 2 * done
    assert pd.read_parquet("run").case_id.value_counts().tolist() == [1] * 6


def test_killed_at_random_points_each_case_appears_once():
    arguments = {"ops": "relu", "shapes": [(2, 3)], "dtypes": "f32", "inputs": "normal", "seed": range(400)}
    code = f"""
from workbench.studies.sweeps.sweeping import Grid, records
from workbench.store import writing
writing._SYNC_S = 0.005  # so that many kills land while a file is being written
for row in records(Grid.of(**{arguments}), store="run"):
    print(row.case_id, flush=True)
"""
    dice, finished = random.Random(7), set()
    for _ in range(4):
        with start(code) as child:
            for _ in range(len(finished) + dice.randrange(2, 40)):
                finished.add(child.stdout.readline().strip())
            time.sleep(dice.random() / 100)
            child.kill()
            finished.update(child.stdout.read().split())
        assert finished <= set(wb.load("run").query("verdict == 'accurate'").case_id)
    table = wb.sweep(**arguments, store="run")
    assert set(table.verdict) == {"accurate"}
    assert sorted(pd.read_parquet("run").seed) == list(range(400))


def test_rows_are_safe_while_the_next_case_hangs(unruly_driver):
    with start("wb.sweep(unruly.Hanging(), [(2, 3), (2, 4), unruly.FATAL], 'f32', 'normal', store='run')") as child:
        assert child.stdout.readline() == "hanging\n"
        child.kill()
    assert wb.load("run").verdict.tolist() == ["accurate", "accurate", "error"]


def test_a_case_that_crashes_the_process_becomes_an_error_on_resuming(unruly_driver):
    code = "wb.sweep(unruly.Crashing(), [(2, 3), unruly.FATAL, (2, 4)], 'f32', ['normal', 'wide'], store='run')"
    for expected in (-signal.SIGSEGV, 0):
        with start(code) as child:
            assert child.wait() == expected, child.stderr.read()
    table = wb.load("run", history=True)
    assert table.verdict.tolist() == ["accurate", "error", "accurate"] * 2
    assert "crashed" in table.reason[1]


def test_an_isolated_case_that_hangs_times_out(unruly_driver):
    code = "print(wb.sweep(unruly.Hanging(), [unruly.FATAL], 'f32', 'normal', isolate=True, timeout=0.2).reason[0])"
    with start(code) as child:
        assert "timed out: one run took over 0.2 s" in child.stdout.read()


def test_a_full_disk_stops_the_sweep_and_keeps_its_rows():
    arguments = SMALL | {"seed": range(20)}
    code = f"""
import resource
wb.sweep(**{SMALL})  # fills the driver's own cache
from workbench.store import writing
writing._SYNC_S = 600  # so that one file outgrows the limit
resource.setrlimit(resource.RLIMIT_FSIZE, (30000, 30000))
wb.sweep(**{arguments}, store="run")
"""
    with start(code) as child:
        assert "WorkbenchError: Cannot write results to" in child.stderr.read().splitlines()[-1]
    kept = wb.load("run").query("verdict == 'accurate'")
    assert 0 < len(kept) < 60
    pd.testing.assert_frame_equal(wb.sweep(**arguments, store="run")[: len(kept)], kept)
    assert len(pd.read_parquet("run")) == 60


def test_the_progress_bar_shows_on_a_terminal_only(monkeypatch, capsys):
    wb.sweep(**SMALL)
    assert not capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    wb.sweep(**SMALL)
    assert "0/3" in capsys.readouterr().err


def test_spellings_of_one_value_make_one_case():
    grid = Grid.of(["relu", "ReLU"], ["8x1000", "8,1000", "(8, 1000)", (8, 1000)], ["f16", "fp16", "half"], "wide")
    assert [(case.dims, case.dtype) for case in grid] == [("8x1000", "float16")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shapes": ["8y3"]}, "shapes: '8y3' is not a shape"),
        ({"dtypes": []}, "dtypes must hold from 1"),
        ({"seed": range(10**12)}, "seed must hold from 1 to 1,000,000"),
        ({"seed": range(2000), "shapes": [(n,) for n in range(2000)]}, "4,000,000 cases, past the limit"),
        ({"inputs": np.ones(3)}, "by name"),
        ({"inputs": {"x": np.ones(3)}}, "leave shapes= out"),
        ({"shaders": ["a.comp"]}, "wb.Shader"),
        ({"distribute": "each"}, "executor="),
        ({"timeout": 0}, "timeout must be"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(arguments, message):
    with pytest.raises(wb.ArgumentError, match=message):
        wb.sweep(**SMALL | arguments, store="run")
    assert not os.path.exists("run")


def test_a_case_past_the_limits_is_a_row_and_the_sweep_goes_on(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text(f"{2**30}\n")
    (tmp_path / "memory.stat").write_text(f"anon {2**29}\nfile {2**29}\n")
    monkeypatch.setattr(limits, "CONTROL_GROUP", tmp_path)
    table = wb.sweep(**SMALL | {"shapes": [(2**20, 2**20), (2**14, 2**14), (2, 3)]})
    assert table.verdict.tolist() == ["error", "error", "accurate"]
    assert "past the limit of 2,147,483,648 elements" in table.reason[0]
    assert "0.5 GiB is available" in table.reason[1]
