from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
from common import assert_accurate, normal

import workbench as wb
from workbench.core.plan import Limits

CASES = {
    "1-D": (wb.Convolution(2, ((3, 0),), 2), (2, 3, 17), (5, 3, 3)),
    "2-D": (wb.Convolution((2, 1), ((1, 0), (0, 2)), (1, 2)), (2, 3, 9, 7), (4, 3, 3, 2)),
    "3-D": (wb.Convolution((1, 2, 1), ((1, 1), (0, 1), (2, 0)), (2, 1, 1)), (1, 2, 5, 6, 4), (3, 2, 2, 3, 2)),
    "narrow groups": (wb.Convolution((1, 1), ((1, 1), (1, 1)), (1, 1), groups=3), (2, 6, 5, 5), (9, 2, 3, 3)),
    "wide groups": (wb.Convolution((1, 1), ((0, 0), (0, 0)), (1, 1), groups=2), (3, 4, 6, 6), (34, 2, 3, 3)),
    "depthwise": (wb.Convolution((1, 2), ((1, 1), (1, 1)), (1, 1), depthwise=True), (2, 3, 6, 7), (6, 1, 3, 3)),
    "mostly padding": (wb.Convolution((3, 3), ((7, 7), (0, 5)), (1, 1)), (1, 1, 2, 1), (1, 1, 2, 2)),
}


def inputs(x, weights, dtype="float32"):
    return [normal(shape, dtype, seed=seed) for seed, shape in enumerate((x, weights, weights[:1]))]


def with_scipy(op, x, weights, bias):
    padded, width = np.pad(x.astype(float), ((0, 0), (0, 0), *op.padding)), weights.shape[1]
    dilation, stride = (np.broadcast_to(steps, x.ndim - 2) for steps in (op.dilation, op.stride))
    spread = np.zeros((*weights.shape[:2], *((np.array(weights.shape[2:]) - 1) * dilation + 1)))
    spread[(..., *(np.s_[::step] for step in dilation))] = weights
    planes = []
    for output, window in enumerate(spread):
        first = output * (x.shape[1] // width) // len(weights) * width
        plane = scipy.signal.correlate(padded[:, first : first + width], window[None], "valid", "direct")
        planes.append(plane[(..., *(np.s_[::step] for step in stride))] + bias[output])
    return np.concatenate(planes, axis=1)


@pytest.mark.parametrize("name", CASES)
def test_reference_and_kernel_agree_with_scipy(name):
    op, *shapes = CASES[name]
    arrays = inputs(*shapes)
    np.testing.assert_allclose(op.reference(*arrays), with_scipy(op, *arrays), atol=1e-13, strict=True)
    assert_accurate(wb.check(op, *arrays))


def test_a_block_may_pick_any_channels_or_positions():
    op, *shapes = CASES["narrow groups"]
    arrays = inputs(*shapes)
    expected = with_scipy(op, *arrays)
    for axis, picked in enumerate(([1], [0, 2, 3, 4, 7, 8], [0, 3], [1, 2, 4])):
        block = tuple(np.array(picked) if a == axis else slice(0, n) for a, n in enumerate(expected.shape))
        np.testing.assert_allclose(op.exact(*op.operands(arrays, block)), expected[block], atol=1e-13)


@pytest.mark.parametrize(
    ("target", "dtype", "x", "weights"),
    [
        ("desktop", "float32", (3, 4, 6, 6), (34, 2, 3, 3)),
        ("mobile", "float16", (3, 8, 7, 5), (32, 4, 3, 3)),
        ("software", "float32", (2, 16, 20, 20), (24, 8, 3, 3)),
    ],
)
def test_tiles_span_images(target, dtype, x, weights, monkeypatch):
    if target == "mobile":
        monkeypatch.setattr(wb.device(), "limits", Limits())
    monkeypatch.setattr(wb.device(), "target", target)
    op = wb.fuse(wb.Convolution(padding=1, groups=2), wb.Activation("relu"))
    result = wb.check(op, shape=(x, weights), dtype=dtype, input="special")
    assert_accurate(result)
    assert result.dispatches == 1


@pytest.mark.parametrize(
    ("target", "dtype", "x", "weights"),
    [
        ("desktop", "float32", (3, 7, 9, 8), (20, 8, 3, 2)),
        ("mobile", "float16", (3, 11, 3), (17, 3, 5)),
        ("software", "float32", (9, 4, 5, 4, 2), (3, 2, 2, 3, 2)),
    ],
)
def test_channels_last_moves_only_the_weights(target, dtype, x, weights, monkeypatch):
    monkeypatch.setattr(wb.device(), "target", target)
    result = wb.check(wb.Convolution(2, 1, channels_last=True), shape=(x, weights), dtype=dtype, input="special")
    assert_accurate(result)
    assert result.dispatches == 2


def test_padding_is_a_zero_and_infinities_stay_in_their_windows():
    op, ones = wb.Convolution(padding=1, bias=False), np.ones((1, 1, 5), "f4")
    for x, weights, expected in (
        (ones, np.float32([[[np.inf, 1, 1]]]), [np.nan, np.inf, np.inf, np.inf, np.inf]),
        (np.float32([[[np.inf, 1, 1, 1, 1]]]), ones[..., :3], [np.inf, np.inf, 3, 3, 2]),
    ):
        np.testing.assert_array_equal(wb.run(op, x, weights).ravel(), expected)
        np.testing.assert_array_equal(op.reference(x, weights).ravel(), expected)


@pytest.mark.parametrize(
    ("x", "weights"), [((0, 2, 4, 4), (3, 2, 2, 2)), ((1, 0, 4, 4), (3, 0, 2, 2)), ((1, 2, 0, 4), (3, 2, 2, 2))]
)
def test_empty_inputs_leave_only_the_bias(x, weights):
    op, arrays = wb.Convolution(padding=1), inputs(x, weights)
    for output in (wb.run(op, *arrays), op.reference(*arrays)):
        np.testing.assert_array_equal(output, np.broadcast_to(arrays[2][:, None, None], (x[0], 3, x[2] + 1, 5)))
    with_channels_last = wb.run(replace(op, channels_last=True), np.moveaxis(arrays[0], 1, -1), *arrays[1:])
    np.testing.assert_array_equal(with_channels_last, np.broadcast_to(arrays[2], (x[0], x[2] + 1, 5, 3)))


@pytest.mark.parametrize(
    ("x", "weights"), [((9, 2, 9, 9), (2, 2, 3, 3)), ((1, 20, 9, 9), (7, 20, 3, 3)), ((1, 1, 70, 21), (2, 1, 3, 3))]
)
def test_tensors_above_a_storage_block(x, weights, monkeypatch):
    monkeypatch.setattr(wb.device(), "limits", replace(Limits(), max_block_bytes=4096))
    result = wb.check(wb.Convolution(padding=1), *inputs(x, weights))
    assert_accurate(result)
    assert result.dispatches > 1


@pytest.mark.parametrize("op", [op for op, *_ in CASES.values()] + [wb.Convolution(dilation=9, groups=5)])
def test_default_shapes_suit_the_parameters(op):
    assert op.default_shapes()
    for shapes in op.default_shapes():
        assert op.validate(*map(wb.TensorSpec, op.input_shapes(*shapes)))


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        (wb.Convolution(), [(3, 4), (3, 4), (3,)], "1 to 3 spatial axes"),
        (wb.Convolution(groups=2), [(1, 3, 5), (4, 1, 3), (4,)], "do not divide into 2 groups"),
        (wb.Convolution(), [(1, 3, 5), (4, 2, 3), (4,)], "must be (outputs, 3)"),
        (wb.Convolution(), [(1, 3, 5), (4, 3, 3), (3,)], "one for each output channel"),
        (wb.Convolution(), [(1, 3, 2), (4, 3, 3), (4,)], "does not fit"),
        (wb.Convolution(stride=(1, 2)), [(1, 3, 5), (4, 3, 3), (4,)], "2 entries for 1 axes"),
    ],
)
def test_bad_shapes_name_the_cause(op, shapes, message):
    assert message in op.validate(*map(wb.TensorSpec, shapes)).reason
