"""The `%%shader` magic."""

from unittest.mock import Mock

import matplotlib.pyplot as plt
import pytest
from own_shaders import FRAGMENT_RELU, RELU, X

import workbench as wb
from workbench.views import magic


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def test_the_cell_magic_checks_plots_and_keeps_the_shader():
    namespace = {"wb": wb, "x": X}
    result = magic.run_cell("mine = 'relu', x, groups=1, uniforms=lambda size: {'n': size}  # a note", RELU, namespace)
    assert (result.verdict, result.shader, namespace["mine"].source) == ("accurate", "mine", RELU)
    assert plt.gca().has_data()
    for line, cause in (("", "operator first"), ("relu x", "not a list"), ("'relu', x, group=1", "takes group")):
        with pytest.raises(wb.ArgumentError, match=cause):
            magic.run_cell(line, RELU, namespace)


@pytest.mark.parametrize("line", ["'softmax', shape=(7, 127), dtype='f16'", "'dropout', shape=(3, 5), math='highp'"])
def test_a_built_in_kernel_is_a_starting_point_that_passes(line):
    first, cell = magic.starting_cell(line, {}).split("\n", 1)
    assert magic.run_cell(first.removeprefix("%%shader"), cell, {}).ok


@pytest.mark.parametrize(
    "header",
    [
        "'relu', x,\n    groups=1, uniforms={'n': 15}",
        "'relu', x, \\\n    groups=1, \\\n    uniforms={'n': 15}",
        "'relu', x, groups=1, uniforms={\n    # all of them\n    'n': 15,\n}",
        "'relu', x, groups=1, uniforms={'n': 15},",
    ],
)
def test_the_first_line_may_wrap(header):
    namespace = {"x": X}
    line, cell = f"mine = {header}\n{RELU}".split("\n", 1)
    assert magic.run_cell(line, cell, namespace).ok
    assert namespace["mine"].source == RELU


@pytest.mark.parametrize(("header", "number"), [("'relu', x, groups=1", 10), ("'relu', x,\n    groups=1", 11)])
def test_an_error_has_the_number_that_the_editor_shows(header, number):
    cell = f"{header}\n{RELU.replace('x[i]', 'x[j]')}"
    assert "x[j]" in cell.split("\n")[number - 1]
    reason = magic.run_cell(*cell.split("\n", 1), {"x": X}).reason
    assert (f"cell:{number}:" in reason, f"{number} | y[i]" in reason) == (True, True), reason


def test_a_dtype_that_the_blocks_cannot_hold_is_named():
    reason = magic.run_cell("'relu', x, groups=1, uniforms={'n': 15}, dtype='float16'", RELU, {"x": X}).reason
    assert "This case is float16, and the shader's block In holds 'x' as float32" in reason


def test_a_cell_can_hold_a_fragment_shader():
    assert magic.run_cell("'relu', shape=(2, 3, 4), stage='fragment'", FRAGMENT_RELU, {}).verdict == "accurate"


def test_a_comment_under_the_arguments_is_glsl():
    line, namespace = "mine = 'relu', x, uniforms={'n': 15}, groups=1", {"x": X}
    source = RELU.replace("\n", "\n// rectifier\n", 1)
    assert magic.run_cell(line, source, namespace).ok
    assert namespace["mine"].source == source


def test_a_wrapped_line_that_lacks_its_comma_is_named():
    with pytest.raises(wb.ArgumentError, match=r"from groups= on. Is a comma"):
        magic.run_cell("'relu', x", f"    groups=1\n{RELU}", {"x": X})


def test_blank_lines_above_the_magic_count_as_in_the_editor():
    line, cell, shell = "'relu', x, groups=1", RELU.replace("x[i]", "x[j]"), Mock(user_ns={"x": X})
    shell.history_manager.input_hist_raw = [f"\n\n%%shader {line}\n{cell}"]
    magic.load_ipython_extension(shell)
    shader = shell.register_magic_function.call_args.args[0]
    assert "cell:12:" in shader(line, cell).reason
