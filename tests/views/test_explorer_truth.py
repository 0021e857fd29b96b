"""What the explorer shows is so: pinned cases, loaded arrays, stopped work and running sweeps."""

import dataclasses
import re
import threading
from pathlib import Path

import numpy as np
import pytest
from explorers import PATIENCE_S, explore, gate, no_plots, notebook, settled, swept, text_of  # noqa: F401

import workbench as wb
from workbench.core.blocks import in_parallel
from workbench.drivers.commands import Stopped
from workbench.views.explorer import case_view, details, sweep_view
from workbench.views.explorer.pictures import Picture
from workbench.views.explorer.shelf import Shelf
from workbench.views.explorer.worker import WORKER, StoppableDevices, Worker

# ruff: noqa: F811
ENDLESS = """#version 310 es
layout(local_size_x = 1) in;
layout(std430, binding = 0) readonly buffer X { highp float x[]; };
layout(std430, binding = 1) buffer Y { highp float y[]; };
void main() { do { y[0] = x[0]; } while (x[0] == x[0]); }
"""


def test_a_pinned_case_stands_beside_the_live_one(monkeypatch):
    drawn = []
    monkeypatch.setattr(Picture, "draw", lambda picture, subjects, size: drawn.append(subjects))
    explorer = explore("l2_normalize", shape=(2, 1000), dtype="f16", input="wide")
    view, careful = explorer.case_view, explorer.result
    view.pin.value = True
    view.form.math.value = "half"
    half = settled(explorer).result
    assert [result.math for result in drawn[-1]] == ["careful", "half"]
    assert "✓ accurate" in view.pinned_card.value
    assert "✗ wrong" in view.card.value
    differing = np.count_nonzero(careful.output != half.output)
    assert f"Changed: math careful → half. {differing:,} of 2,000 elements differ" in text_of(view.comparison)
    view.form.seed.value = 1
    settled(explorer)
    assert "differ" not in text_of(view.comparison), "outputs of other inputs are not compared"
    view.pin.value = False
    settled(explorer)
    assert (len(drawn[-1]), view.pinned_card.value) == (1, "")


def test_the_menu_of_devices_reaches_the_case_its_call_and_the_sweep(softpipe):
    explorer = explore("relu", shape=(2, 8), dtype="f32", math="careful", input="normal")
    view = explorer.case_view
    view.pin.value = True
    view.form.device.value = "softpipe"
    assert settled(explorer).result.device == softpipe.name
    assert "equal bit for bit" in text_of(view.comparison)
    assert 'device="softpipe"' in text_of(view.panels["Python"])
    chips = explorer.sweep_view.form.devices
    chips.value = {*chips.value, "softpipe"}
    assert set(swept(explorer).query("verdict == 'accurate'").device) == {wb.device().name, softpipe.name}
    exec(explorer.sweep_view.form.axes().call(explorer._shelf), repeated := {})
    assert list(repeated["table"].device) == list(explorer.table.device)


def test_attached_phones_join_the_menu_on_request(monkeypatch):
    form = explore("relu", shape=(2, 8), dtype="f32").case_view.form
    for attached in [], [("adb:X1", "Pixel 8")]:
        monkeypatch.setattr("workbench.drivers.discovery.attached", attached.copy)
        form.find_phones.click()
        assert ("No phone" in form.loader.message.widget.value) == (not attached)
    assert form.device.options[-1] == "Pixel 8 (adb:X1)"


@pytest.mark.parametrize("action", ["another case", "stop", "interrupt"])
def test_a_kernel_that_never_ends_is_stopped(action, softpipe, monkeypatch):
    endless = wb.Shader(ENDLESS, groups=(1, 1, 1), timeout=10 * PATIENCE_S, name="endless")
    explorer = explore("relu", shape=(1,), dtype="f32", shader=[None, endless], device=softpipe)
    view = explorer.case_view
    reached, released, _ = gate(monkeypatch, case_view, "evaluate", after=0)
    released.set()
    view.form.shader.value = "endless"
    assert reached.wait(PATIENCE_S)
    if action == "another case":
        view.form.shader.value = "built-in"
        assert settled(explorer).result.ok
    else:
        view.stop.click() if action == "stop" else WORKER.interrupt()
        assert settled(explorer).result is None
        assert text_of(view.form.message.widget).startswith("Stopped.")


def test_judging_stops_between_blocks():
    worker, errors, started, judged = Worker(), [], threading.Event(), []
    blocks = range(2000)

    def judging():
        in_parallel(lambda block: (started.set(), threading.Event().wait(0.1), judged.append(block)), blocks)
        yield

    worker.submit("case", judging(), errors.append, StoppableDevices())
    assert started.wait(PATIENCE_S)
    worker.cancel("case")
    assert worker.wait("case", timeout=PATIENCE_S)
    assert [type(error) for error in errors] == [Stopped]
    assert len(judged) < len(blocks)


def test_an_array_that_does_not_suit_the_operator_gets_the_reason(notebook):
    notebook["flat"] = np.ones((4, 4), np.float32)
    explorer = explore("max_pool", shape=(1, 1, 4, 4))
    explorer.case_view.form.loader.box.value = "flat"
    with pytest.raises(wb.ArgumentError) as refusal:
        wb.check("max_pool", notebook["flat"])
    assert text_of(explorer.case_view.form.message.widget) == str(refusal.value)
    assert settled(explorer).result is None


def test_the_shown_call_repeats_the_case_of_a_loaded_array(notebook):
    ones = np.ones((2, 8), np.float32)
    notebook |= {"x": 9 * ones, "acts": ones, "layers": {"first": 2 * ones}}
    np.savez("saved.npz", out=3 * ones)
    explorer = explore("add", shape=(2, 8), dtype="f32")
    for entry in ("acts; x", "layers", "saved.npz", "acts"):
        explorer.case_view.form.loader.box.value = entry
        explorer.case_view.form.chain.stages[0].menu.value = "add" if ";" in entry else "relu"
        settled(explorer)
        *imports, call = text_of(explorer.case_view.panels["Python"]).splitlines()
        exec("\n".join(imports), notebook)
        assert eval(call, notebook).case_id == explorer.result.case_id
    notebook["acts"] = 5 * ones
    explorer.case_view.again.click()
    assert "..., input=" in text_of(settled(explorer).case_view.panels["Python"]), "`acts` is now another array"


def test_a_loaded_array_leaves_the_result_bright(notebook):
    notebook["acts"] = np.ones(4, np.float32)
    view = explore("relu", shape=(4,), dtype="f32").case_view
    view.form.loader.box.value = "acts"
    assert "acts" not in [echo.tooltip for echo in view.widget.children[-1].children]


def test_a_click_that_arrives_late_opens_the_row_that_was_clicked():
    explorer = explore(wb.sweep("gelu", ["2x8", "4x64"], "f32", "normal", progress=False))
    rows = explorer.sweep_view.rows
    opener, clicked = rows.openers[0], rows.visible[0]
    rows.text.value = rows.visible[1].dims
    opener.click()
    assert settled(explorer).result.case_id == clicked.case_id != rows.visible[0].case_id


def test_arrays_of_one_name_all_stay(notebook):
    notebook["hidden"] = np.ones(4, np.float32)
    for value, folder in enumerate("ab"):
        Path(folder).mkdir()
        np.save(f"{folder}/out.npy", np.full(4, value + 2, np.float32))
    explorer = explore("relu", shape=(4,), dtype="f32")
    form = explorer.case_view.form
    for entry in ("hidden", "a/out.npy", "b/out.npy", "a/out.npy"):
        form.loader.box.value = entry
    assert form.input.options[-3:] == ("hidden (2)", "out", "out (2)")
    for name, first in ("hidden", wb.real_tensors()["hidden"].flat[0]), ("hidden (2)", 1), ("out", 2), ("out (2)", 3):
        form.input.value = name
        assert settled(explorer).result.inputs[0].flat[0] == first


def test_worst_elements_of_a_permitted_chain_are_the_permitted_ones():
    result = wb.check("softmax+gelu", shape=(8, 1000), math="highp")
    assert result.verdict == "permitted"
    verdicts = re.findall("wbx-(accurate|permitted)", details.worst_elements(result))
    assert verdicts == sorted(verdicts, reverse=True)
    assert verdicts.count("permitted") == min(8, result.assessment.inaccurate.sum())


def test_a_reloaded_array_starts_a_store_that_agrees_with_the_screen(notebook, monkeypatch):
    notebook["acts"] = acts = np.ones((2, 8), np.float32)
    explorer = explore("relu", input={"acts": acts}, dtype="f32", math="careful", seed=range(4))
    view = explorer.sweep_view
    reached, released, _ = gate(monkeypatch, sweep_view._Paced, "__call__", after=0)
    view.start.click()
    assert reached.wait(PATIENCE_S)
    view.cancel.click()
    released.set()
    settled(explorer)
    acts += 1
    view.form.loader.box.value = "acts"
    table = swept(explorer)
    assert list(table.input) == ["acts (2)"] * 4
    assert list(wb.load(view.run.store).case_id) == list(table.case_id)


def test_a_running_sweep_keeps_its_rows_still_exports_truly_and_stays_in_reach():
    explorer = explore("l2_normalize", shape=(2, 1000), dtype="f16", input=["normal", "wide"], seed=range(2000))
    view = explorer.sweep_view
    view.start.click()
    while len(view.rows.visible) < 10:
        assert not explorer.wait(0.05)
    page, seen = list(view.rows.visible), view.progress.value
    view.exports.buttons["html"].click()
    while view.progress.value < seen + 10 or "Saved" not in view.exports.saved.value:
        assert not explorer.wait(0.05)
    assert view.rows.visible == page == view.run.rows[:10]
    assert "Sweep still running after" in Path(f"{view.run.store}.html").read_text("utf-8")
    view.rows.sort.click()
    assert view.rows.visible[0].max_ulp > page[0].max_ulp

    _, status, cancel = explore("relu", shape=(2,)).children[1].children
    cancel.click()
    settled(explorer)
    assert status.value.startswith("Cancelled after")


def test_overflow_is_in_the_headline_and_reasons_are_whole():
    explorer = explore("square", input={"large": np.float32([300])}, dtype="f16", math="careful")
    table, view = swept(explorer), explorer.sweep_view
    assert "but its output overflows F16" in text_of(view.headline)
    assert "The output overflows: 1 element" in text_of(view.rows.lines[0])
    view = explore(table.assign(verdict="permitted", reason="Long. " * 99 + "The cause.")).sweep_view
    assert "A permitted case is" in text_of(view.headline)
    assert "The cause." in text_of(view.rows.lines[0])


def test_an_unfused_chain_stays_unfused_in_both_views():
    chain = wb.unfused("relu", "abs")
    explorer = explore(chain, shape=(2, 8), dtype="f32")
    assert explorer.result.case.op == chain
    assert explorer.sweep_view.form.axes().ops == [chain]
    explorer.case_view.form.chain.unfused.value = False
    assert settled(explorer).result.case.op == wb.fuse(chain)


def test_a_judged_output_is_pinned_and_not_replaced_by_our_own():
    x = np.ones(3, np.float32)
    view = explore(wb.judge("relu", x, output=-x)).case_view
    assert ("✗ wrong" in view.pinned_card.value, "✓ accurate" in view.card.value) == (True, True)
    assert "shader external → built-in" in text_of(view.comparison)


def test_an_empty_table_says_so():
    view = explore(wb.table([])).sweep_view
    assert (view.outcome.layout.display, text_of(view.headline).strip()) == (None, "There are no results.")


@pytest.mark.parametrize("schedule", ["lanes=4", '{"threads": 4}', "[4]"])
def test_a_row_with_an_edited_schedule_is_refused_by_name(schedule):
    row = dataclasses.replace(wb.check("relu", shape=(2, 3)).record, schedule=schedule)
    with pytest.raises(wb.ArgumentError, match="This row's schedule"):
        Shelf().case_of(row)
