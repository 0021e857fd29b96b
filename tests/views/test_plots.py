"""The plots hide nothing: not zeros, NaNs or errors, and not the worst of millions of points."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot, rcParams
from matplotlib.figure import Figure
from sample_tables import AWKWARD, HOSTILE, errors, large, swept, two_devices

import workbench as wb

TABLE_PLOTS = ["accuracy_heatmap", "error_vs_length", "time_vs_size", "bandwidth_vs_size", "speed_vs_accuracy"]
RESULT_PLOTS = ["error_vs_input", "ulp_histogram", "error_map", "output_vs_reference"]

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def draw(name, data, render=False):
    ax = Figure((6, 4.2)).subplots()
    assert getattr(wb.plot, name)(data, ax=ax) is ax
    if render:
        ax.figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return ax


def texts(ax):
    return [text.get_text() for text in ax.texts]


def line(ax, label):
    (found,) = (each for each in ax.lines if each.get_label().startswith(label))
    return found


def tick(axis, label):
    (found,) = (
        at for at, text in zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True) if text.get_text() == label
    )
    return found


@pytest.fixture(scope="module")
def needle():
    """Two million exact elements, but for one that is 4,096 ULP off."""
    x = np.random.default_rng(0).uniform(1, 1.5, (1000, 2000)).astype(np.float32)
    y = x.copy()
    y[617, 1234] += 2.0**-11
    return wb.judge("relu", x, output=y)


@pytest.mark.parametrize("kind", AWKWARD)
def test_every_table_can_be_plotted(kind):
    table = AWKWARD[kind]()
    for name in TABLE_PLOTS:
        ax = draw(name, table, render=kind == "hostile")
        assert ax.get_title()
        assert ax.has_data() or any("no rows" in text or "was timed" in text for text in texts(ax))


def test_every_result_can_be_plotted():
    extremes = np.array([0, 1e-42, 3e38, -3e38, np.inf, -np.inf, np.nan], np.float32)
    results = [
        wb.judge("relu", np.float32(1), output=np.array(1, np.float32), input=HOSTILE, device=HOSTILE),
        wb.judge("identity", extremes, output=extremes[::-1]),
        wb.judge("relu", extremes[-1:], output=extremes[-1:]),
        wb.judge("relu", extremes[:0], output=extremes[:0]),
    ]
    for name in RESULT_PLOTS:
        drawn = [draw(name, result, render=True).has_data() for result in results]
        assert drawn == [True, True, True, False]


def test_a_case_that_did_not_run_gives_its_reason():
    shader = wb.Shader("#version 310 es\nnot a shader\n", groups=lambda shape: (1, 1, 1))
    result = wb.check("relu", shape=4, shader=shader)
    for name in RESULT_PLOTS:
        assert any("did not run" in text for text in texts(draw(name, result)))


def test_thinning_keeps_the_worst_element(needle):
    ax = draw("error_vs_input", needle)
    assert line(ax, "wrong (1)").get_xydata().tolist() == [[needle.inputs[0][617, 1234], 4096]]
    assert len(line(ax, "accurate (1,999,999)").get_xdata()) < 1000
    assert set(line(ax, "accurate limit").get_ydata()) == {8}
    assert len(line(ax, "widest permitted bound").get_ydata())
    assert line(draw("output_vs_reference", needle), "wrong").get_ydata().tolist() == [needle.output[617, 1234]]


def test_the_map_and_the_histogram_keep_the_worst_element(needle):
    ax = draw("error_map", needle)
    assert ax.images[0].get_array().max() == 4096
    assert line(ax, "worst: [617, 1234]").get_xydata().tolist() == [[1234, 617]]
    wrong, accurate = (patch.get_data() for patch in draw("ulp_histogram", needle).patches)
    at = wrong.values.argmax()
    assert wrong.values.sum() == 1
    assert wrong.edges[at] < 4096 <= wrong.edges[at + 1]
    assert accurate.values.sum() == needle.output.size


def test_zero_infinite_and_missing_errors_each_have_a_place():
    table = swept().head(3).assign(verdict=["accurate", "wrong", "error"], max_ulp=[0, np.inf, np.nan])
    for name in ("error_vs_length", "speed_vs_accuracy"):
        ax = draw(name, table)
        assert line(ax, "wrong").get_ydata().tolist() == [tick(ax.yaxis, "∞, NaN")]
        assert line(ax, "error").get_ydata().tolist() == [tick(ax.yaxis, "not run")]
        assert 0 in line(ax, "careful").get_ydata()
        assert ax.get_ylim()[0] < 0 < tick(ax.yaxis, "not run") < ax.get_ylim()[1]


@pytest.mark.parametrize("name", [*RESULT_PLOTS, *TABLE_PLOTS[1:]])
def test_plots_side_by_side_share_their_scales(name):
    def ticks(ax):
        return ax.get_xticks().tolist(), ax.get_yticks().tolist(), [image.get_clim() for image in ax.images]

    table, case = swept(), {"shape": (4, 1000), "dtype": "float16", "input": "wide"}
    pair = [table[:4], table[-4:].assign(time_us=1e6, gb_per_s=1e-6, moved_bytes=10**6)]
    if name in RESULT_PLOTS:
        pair = [wb.check("l2_normalize", **case), wb.check("softmax", math="half", **case)]
    left, right = wb.plot.side_by_side(getattr(wb.plot, name), *pair, figure=Figure((12, 4.2)))
    assert ticks(left) == ticks(right)
    assert (left.get_xlim(), left.get_ylim()) == (right.get_xlim(), right.get_ylim())


def test_series_with_equal_values_do_not_hide_each_other():
    ax = draw("error_vs_length", swept()[:8].assign(max_ulp=0.5, verdict="accurate"))
    assert line(ax, "careful").get_markersize() > line(ax, "half").get_markersize()
    first, second = (each for each in ax.lines if each.get_label().startswith("_"))
    assert (first.is_dashed(), second.is_dashed()) == (False, True)


def test_the_copy_limit_is_the_time_of_the_copy():
    table = swept().head(1).assign(time_us=30.0, gb_per_s=2.0, copy_ratio=3.0)
    assert line(draw("time_vs_size", table), "copy limit").get_ydata().tolist() == [10]
    assert line(draw("bandwidth_vs_size", table), "copy limit").get_ydata().tolist() == [6]


def test_the_heat_map_shows_the_worst_of_each_cell_in_text():
    table = (
        swept()
        .head(3)
        .assign(math="half", dims="4", verdict=["permitted", "wrong", "error"], max_ulp=[900, 20, np.nan])
    )
    assert "✗!900" in texts(draw("accuracy_heatmap", table))
    assert texts(draw("accuracy_heatmap", errors())).count("!") == 2


def test_a_crowded_heat_map_merges_cells_and_keeps_the_failure():
    table = large(2000).assign(verdict="accurate", max_ulp=0.5)
    table.loc[1234, ["op", "verdict", "max_ulp"]] = ["needle", "wrong", 77]
    ax = draw("accuracy_heatmap", table)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert "✗77" in texts(ax)
    assert any(label.startswith("needle") for label in labels)
    assert len(labels) <= 48


@pytest.mark.parametrize("name", TABLE_PLOTS)
def test_software_rendering_is_labelled(name):
    table = swept().assign(software=True)
    for rows, labelled in (
        (table, True),
        (two_devices().assign(software=[True] * 16 + [False] * 16), True),
        (table.assign(software=False), False),
    ):
        assert any("software rendering" in text for text in texts(draw(name, rows))) == labelled


def test_layers_are_ranked_with_the_unknown_and_the_infinite_first():
    table = swept().head(4).assign(node=["a", HOSTILE, "c", "d"], error_vs_f32=[0, 0.1, np.inf, np.nan])
    ax = draw("layer_errors", table, render=True)
    assert [label.get_text()[0] for label in ax.get_yticklabels()] == ["d", "c", "=", "a"]
    assert tick(ax.xaxis, "0") < 0.1 < tick(ax.xaxis, "∞") < tick(ax.xaxis, "not run")


def test_a_plot_makes_its_own_figure_and_changes_no_setting():
    before, table = dict(rcParams), swept()
    ax = wb.plot.error_vs_length(table)
    assert ax.figure.number in pyplot.get_fignums()
    assert dict(rcParams) == before | {"backend": rcParams["backend"]}
    assert table.equals(swept())
    pyplot.close(ax.figure)


def test_the_wrong_kind_of_argument_is_named():
    with pytest.raises(wb.ArgumentError, match="one result"):
        wb.plot.error_map(swept())
    with pytest.raises(wb.ArgumentError, match="no column verdict"):
        wb.plot.accuracy_heatmap(swept().drop(columns="verdict"))
    with pytest.raises(wb.ArgumentError, match="one matplotlib Axes"):
        wb.plot.time_vs_size(swept(), ax=Figure())
    with pytest.raises(wb.ArgumentError, match="takes scale="):
        wb.plot.side_by_side(wb.plot.accuracy_heatmap, swept(), swept())
    with pytest.raises(wb.ArgumentError, match="node column"):
        wb.plot.layer_errors(swept())


def test_among_many_schedules_the_default_and_the_fastest_are_named():
    table = pd.concat([swept().head(1)] * 9).assign(schedule=["", *"abcdefgh"], time_us=range(9, 0, -1))
    labels = {line.get_label() for line in wb.plot.speed_vs_accuracy(table).lines}
    assert {"default schedule", "h", "other schedules"} < labels
