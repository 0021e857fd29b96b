"""The HTML report, read in a real browser with the network off, and the commands that write it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import open_page
from playwright.sync_api import expect
from sample_tables import AWKWARD, HOSTILE, hostile, large, swept, to_filter, two_devices, unfinished

import workbench as wb
from workbench.cli import main
from workbench.cli.commands import demo
from workbench.views import figures

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def offline_page():
    with open_page(offline=True) as page:
        yield page


@pytest.fixture
def read(offline_page):
    """Opens a table's report. Afterwards the console must be clean, and nothing may have been fetched."""
    page = offline_page
    page.errors.clear()
    page.set_viewport_size({"width": 1280, "height": 900})

    def opened(table, **options):
        page.goto(wb.report(table, "report.html", **options).resolve().as_uri())
        return page

    yield opened
    assert page.errors == page.blocked == []


@pytest.fixture
def no_trends(monkeypatch):
    for name in ("error_trends", "speed_trends"):
        monkeypatch.setattr(figures, name, lambda table: [])


tables_only = pytest.mark.usefixtures("no_trends")  # drawing is most of a report's cost


def column(page, section, heading):
    position = page.locator(f"{section} th").all_text_contents().index(heading) + 1
    return page.locator(f"{section} tbody td:nth-child({position})").all_text_contents()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_it_opens_with_the_failure_and_a_call_that_repeats_it(read):
    table = swept()
    page, failed = read(table, title="Nightly"), table[table.verdict == "wrong"]
    assert page.title() == "Nightly"
    assert page.inner_text(".headline").startswith(f"{len(failed)} of 16 cases")
    again = eval(page.locator(".finding code").first.inner_text(), {"wb": wb})
    assert again.case_id == failed.case_id[failed.max_ulp.idxmax()]
    assert again.reason in page.locator(".finding").first.inner_text()
    assert wb.device().driver in page.inner_text("#method")
    assert ("Software rendering" in page.inner_text("#conclusion")) == wb.device().software
    assert page.evaluate("document.images.length > 3 && [...document.images].every(image => image.naturalWidth)")
    page.set_viewport_size({"width": 360, "height": 740})
    assert fits(page)


@tables_only
def test_sorting_and_filtering_reach_every_row(read):
    table = large(1000)
    table.loc[:2, ["verdict", "max_ulp"]] = [["error", np.nan], ["wrong", np.inf], ["accurate", 0]]
    table.loc[2, "reason"] = HOSTILE
    page = read(table)
    rows, status = page.locator("#cases tbody tr"), page.locator("#cases [role=status]")
    expect(page.get_by_label("Filter cases")).to_be_visible()
    page.get_by_role("button", name="Max ULP").click()
    assert column(page, "#cases", "Max ULP")[0] == "0"
    rows.first.click()
    assert "</script><img" in page.inner_text(".detail")
    assert "wb.check(" in page.inner_text(".detail")
    page.get_by_role("button", name="Max ULP").click()
    page.get_by_role("button", name="Show more").click()
    shown = column(page, "#cases", "Max ULP")
    assert (len(shown), shown[0], shown[-1]) == (1000, "∞", "—")
    numbers = [float(text.replace(",", "")) for text in shown[1:-1]]
    assert numbers == sorted(numbers, reverse=True)

    page.get_by_label("Filter cases").fill("OP79 half")
    matching = table[(table.op == "op79") & (table.math == "half")]
    expect(rows).to_have_count(len(matching))
    page.get_by_label("Verdict").select_option("permitted")
    expect(rows).to_have_count(len(matching[matching.verdict == "permitted"]))
    page.get_by_label("Filter cases").fill("no such thing")
    expect(status).to_have_text("Showing 0 of 0 that match, out of 1,000")


@tables_only
def test_the_filter_matches_whole_labels(read):
    table, queries = to_filter()
    page = read(table)
    for query, kept in queries.items():
        page.get_by_label("Filter cases").fill(query)
        assert page.locator("#cases tbody tr").count() == kept.sum(), query


@tables_only
def test_passing_cases_that_overflow_come_first_and_can_be_found(read):
    table = swept().query("verdict == 'accurate'").reset_index(drop=True)
    table.loc[table.max_ulp.idxmin(), ["overflowed", "input"]] = 3, "large"
    page = read(table)
    assert column(page, "#cases", "Input")[0] == "large"
    page.get_by_label("Filter cases").fill("overflow")
    assert column(page, "#cases", "Input") == ["large"]


@tables_only
def test_sorting_goes_back_to_the_top_and_orders_shapes_by_size(read):
    page = read(swept().sample(200, replace=True, random_state=0).assign(dims=["2x1000", "10x3", "3x5", "100"] * 50))
    box = page.locator("#cases .scroll")
    box.evaluate("box => box.scrollTop = 3000")
    page.get_by_role("button", name="Shape").click()
    assert box.evaluate("box => box.scrollTop") == 0
    assert column(page, "#cases", "Shape")[::50] == ["3x5", "10x3", "100", "2x1000"]


@tables_only
def test_on_paper_and_on_a_phone_the_heat_map_is_early_and_whole(read):
    table = swept().assign(dims=[f"4x{n}000" for n in range(1, 9)] * 2, dtype=["float16"] * 8 + ["float32"] * 8)
    page = read(table)
    for media, width in ("print", 700), ("screen", 360):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 740})
        assert page.locator("#heatmap").bounding_box()["y"] < page.locator("#failures").bounding_box()["y"]
        edges = page.locator("#heatmap td").evaluate_all("cells => cells.map(c => c.getBoundingClientRect().right)")
        assert 0 < max(edges) <= width
        assert page.locator("#heatmap td").evaluate_all("cells => cells.every(c => c.scrollWidth <= c.clientWidth)")


@tables_only
def test_devices_stand_side_by_side_with_their_disagreements_first(read):
    table = two_devices().reset_index(drop=True)
    table.loc[20, ["verdict", "reason"]] = "wrong", "Only on the phone."
    page = read(table)
    assert "differ in their verdict on 1 case." in page.inner_text("#conclusion")
    assert column(page, "#devices .listing", "Agreement") == ["verdicts differ"] + ["identical outputs"] * 15
    assert "Only on the phone." in column(page, "#devices .listing", "Mali-G78")[0]
    assert read(swept()).locator("#devices").count() == 0


@tables_only
def test_two_drivers_of_one_device_are_kept_apart(read):
    page = read(pd.concat([swept().assign(driver="r32"), swept().assign(driver="r40")]))
    assert [text[-3:] for text in page.locator("#devices .listing th").all_text_contents()[2:]] == ["r32", "r40"]


def test_an_unfinished_run_does_not_pass_and_its_gaps_are_no_findings(read):
    page = read(unfinished(swept(), 2))
    assert page.inner_text(".headline") == "14 of 16 cases did not run."
    assert "no result for 14 cases" in page.inner_text(".lead")
    assert page.locator(".finding").count() == 0


def test_hostile_text_stays_text(read):
    page = read(hostile(), title="<b>$x$</b>", baseline=swept())
    page.locator("#cases tbody tr").first.click()
    assert page.title() == page.inner_text("h1") == "<b>$x$</b>"
    for section in ("#failures", "#changes", "#model", "#cases", "#method"):
        assert "</script><img src=x" in page.inner_text(section)
    assert page.locator("img:not([src^='data:'])").count() == 0
    page.set_viewport_size({"width": 360, "height": 740})
    assert fits(page)


@pytest.mark.parametrize("kind", [kind for kind in AWKWARD if kind != "hostile"])
def test_any_table_has_a_report_with_all_its_rows(read, kind):
    table = AWKWARD[kind]()
    page = read(table)
    assert page.locator("#cases tbody tr").count() == len(table)
    assert page.locator("#speed").count() == ("time_us" in table and table.time_us.notna().any())


@tables_only
def test_changes_against_a_baseline(read):
    before = swept().head(4)
    after = before.iloc[1:].assign(verdict=["wrong", *before.verdict[2:]])
    page = read(after, baseline=before)
    assert "2 regressions" in page.inner_text("#conclusion")
    changes = column(page, "#changes", "Change")
    assert len(changes) == 2
    assert "→ wrong" in changes[0]
    assert "missing" in changes[1]


@tables_only
def test_new_wrong_cases_are_listed_first(read):
    table = swept()
    before = table[table.verdict != "wrong"]
    page = read(table, baseline=before.assign(max_ulp=before.max_ulp / 2))
    assert "new failing case" in page.inner_text(".lead")
    assert "no regression" not in page.inner_text(".lead")
    assert "wrong" in column(page, "#changes", "Verdict now")[0]


@tables_only
def test_the_cost_of_f16_needs_no_accurate_kernel(read):
    table, costs = swept(), []
    for math in ("careful", "half"):
        page = read(table[table.math == math])
        costs.append((column(page, "#cost", "SNR"), page.inner_text(".lead").partition("F16 itself")[2]))
    assert costs[0] == costs[1]
    assert f"{table.cost_snr_db.min():.3g} dB" in costs[0][1]
    older = read(table.drop(columns=["snr_db", "cost_snr_db"]))
    assert all("%" in text for text in column(older, "#cost", "Error vs F32"))


def test_a_model_is_ranked_by_layer(read):
    table = swept().head(3).assign(node=["a", "b", "c"], error_vs_f32=[0.01, np.inf, 0.2])
    table = table.assign(overflowed=[0, 5, 0], vanished=[0, 0, 7])
    assert "does not record them" in read(table).inner_text("#model")
    table.attrs["unchecked"] = [{"node": "d", "op_type": "Loop", "reason": "no such operator"}]
    page = read(table)
    assert column(page, "#model .listing:nth-of-type(2)", "Node") == ["b", "c", "a"]
    for phrase in ("in isolation", "overflow in F16 in b.", "vanish in F16 in c.", "no such operator"):
        assert phrase in page.inner_text("#model")


def test_ten_thousand_rows_stay_under_five_megabytes():
    assert wb.report(large(10_000).assign(verdict="wrong"), "report.html").stat().st_size < 5e6


def test_bad_arguments_are_named_and_leave_the_last_report():
    Path("report.html").write_text("earlier")
    with pytest.raises(wb.ArgumentError, match="results table"):
        wb.report(42, "report.html")
    with pytest.raises(wb.WorkbenchError, match="Cannot write"):
        wb.report(wb.table([]), "report.html/inner.html")
    assert Path("report.html").read_text() == "earlier"


def test_the_demo_and_the_report_of_its_store(capsys):
    assert main(["demo"]) == 0
    (store,) = Path("results").glob("demo-*")
    table = wb.load(store)
    careful = table[table.math == "careful"]
    assert (careful.verdict == "accurate").all()
    assert careful.groupby(["op", "dtype"]).ngroups == 8
    assert set(wb.real_tensors()) < set(careful.input)
    assert table.query("op == 'l2_normalize' and input == 'hidden' and math == 'half'").verdict.item() == "wrong"
    headline = f"{(table.verdict == 'wrong').sum()} of {len(table)} cases are wrong."
    assert capsys.readouterr().out.startswith(headline)
    assert headline in Path("results/report.html").read_text("utf-8")


def test_the_demo_fails_when_a_careful_case_does(monkeypatch):
    x = np.ones(4, np.float32)
    monkeypatch.setattr(demo, "records", lambda grid, **_: [wb.judge("relu", x, output=-x, math="careful")])
    assert main(["demo"]) == 1


@tables_only
def test_the_report_command_joins_stores(capsys):
    wb.save(swept().head(1), "first")
    wb.save(swept().iloc[1:2], "second")
    assert main(["report", "first", "second", "-o", "out/both.html", "--baseline", "first", "--csv", "both.csv"]) == 0
    assert "1 case changed and 1 did not" in Path("out/both.html").read_text("utf-8")
    assert len(Path("both.csv").read_text("utf-8").splitlines()) == 3
    assert main(["report", "third"]) == 2
    assert "no store at third" in capsys.readouterr().err
    assert main(["report"]) == 2
