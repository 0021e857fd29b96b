"""The explorer's widgets, driven from Python. test_lab.py drives them in a browser."""

import re
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
import pytest
import sample_tables
from explorers import PATIENCE_S, explore, field, gate, no_plots, notebook, settled, swept, text_of  # noqa: F401

import workbench as wb
from workbench.ops.base import KINDS
from workbench.ops.parameters import Real, Whole, operator
from workbench.views.explorer import case_view, sweep_view
from workbench.views.explorer.parameters import ParameterEditor
from workbench.views.explorer.pictures import Picture
from workbench.views.explorer.worker import Worker

TRIPLE = """#version 310 es
layout(local_size_x = 1) in;
layout(std430, binding = 0) readonly buffer X { highp float x[]; };
layout(std430, binding = 1) writeonly buffer Y { highp float y[]; };
void main() { y[gl_WorkGroupID.x] = 3.0 * x[gl_WorkGroupID.x]; }
"""
draw = Picture.draw


def test_every_control_reaches_the_case():
    explorer = explore("l2_normalize", shape=(2, 64), dtype="fp16")
    form = explorer.case_view.form
    assert explorer.result.verdict == "accurate"
    form.math.value, form.input.value, form.seed.value, form.shape.value = "half", "wide", 3, "(3, 500)"
    field(explorer, "epsilon").control.value = "1e-3"
    expected = wb.check(wb.L2Normalize(epsilon=1e-3), shape=(3, 500), dtype="f16", math="half", input="wide", seed=3)
    result = settled(explorer).result
    assert (result.case_id, result.output_hash, result.verdict) == (expected.case_id, expected.output_hash, "wrong")
    assert "wrong" in explorer.case_view.card.value
    panels = explorer.case_view.panels
    explorer.case_view.tabs.selected_index = list(panels).index("GLSL")
    settled(explorer)
    assert "#version 310 es" in panels["GLSL"].value
    assert "wall clock" in panels["Timing"].value
    worst = np.unravel_index(result.elements.ulps.argmax(), (3, 500))
    assert f"<td>{[int(i) for i in worst]}</td>" in panels["Worst elements"].value


def test_every_plot_is_drawn(monkeypatch):
    explorer = explore("relu", shape=[(2, 8), (2, 64)], dtype="f32", math="careful", input="normal")
    swept(explorer)
    monkeypatch.setattr(Picture, "draw", draw)
    monkeypatch.setattr(explorer.case_view, "pictures", explorer.case_view.pictures[:1])
    images = []
    for picture in (*explorer.case_view.pictures, explorer.sweep_view.picture):
        for name in reversed(picture.menu.options):
            picture.menu.value = name
            settled(explorer)
            images.append(bytes(picture.image.value))
    assert all(image.startswith(b"\x89PNG") for image in images)
    assert len(set(images)) == len(images) == 9


@pytest.mark.parametrize("several", [False, True])
def test_controls_give_back_each_operator_of_the_catalogue(several):
    for label, op in wb.operators().items():
        if "+" not in label:
            assert ParameterEditor(op, lambda: None, several=several).operators() == [op]
    assert "channels_last" in ParameterEditor(wb.Pool(), lambda: None, several=several).fields


def test_switching_operator_always_leaves_a_case_that_can_run(monkeypatch):
    explorer = explore("relu", shape=(5,), dtype="f32")
    monkeypatch.setattr(explorer.case_view, "_submit", lambda request: None)
    form = explorer.case_view.form
    for label in form.chain.stages[0].menu.options:
        form.chain.stages[0].menu.value = label
        assert form.case().op.label == label


@pytest.fixture
def odd_operator():
    @operator
    class Odd(wb.Softmax):
        kind: ClassVar[str] = "odd"

        mode: Literal["near", "far"] | None = None
        size: tuple[Whole, ...] = (2,)
        padding: Whole | tuple[tuple[Whole, Whole], ...] | Literal["same"] = 0
        limit: Real | None = None

    yield Odd()
    del KINDS["odd"]


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        *(("size", typed, (3, 4)) for typed in ("3x4", "3, 4", "(3, 4)", "[3,4]", " 3 × 4 ")),
        ("size", "3", (3,)),
        ("padding", "1", 1),
        ("padding", "(1, 2), (0, 0)", ((1, 2), (0, 0))),
        ("padding", "same", "same"),
        ("limit", "−1e-3", -1e-3),
        ("limit", "", None),
        ("size", "3,4", (3, 4)),
        ("mode", "far", "far"),
    ],
)
def test_parameters_of_any_type_can_be_typed(odd_operator, name, typed, meant):
    editor = ParameterEditor(odd_operator, lambda: None)
    editor.fields[name].control.value = typed
    assert getattr(editor.operators()[0], name) == meant


def test_a_bad_entry_gives_a_message_and_no_result(tmp_path):
    explorer = explore("softmax", shape=(2, 8), dtype="f32")
    form, beta = explorer.case_view.form, field(explorer, "beta").control
    for control, typed, message in [
        (form.shape, "<b>8</b>", "&lt;b&gt;8&lt;/b&gt;&#x27; is not a shape"),
        (form.shape, "100000x100000", "past the limit"),
        (field(explorer, "axis").control, "2", "axis 2 is out of range"),
        (beta, "0,5", "could be one number or two"),
        (beta, "open('made', 'w')", "give a number"),
        (form.seed, -1, "seed must be"),
    ]:
        good, control.value = control.value, typed
        assert message in form.message.widget.value
        assert settled(explorer).result is None
        control.value = good
        assert settled(explorer).result.ok
        assert not form.message.widget.value
    assert not (tmp_path / "made").exists()


def test_dragging_a_slider_runs_only_the_newest_value(monkeypatch):
    explorer = explore(wb.Dropout(0.5), shape=(2, 8), dtype="f32")
    reached, released, calls = gate(monkeypatch, case_view, "evaluate", after=0)
    slider = field(explorer, "ratio").slider
    slider.value = 0.1
    assert reached.wait(PATIENCE_S)
    for step in range(11, 41):
        slider.value = step / 100
    released.set()
    assert settled(explorer).result.case.op.ratio == 0.4
    assert [case.op.ratio for case, _ in calls] == [0.1, 0.4]


def test_a_chain_is_built_live_and_then_swept():
    explorer = explore("gelu", shape=(2, 8), dtype="f32")
    chain = explorer.case_view.form.chain
    chain.append.click()
    chain.stages[1].menu.value = "softmax"
    field(explorer, "log", stage=1).control.value = True
    assert settled(explorer).result.case.op == wb.fuse(wb.Activation("gelu"), wb.Softmax(log=True))
    assert chain.stages[1].menu.value == "log_softmax"

    explorer.case_view.to_sweep.click()
    explorer.sweep_view.form.variants["gelu+log_softmax"][0].editors[1].fields["beta"].control.value = "2; 3"
    assert [wb.parse_operator(params).stages[1].beta for params in swept(explorer)["params"]] == [2, 3]
    chain.stages[0].remove.click()
    assert settled(explorer).result.op == "log_softmax"


def test_arrays_come_from_arguments_and_from_files():
    x = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)
    explorer = explore("relu", x)
    assert explorer.result.case_id == wb.check("relu", x).case_id
    first = explorer.result
    x[2] = 7
    explorer.case_view.again.click()
    assert (settled(explorer).result.input_hash, explorer.result.output_hash) == (first.input_hash, first.output_hash)
    form = explorer.case_view.form
    np.savez("mine.npz", normal=x[:2])
    form.loader.box.value = "mine.npz"
    np.testing.assert_array_equal(settled(explorer).result.inputs[0], x[:2])
    form.input.value = "normal"
    assert settled(explorer).result.input_hash == ""
    form.loader.box.value = "missing.npy"
    assert "Cannot read missing.npy" in form.loader.message.widget.value
    form.loader.box.value = "x.T[0]"
    assert "For an expression, assign it first" in form.loader.message.widget.value


def test_a_sweep_is_counted_stored_and_repeated_by_its_call():
    explorer = explore(["relu", "softmax"], dtype="f32", math="careful")
    view, form = explorer.sweep_view, explorer.sweep_view.form
    form.shapes.value = "2x8\r\n\r\n(2, 8)\n3,5\n"
    form.seeds.value = "0-1, 7"
    form.variants["softmax"][0].editors[0].fields["axis"].control.value = "0, -1"
    assert view.count.value == "36 cases"
    table = swept(explorer)
    assert table["case_id"].nunique() == view.progress.value == 36
    assert set(wb.load(view.run.store)["case_id"]) == set(table["case_id"])
    assert view.run.store.parent.name == "results"

    np.save("it's.npy", np.ones((2, 8), np.float32))
    for change in (lambda: None, lambda: setattr(form.loader.box, "value", "it's.npy")):
        change()
        repeated = {}
        exec(form.axes().call(explorer._shelf), repeated)
        assert list(repeated["table"]["case_id"]) == list(swept(explorer)["case_id"])
    assert set(explorer.table["input"]) == {"it's"}


def test_a_bad_sweep_is_refused_and_run_stays_ready_for_the_corrected_one():
    view = explore("softmax", shape=(2, 8), dtype="f32").sweep_view
    for control, typed, message in [
        (view.form.shapes, "2x", "is not a shape"),
        (view.form.seeds, "0-99999999999", "past the limit"),
        (view.form.seeds, "one", "not a list of seeds"),
        (view.form.seeds, "1,000", "could be one number or several"),
        (view.form.variants["softmax"][0].editors[0].fields["beta"].control, "0,5", "could be one number or two"),
        (view.form.variants["softmax"][0].editors[0].fields["beta"].control, "0,5,1,5", "could be one number or two"),
        (view.form.ops, (), "at least one operator"),
        (view.form.math, [], "at least one math mode"),
    ]:
        good, control.value = control.value, typed
        assert message in view.form.message.widget.value
        view.start.click()
        assert (view.start.disabled, view.run.total) == (False, 0)
        assert message in view.form.message.widget.value
        control.value = good
        assert not view.form.message.widget.value


def test_a_cancelled_sweep_keeps_its_rows_and_resumes(monkeypatch):
    explorer = explore("relu", shape=(2, 8), dtype="f32", math="careful", input="normal", seed=range(6))
    view = explorer.sweep_view
    reached, released, _ = gate(monkeypatch, sweep_view._Paced, "__call__", after=2)
    view.start.click()
    assert reached.wait(PATIENCE_S)
    assert len(view.run.rows) == 2
    view.cancel.click()
    released.set()
    partial, store = settled(explorer).table, view.run.store
    assert list(partial.verdict) == list(wb.load(store).verdict) == ["accurate"] * 2 + ["error"] * 4
    assert text_of(view.headline).startswith("4 of 6 cases did not run.")
    assert view.status.value == f"Cancelled after 2 of 6 cases, stored in {store}"
    assert view.advice.value == "Run resumes it."
    view.form.seeds.value = "0-6"
    assert view.advice.value.endswith("so Run starts another sweep.")
    view.form.seeds.value = "0-5"
    whole = swept(explorer)
    assert view.run.store == store
    assert len(whole) == len(wb.load(store)) == 6
    assert list(whole["time_us"][:2]) == list(partial["time_us"][:2])


def test_rows_are_filtered_paged_and_opened():
    table = wb.sweep("l2_normalize", [(2, 64), (3, 500)], "f16", ["normal", "wide"], ["careful", "half"], seed=[0, 1])
    explorer = explore(table)
    rows = explorer.sweep_view.rows
    assert rows.visible[0].verdict == "wrong"
    rows.next.click()
    assert len(rows.visible) == 6
    rows.text.value = "FP16 (3, 500) half"
    assert {(row.dims, row.math) for row in rows.visible} == {("3x500", "half")}
    rows.verdicts.value = ["wrong"]
    assert [row.input for row in rows.visible] == ["wide", "wide"]
    rows.openers[1].click()
    result = settled(explorer).result
    assert (result.case_id, result.output_hash) == (rows.visible[1].case_id, rows.visible[1].output_hash)
    assert explorer.tabs.selected_index == 0


def test_a_row_is_never_opened_on_other_data():
    x = np.ones((2, 8), np.float32)
    rows = [wb.check("relu", x, input="logits"), wb.judge("relu", x, output=x)]
    explorer = explore(wb.table(rows))
    for opener, message in zip(explorer.sweep_view.rows.openers, ["Load that array", "wb.judge"], strict=False):
        opener.click()
        assert message in explorer.sweep_view.message.widget.value
        assert explorer.tabs.selected_index == 1


def test_a_stage_is_named_and_never_opened_as_the_whole_softmax():
    x = np.ones((2, 8), np.float32)
    explorer = explore(wb.check_stages("softmax", x), input={"x": x})
    rows = explorer.sweep_view.rows
    rows.text.value = "sum"
    assert len(rows.visible) == 1
    assert "stage sum" in rows.lines[0].value
    rows.openers[0].click()
    assert "Call wb.check_stages" in explorer.sweep_view.message.widget.value
    assert explorer.tabs.selected_index == 1


def test_a_loaded_table_sets_the_controls_to_its_sweep():
    for shapes in (["2x8", "3x5"], None):
        ops = ["softmax(axis=0)", "softmax(beta=2)"] if shapes else ["pad"]
        table = wb.sweep(ops, shapes, "f16", "wide", "half", seed=[3, 4] if shapes else 1, store=ops[0][:3])
        explorer = explore(wb.load(ops[0][:3]))
        view = explorer.sweep_view
        assert not view.message.widget.value
        assert {case.case_id for case in view.form.axes().grid(explorer._shelf)} == set(table.case_id)
        assert explorer.result.case_id == view.rows.visible[0].case_id
    view.show_call.value = True
    assert "wb.Pad(" in text_of(view.call)


def test_a_table_that_the_controls_cannot_repeat_says_so(notebook):  # noqa: F811
    notebook["hidden"] = x = np.ones((2, 8), np.float32)
    view = explore(wb.sweep("relu", dtypes="f32", inputs={"hidden": x})).sweep_view
    assert "is not here. Load it" in text_of(view.form.message.widget)
    view.form.loader.box.value = "hidden"
    assert view.count.value == "1 case"
    assert "not one whole sweep" in text_of(explore(sample_tables.swept()[1:]).sweep_view.message.widget)
    assert "cannot repeat this table" in text_of(explore(sample_tables.judged()).sweep_view.message.widget)


@pytest.mark.parametrize("kind", sample_tables.AWKWARD)
def test_any_table_can_be_browsed(kind):
    table = sample_tables.AWKWARD[kind]()
    view = explore(table).sweep_view
    assert len(view.rows.visible) == min(10, len(table))
    assert "<img" not in "".join(each.value for each in (*view.rows.lines, view.headline, view.message.widget))
    assert ("Mali-G78, which is not among the devices" in view.message.widget.value) == (kind == "two devices")


def test_the_filter_matches_whole_labels():
    table, queries = sample_tables.to_filter()
    rows = explore(table).sweep_view.rows
    for query, kept in queries.items():
        rows.text.value = query
        assert re.match(f"Rows 1 to .* of {kept.sum()} " if kept.any() else "No row matches", rows.position.value), (
            query
        )


def test_a_result_opens_as_the_same_case():
    result = wb.check("softmax", shape=(2, 8), seed=5, schedule=wb.Schedule(local_size=32))
    assert explore(result).result.case_id == result.case_id


def test_exports_overwrite_nothing_and_leave_the_store_readable(tmp_path):
    (tmp_path / "kept.csv").write_text("mine")
    explorer = explore("relu", input={"=<i>x": np.ones(4, np.float32)}, dtype="f32", math="careful", store="kept")
    swept(explorer)
    for export in explorer.sweep_view.exports.buttons.values():
        export.click()
    settled(explorer)
    assert (tmp_path / "kept.csv").read_text() == "mine"
    assert list(pd.read_csv("kept-2.csv")["input"]) == ["'=<i>x"]
    assert "relu" in (tmp_path / "kept.html").read_text()
    assert len(pd.read_parquet("kept")) == 1
    assert "<i>" not in explorer.sweep_view.rows.lines[0].value + explorer.case_view.card.value


def test_a_store_that_cannot_be_written_is_reported(tmp_path):
    (tmp_path / "file").touch()
    explorer = explore("relu", shape=(2, 8), dtype="f32", store="file/run")
    assert set(swept(explorer)["verdict"]) == {"error"}
    assert "file/run" in explorer.sweep_view.message.widget.value
    assert not explorer.sweep_view.start.disabled


def test_a_users_shader_works_in_both_views(tmp_path):
    (path := tmp_path / "double.comp").write_text(TRIPLE)
    mine = wb.Shader(path, groups=lambda size: (size, 1, 1), isolate=False)
    explorer = explore(
        wb.Activation("linear", a=2, b=0), shape=(2, 8), dtype="f32", input="normal", shader=[mine, None]
    )
    assert (explorer.result.verdict, explorer.result.math) == ("wrong", "highp")
    assert set(swept(explorer).query("verdict == 'wrong'")["shader"]) == {"double.comp"}
    explorer.case_view.form.shader.value = "built-in"
    assert settled(explorer).result.ok
    explorer.sweep_view.rows.openers[0].click()
    assert (settled(explorer).result.shader, explorer.result.verdict) == ("double.comp", "wrong")


def test_a_users_operator_works_in_both_views():
    def scaled(x, gain=3.0):
        return gain * x

    op = wb.custom_operator("scaled", scaled, wb.Shader(TRIPLE, groups=lambda size: (size, 1, 1), isolate=False))
    try:
        explorer = explore("relu", shape=(2, 8), dtype="f32", input="normal")
        explorer.case_view.form.chain.stages[0].menu.value = "scaled"
        assert (settled(explorer).result.verdict, explorer.result.math) == ("accurate", "highp")
        explorer.case_view.to_sweep.click()
        explorer.sweep_view.form.variants["scaled"][0].editors[0].fields["gain"].control.value = "2; 3"
        assert list(swept(explorer)["verdict"]) == ["wrong", "accurate"]
        explorer.sweep_view.rows.openers[0].click()
        assert settled(explorer).result.case_id == explorer.table["case_id"][0]
    finally:
        del KINDS[op.kind]


def test_bad_arguments_raise_in_the_cell():
    for keywords in ({"view": "table"}, {"dtype": "int8"}, {"shape": "2y8"}, {"op": "sofmax"}):
        with pytest.raises(wb.ArgumentError):
            wb.explore(**keywords)


def test_a_keyword_of_another_function_gets_the_right_one():
    with pytest.raises(TypeError, match=r"'shader'. Did you mean 'shaders'"):
        wb.sweep("relu", shader=None)
    for function in wb.explore, wb.check:
        with pytest.raises(TypeError, match=r"'dtypes'. Did you mean 'dtype'"):
            function("relu", dtypes="f16")


def test_the_worker_outlives_a_job_that_raises():
    worker, errors, done = Worker(), [], []
    worker.run("first", lambda: 1 / 0, errors.append)
    worker.run("second", lambda: done.append(True), errors.append)
    assert worker.wait("first", "second", timeout=PATIENCE_S)
    assert done
    assert [type(error) for error in errors] == [ZeroDivisionError]
