"""The compiled loops give what numpy gives, and gathered sums what their block gives."""

import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from workbench.judging.claim import Claim
from workbench.lab.checking import make_case

FIGURES = "max_ulp", "mean_ulp", "max_abs", "max_rel", "overflowed", "vanished", "error_vs_f32", "snr_db", "cost_snr_db"


@pytest.mark.parametrize(
    ("op", "shape"),
    [
        ("softmax", "60x200"),
        ("subtract", "3000x2x3; 1x3"),  # which is laid out by columns
        ("square", "12001"),
        ("average_pool(channels_last=True)", "1x40x40x8"),
        ("global_average_pool", "100x100x2x2"),
        ("transpose", "3x50x70"),
    ],
)
@pytest.mark.parametrize("pattern", ["normal", "tiny", "wide", "special"])
@pytest.mark.parametrize(("dtype", "math"), [("float32", "highp"), ("float16", "mixed")])
def test_the_loops_change_no_figure_and_no_reason(op, shape, pattern, dtype, math, use_loops):
    op, random = wb.parse_operator(op), np.random.default_rng(0)
    inputs, _ = make_case(op, shape=shape, dtype=dtype, input=pattern).inputs()
    with np.errstate(over="ignore"):
        y = (op.reference(*inputs) * (1 + np.finfo(dtype).eps / 2)).astype(dtype)
    y.flat[random.integers(y.size, size=3)] = 0
    by_numpy = wb.judge(op, *inputs, output=y, math=math)
    use_loops()
    by_loops = wb.judge(op, *inputs, output=y, math=math)
    assert by_loops.reason == by_numpy.reason
    for name in FIGURES:
        assert getattr(by_loops, name) == pytest.approx(getattr(by_numpy, name), rel=1e-9, abs=0, nan_ok=True), name


@pytest.mark.parametrize(
    ("op", "shape"),
    [
        ("matmul", "2x1x5x7; 3x7x4"),
        ("matmul", "7; 3x7x4"),
        ("matmul", "3x5x7; 7"),
        ("fully_connected+gelu", "5x7; 6x7"),
        ("convolution(groups=2)+add", "2x4x6x7; 6x2x3x3"),
        ("convolution(channels_last=True, stride=2)+relu", "2x9x4; 6x4x3"),
        ("transposed_convolution", "1x2x4x5; 2x3x3x3"),
    ],
)
@pytest.mark.parametrize("step", [3, 10**6])
def test_scattered_sums_get_operands_that_give_just_them(op, shape, step):
    op = wb.parse_operator(op)
    inputs, _ = make_case(op, shape=shape).inputs()
    reference = op.reference(*inputs)
    claim = Claim(op, inputs, reference.astype("float32"), "highp")
    found = claim.measure(claim.blocks()[-1])
    among = np.arange(found.gap.size).reshape(found.gap.shape) % step == 1
    alone = claim.isolated(found, found.gathered(among))
    np.testing.assert_allclose(op.exact(*alone.operands), alone.reference, rtol=1e-12, strict=True)
    np.testing.assert_array_equal(alone.in_block(alone.gap >= 0), among)
    assert reference[alone.element().index] == pytest.approx(alone.element().reference)


WITHOUT_NUMBA = """
import sys, numpy as np, workbench as wb
x = np.ones(2**22, "float16")
assert wb.judge("relu", x, output=x).ok and "numba" not in sys.modules
sys.modules["numba"] = None
assert all(wb.judge("relu", x, output=x).ok for _ in range(3))
"""


def test_a_first_large_check_does_not_wait_for_numba_and_none_needs_it():
    assert subprocess.run([sys.executable, "-c", WITHOUT_NUMBA]).returncode == 0
