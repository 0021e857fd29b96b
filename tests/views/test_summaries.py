"""Summaries, reproducing calls, notebook cards and CSV files."""

import ast
import csv
import re
import subprocess
import sys
from html import unescape

import numpy as np
import pandas as pd
import pytest
from sample_tables import AWKWARD, HOSTILE, hostile, swept, unfinished

import workbench as wb
from workbench.ops.naming import variant_name
from workbench.views.calls import operator_source
from workbench.views.cards import card
from workbench.views.export import write_csv
from workbench.views.plot.heatmap import Heatmap
from workbench.views.summary import headline, reproducing_call, scope, summarize
from workbench.views.tables import tidy
from workbench.views.wording import duration, number


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ([], "There are no results."),
        (["error"], "The one case did not run."),
        (["accurate"] * 2, "All 2 cases are accurate."),
        (["accurate", "permitted"], "All 2 cases pass: 1 accurate and 1 permitted."),
        (["accurate", "error"], "1 of 2 cases did not run."),
        (["error"] * 2, "None of the 2 cases ran."),
        (["wrong", "wrong", "error", "accurate"], "2 of 4 cases are wrong, and 1 did not run."),
        (["accurate", "fine"], "1 of 2 cases did not run."),
    ],
)
def test_the_summary_opens_with_the_conclusion(verdicts, expected):
    assert summarize(swept().head(len(verdicts)).assign(verdict=verdicts)).startswith(expected)


def test_an_unfinished_sweep_does_not_pass_for_a_whole_one():
    text = summarize(unfinished(swept(), 2))
    assert text.startswith("14 of 16 cases did not run. The run is not complete")
    assert "Every failure" not in text
    assert headline(tidy(swept().head(2)), unlisted=14) == "14 of 16 cases did not run."
    assert "careful cases are accurate" in " ".join(scope(tidy(swept())))
    assert "careful cases are accurate" not in " ".join(scope(tidy(swept()), unlisted=1))


def test_the_headline_says_when_passing_outputs_overflow():
    table = wb.sweep("square", dtypes="f16", inputs={"small": np.ones(4), "large": np.full(4, 300.0)}, progress=False)
    assert summarize(table).startswith("All 2 cases are accurate, but F16 overflows in 1 of them.")
    overflow = "The output overflows: 4 elements came out infinite"
    assert overflow in wb.show(table, rows=1)._repr_html_()
    assert overflow in card(wb.check("square", np.full(4, 300, np.float16)))
    ones = np.ones(4, np.float16)
    assert "output overflows" not in card(wb.judge("relu", ones, output=np.nan * ones)), "that is a fault, not F16"


def test_the_summary_says_when_only_extreme_inputs_fail():
    table = swept().head(3).assign(math="half", input=["normal", "special", "masked"])
    phrase = "Only extreme inputs fail (masked, special)"
    assert phrase in summarize(table.assign(verdict=["accurate", "wrong", "wrong"]))
    assert "Only extreme" not in summarize(table.assign(verdict="wrong"))
    assert "Only extreme" not in summarize(table.assign(verdict=["accurate", "wrong", "wrong"])[1:])
    assert "Only extreme" not in summarize(unfinished(table.assign(verdict="wrong")[::-1], 2))


def test_parameters_are_kept_apart():
    x = np.linspace(0, 1, 8, dtype=np.float32).reshape(2, 4)
    names = ["softmax", "softmax(axis=0)", "softmax(beta=2)", "gelu+softmax(beta=0.5)", "max_pool(size=(1, 2))"]
    names += ["max_pool(size=3)", "global_max_pool", "log_softmax", "leaky_relu"]
    ops = list(map(wb.parse_operator, names))
    assert [variant_name(op.label, op.params) for op in ops] == names
    from_a_model = wb.Softmax(beta=float(np.float32(0.1)))
    assert variant_name("softmax", from_a_model.params) == "softmax(beta=0.1)"
    results = [wb.judge(op, x, output=-x) for op in ops[:3]]
    assert all("softmax(axis=0)" in shown(results[1]) for shown in (card, repr))
    assert all(f"wrong: {name}, external, float32" in summarize(results) for name in names[:3])
    assert Heatmap.of(tidy(results)).rows == names[:3]


def test_a_bare_table_shows_time_and_reason_and_no_hash():
    with pd.option_context("display.max_columns", 20):  # as in a notebook
        html = swept()._repr_html_()
    assert all(f"<th>{name}</th>" in html for name in ("verdict", "time_us", "reason", "params"))
    assert "hash" not in html


def test_a_shown_table_marks_the_wrong_row_and_gives_its_whole_reason():
    table = swept()
    shown = wb.show(table, rows=3)
    assert repr(shown) == summarize(table)
    assert table.reason[table.max_ulp.idxmax()] in unescape(shown._repr_html_())
    assert all(text in shown._repr_html_() for text in ("✗ wrong", "The worst 3 of 16 rows", "dtype float16"))
    for make in AWKWARD.values():
        assert "<img" not in wb.show(make())._repr_html_()


@pytest.mark.parametrize("kind", AWKWARD)
def test_a_summary_is_short_and_cannot_steer_a_terminal(kind):
    lines = summarize(AWKWARD[kind]()).split("\n")
    assert len(lines) < 40
    assert all(line.isprintable() for line in lines)


def test_calls_repeat_their_cases():
    x = np.linspace(-3, 3, 24, dtype=np.float32).reshape(4, 6)
    y = wb.run("softmax", x)
    results = [
        wb.check(wb.Softmax(axis=0, beta=0.1), shape=(5, 3), input="wide", dtype="float16", math="half", seed=3),
        wb.check("l2_normalize", wb.real_tensors()["hidden"], dtype="float16", input="hidden"),
        wb.check("softmax", shape=(4, 16), schedule=wb.Schedule(local_size=16)),
        wb.check("softmax", x, dtype="float16"),
        wb.judge("softmax", x, output=y),
    ]
    for result, (_, row) in zip(results, wb.table(results).iterrows(), strict=True):
        assert reproducing_call(row) == reproducing_call(result)
        again = eval(reproducing_call(row), {"wb": wb, "x": x, "y": y})
        assert (again.case_id, again.output_hash) == (result.case_id, result.output_hash)


def test_a_call_names_the_phone_that_its_row_ran_on():
    assert reproducing_call(swept().assign(remote="adb:X1").iloc[0]).endswith('device="adb:X1")')


def test_a_stage_is_repeated_in_the_dtype_of_its_row():
    x = np.linspace(-3, 3, 24, dtype=np.float16).reshape(4, 6)
    row = wb.check_stages("softmax", x, math="half").iloc[2]
    assert eval(reproducing_call(row), {"wb": wb, "x": x}).output_hash == row.output_hash


def test_every_operator_is_written_as_it_reads_back():
    for op in [*wb.operators().values(), wb.Activation("leaky_relu", a=0.3), wb.Dropout(0.1, seed=2**63)]:
        assert eval(operator_source(op), {"wb": wb}) == op
    assert operator_source(wb.unfused("gelu", "softmax")).startswith("wb.unfused(")


def test_hostile_text_stays_a_literal_in_a_call():
    for _, row in hostile().assign(schedule='{"a=print(1),b":1}').iterrows():
        for input_hash in ("", "mine"):
            call = reproducing_call({**row, "input_hash": input_hash}, name_device=True)
            assert call.isprintable()
            assert {node.id for node in ast.walk(ast.parse(call)) if isinstance(node, ast.Name)} <= {
                "wb",
                "x",
                "shader",
                "model",
                "feeds",
            }


def test_cards_show_the_facts_and_escape_them():
    x = np.ones(4, np.float16)
    html = card(wb.judge("relu", x, output=-x, input=HOSTILE, device=HOSTILE))
    assert "✗ wrong" in html
    assert "&lt;img" in html
    assert "<img" not in html
    assert "Time" not in html
    assert wb.device().name in card(wb.check("relu", x))
    assert ("software rendering" in card(wb.device())) == wb.device().software
    assert re.search(r"a 2x3; b 3x\d+", card(wb.check("matmul", shape=(2, 3))))
    assert "0.25" in card(wb.Dropout(0.25))
    assert all(label in card(op) for label, op in wb.operators().items())


def test_a_card_leads_with_the_signal_to_noise_ratio_and_counts_only_what_happened():
    result = wb.check("l2_normalize", shape=(2, 1000), dtype="f16", input="wide", math="half")
    assert f"ratio 0 dB, an RMS error of 100%; a perfect F16 kernel gives {result.cost_snr_db:.3g} dB" in card(result)
    assert "2,000 became zero" in card(result)
    assert "infinite" not in card(result)


def test_a_plain_import_gives_a_notebook_its_cards_and_short_refusals():
    session = """
import sys
from html import unescape
from IPython import InteractiveShell
shell = InteractiveShell.instance()
import workbench as wb
assert "numpy" not in sys.modules
for shown in wb.check("relu", shape=(4,)), wb.Softmax(), wb.device():
    assert "<div" in shell.display_formatter.format(shown)[0]["text/html"]
shell.run_cell("import workbench as wb\\nwb.check('max_pool(stride=0)', shape=(4,))")
"""
    printed = subprocess.run([sys.executable, "-c", session], check=True, capture_output=True, text=True).stdout
    own_line, refusal = printed.strip().splitlines()
    assert own_line == "Line 2: wb.check('max_pool(stride=0)', shape=(4,))"
    assert refusal.startswith("ArgumentError: Pool: stride=0 is not valid")


def test_csv_text_is_never_a_formula_and_numbers_stay_numbers():
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", 'µs, "quoted"\n=1', "plain"]
    table = swept().head(len(names)).assign(input=names, max_abs=-0.1, **{"=mine": pd.Categorical(["=2"] * len(names))})
    with write_csv(table, "new/table.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["input"] for row in rows] == [f"'{name}" for name in names[:-2]] + names[-2:]
    assert {(row["max_abs"], row["'=mine"]) for row in rows} == {("-0.1", "'=2")}
    assert [float(row["max_ulp"]) for row in rows] == table.max_ulp.tolist()


def test_csv_text_is_no_formula_where_semicolons_separate():
    assert "a;'=1+1; b" in write_csv(swept().assign(input="a;=1+1; b"), "table.csv").read_text("utf-8")


def test_numbers_are_short_and_true():
    values = [0, -0.0, 0.49781, 2047.2, 99999.9, 1.68e7, -2.5e-9, np.inf, np.nan]
    assert list(map(number, values)) == ["0", "0", "0.498", "2,047", "1e5", "1.68e7", "−2.5e−9", "∞", "—"]
    assert list(map(duration, [12.34, 999.9, 2.5e6])) == ["12.3 µs", "1 ms", "2.5 s"]
