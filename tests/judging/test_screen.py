"""A large output is screened, and gets the verdict that full bounds on every element give."""

import pickle

import numpy as np
import pytest
from common import normal

import workbench as wb
from workbench.lab.checking import make_case

pytestmark = pytest.mark.usefixtures("either_scan")

CASES = [
    ("softmax", "60x200"),
    ("log_softmax(axis=0)", "200x60"),
    ("layer_norm", "48x256"),
    ("gelu", "12000"),
    ("add+logistic", "3x40x100"),
    ("batch_normalization", "2000x2x3"),  # which is laid out by columns
    ("matmul", "100x32; 32x120"),
    ("average_pool", "1x8x40x40"),
    ("convolution+tanh", "1x4x42x42; 8x4x3x3"),
    ("layer_norm+tanh", "48x256"),
]


def agrees_with_its_figures(result):
    elements = result.elements
    return result.ok == (elements.ulps <= elements.permitted_ulps).all()


@pytest.mark.parametrize(("op", "shape"), CASES)
@pytest.mark.parametrize(("dtype", "math"), [("float32", "highp"), ("float16", "mixed")])
def test_one_element_just_past_its_bound_is_found_anywhere(op, shape, dtype, math):
    op, random = wb.parse_operator(op), np.random.default_rng(0)
    inputs, _ = make_case(op, shape=shape, dtype=dtype).inputs()
    sound = wb.check(op, *inputs, math=math)
    assert sound.ok
    assert agrees_with_its_figures(sound)
    output, elements = sound.output, sound.elements
    gaps = np.abs(output - elements.reference)
    for at in random.choice(np.flatnonzero(gaps > 0), 3):
        spoilt, error = output.copy(), output.flat[at] - elements.reference.flat[at]
        beyond = error / elements.ulps.flat[at] * (1.1 * elements.permitted_ulps.flat[at] + 2)
        spoilt.flat[at] = elements.reference.flat[at] + beyond
        result = wb.judge(op, *inputs, output=spoilt, math=math)
        assert np.flatnonzero(result.assessment.wrong).tolist() == [at]


@pytest.mark.parametrize(
    ("op", "shape", "math", "spoil"),
    [
        ("softmax", "4x3000", "highp", lambda y: y * (1 + 5e-5 * np.sign(normal(y.shape)))),  # out of step
        ("softmax", "1x40000", "mediump", lambda y: y * (y > 2**-14)),  # the row lost its sum
        ("rms_norm", "32x512", "mixed", lambda y: y * 1.005),  # wrong only together
        ("gelu", "20000", "highp", lambda y: y * 1.001),
    ],
)
def test_the_figures_of_a_wrong_output_agree_with_its_verdict(op, shape, math, spoil):
    op, dtype = wb.parse_operator(op), "float32" if math == "highp" else "float16"
    inputs, _ = make_case(op, shape=shape, dtype=dtype).inputs()
    result = wb.judge(op, *inputs, output=spoil(op.reference(*inputs)).astype(dtype), math=math)
    assert result.verdict == "wrong"
    assert agrees_with_its_figures(result)
    np.testing.assert_array_equal(result.assessment.wrong, result.elements.ulps > result.elements.permitted_ulps)


@pytest.mark.parametrize(("op", "shape"), [("layer_norm", "700x511"), ("matmul", "700x16; 16x511")])
def test_a_wrong_column_of_a_large_output_is_marked_without_bounding_all_of_it(op, shape):
    op = wb.parse_operator(op)
    inputs, _ = make_case(op, shape=shape).inputs()
    y = op.reference(*inputs).astype("float32")
    y[:, -1] = np.roll(y[:, -1], 1)
    result = wb.judge(op, *inputs, output=y)
    marked = result.assessment.marked
    assert (result.verdict, marked[:, :-1].any()) == ("wrong", False)
    assert f"At least {marked.sum()} of" in result.reason
    assert marked.sum() > 680


def test_a_suspect_among_rows_that_were_already_narrowed():
    op, x = wb.L2Normalize(axis=1), normal((1, 100, 12, 12))
    y = op.reference(x)
    y[0, 5, 2, 3] *= 1.001
    y[0, 7, 9, 3] *= 1.001
    result = wb.judge(op, x, output=y.astype("float32"))
    assert np.argwhere(result.assessment.wrong).tolist() == [[0, 5, 2, 3], [0, 7, 9, 3]]


def test_every_zero_of_a_lost_row_counts_as_wrong():
    x = normal((16, 768), "float16")
    x[3, 5] = 1695
    y = wb.L2Normalize().reference(x).astype("float16")
    y[3] = 0
    wrong = wb.judge("l2_normalize", x, output=y, math="half").assessment.wrong
    assert wrong.sum(1).tolist() == [0] * 3 + [768] + [0] * 12


def test_a_masked_logit_gets_nothing_however_rare_it_is():
    x = normal((100, 200), "float16")
    x[57, 133] = -np.inf
    y = wb.run("softmax", x, math="mixed")
    y[57, 133] = 2e-7
    assert wb.judge("softmax", x, output=y, math="mixed").verdict == "wrong"


@pytest.mark.parametrize(("op", "position", "odd"), [("l2_normalize", 0, 3000), ("multiply", 1, 1e-4)])
@pytest.mark.parametrize(("dtype", "math"), [("float32", "highp"), ("float16", "highp"), ("float16", "mixed")])
def test_a_small_result_of_an_ordinary_input_is_held_to_its_own_size(op, position, odd, dtype, math):
    op = wb.parse_operator(op)
    inputs, _ = make_case(op, shape="200x100", dtype=dtype).inputs()
    inputs[0][77, 5], inputs[position][77, 5 if position else 9] = 1, odd
    y = op.reference(*inputs).astype(dtype)
    y[77, 5] *= 1.1
    assert np.argwhere(wb.judge(op, *inputs, output=y, math=math).assessment.wrong).tolist() == [[77, 5]]


@pytest.mark.parametrize(
    ("op", "shape"),
    [("add", "100x200"), ("matmul", "100x8; 8x200"), ("batch_normalization", "100x200"), ("reduce_sum", "20000x4")],
)
@pytest.mark.parametrize(("dtype", "math"), [("float32", "highp"), ("float16", "mixed")])
def test_infinite_terms_excuse_nothing(op, shape, dtype, math):
    op = wb.parse_operator(op)
    inputs, _ = make_case(op, shape=shape, dtype=dtype).inputs()
    inputs[0][57, 3] = np.inf
    y = op.reference(*inputs).astype(dtype)
    assert wb.judge(op, *inputs, output=y, math=math).ok
    y.flat[at := np.flatnonzero(np.isinf(y))[-1]] = 1
    assert np.flatnonzero(wb.judge(op, *inputs, output=y, math=math).assessment.wrong).tolist() == [at]


@pytest.mark.parametrize(
    ("op", "shape"), [("add+softmax", "60x200"), ("matmul+relu", "100x32; 32x120"), ("exp", "12000")]
)
def test_one_inaccurate_element_makes_an_output_permitted(op, shape):
    op = wb.parse_operator(op)
    inputs, _ = make_case(op, shape=shape, dtype="float16").inputs()
    y = op.reference(*inputs).astype("float16")
    sound = wb.judge(op, *inputs, output=y, math="mixed")
    elements = sound.elements
    room = np.where(y > 1e-3, elements.permitted_ulps - elements.accurate_ulps, 0)
    at = room.argmax()
    y.view("int16").flat[at] += int(elements.accurate_ulps.flat[at]) + 2
    result = wb.judge(op, *inputs, output=y, math="mixed")
    assert (sound.verdict, result.verdict) == ("accurate", "permitted")
    assert str(list(map(int, np.unravel_index(at, y.shape)))) in result.reason


@pytest.mark.parametrize("others", [1, 0, np.inf])
def test_a_flushed_result_is_judged_alike_whatever_shares_its_block(others):
    x = np.array([2.0**-126 * (1 + 2**-22), others], "float32")
    result = wb.judge("identity", x, output=np.array([0, others], "float32"))
    assert (result.verdict, result.max_ulp, result.vanished) == ("accurate", 2, 1)


def test_a_subnormal_logit_counts_under_a_huge_beta():
    x = np.array([[0, 1e-38]], "float32")
    assert wb.judge(wb.Softmax(beta=1e38), x, output=np.full_like(x, 0.5)).verdict == "accurate"


def test_every_f16_value_is_read_exactly():
    x = np.arange(2**16, dtype="uint16").view("float16")
    for values in (x, x[np.isfinite(x)]):
        np.testing.assert_array_equal(wb.Activation("identity").reference(values), values.astype("float64"))


def test_a_screened_result_can_be_pickled():
    result = wb.check("softmax", normal((100, 200), "float16"), math="mixed")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).elements.ulps, result.elements.ulps)
