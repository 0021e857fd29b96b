"""One suite for every operator in the catalogue."""

import inspect
import json
import pickle
from functools import partial

import numpy as np
import pytest
from common import DTYPES, assert_accurate, assert_all, normal

import workbench as wb
from workbench.core.patterns import PATTERNS
from workbench.core.spec import MATH_MODES

OPERATORS = {label: op for label, op in wb.operators().items() if type(op).__module__.startswith("workbench.")}
CORE = [wb.Softmax(), wb.Softmax(log=True), wb.L2Normalize(), wb.Dropout(0.3), wb.Activation("gelu")]
every_operator = pytest.mark.parametrize("op", OPERATORS.values(), ids=OPERATORS)
core_operators = pytest.mark.parametrize("op", CORE, ids=lambda op: op.label)


@every_operator
def test_is_a_frozen_hashable_serialisable_value(op):
    assert wb.parse_operator(op.params) == pickle.loads(pickle.dumps(op)) == op
    assert wb.parse_operator(op.label).label == op.label
    assert hash(wb.parse_operator(json.loads(op.params))) == hash(op)
    with pytest.raises(AttributeError):
        setattr(op, next(iter(op.__dataclass_fields__)) if op.__dataclass_fields__ else "kind", 1)


@every_operator
def test_help_at_the_cursor_is_plain(op):
    signature = str(inspect.signature(type(op)))
    assert len(signature) < 700
    assert not any(noise in signature for noise in ("Annotated", "Validator", "0x", "Any"))


@pytest.mark.parametrize("function", [wb.check, wb.sweep])
def test_help_lists_the_choices(function):
    assert "Any" not in str(inspect.signature(function))
    assert all(f'"{choice}"' in function.__doc__ for choice in (*MATH_MODES, *PATTERNS, *DTYPES))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("ReLU", "wb.Activation(name='relu')"),
        ("softmax", "wb.Softmax()"),
        ("Conv2d", "wb.Convolution()"),
        ("MaxPool2d", "wb.Pool(size=3)"),
    ],
)
def test_a_name_from_another_library_suggests_the_call(name, call):
    with pytest.raises(AttributeError) as caught:
        getattr(wb, name)
    assert call in str(caught.value)


@every_operator
def test_careful_is_accurate_on_every_pattern(op):
    assert_all(wb.sweep([op], shapes=op.default_shapes()[2:3] or op.default_shapes(), progress=False), "accurate")


@core_operators
def test_careful_is_accurate_on_softpipe(op, softpipe):
    table = wb.sweep([op], [(5, 203)], inputs=["wide", "special", "offset"], device=softpipe, progress=False)
    assert_all(table, "accurate")


@core_operators
def test_every_math_mode_runs_and_is_sound(op):
    modes = ["highp", "mediump", "mixed", "half"]
    table = wb.sweep([op], [(5, 203)], ["float32"], ["normal"], modes, progress=False)
    assert_all(table, "accurate", "permitted")
    highp, *_, mixed, half = table.max_abs
    assert min(mixed, half) > 100 * highp


@core_operators
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_rank_and_length(op, dtype):
    for shape in [(1,), (1, 1), (2,), (97,), (3, 1), (2, 1, 3, 1, 2, 7), (0,), (0, 5), (5, 0), (2, 0, 3)]:
        result = wb.check(op, normal(shape, dtype, 30))
        assert_accurate(result)
        assert result.outputs[0].shape == shape
        assert result.outputs[0].dtype == dtype


@pytest.mark.parametrize("op", [wb.Activation("logistic"), wb.Dropout(0.0, mask=False)])
def test_a_scalar_is_a_tensor_of_rank_zero(op):
    x = np.array(0.5, "float32")
    assert_accurate(wb.check(op, x))
    assert wb.run(op, x).shape == op.reference(x).shape == ()


@pytest.mark.parametrize("axis", [0, 1, -2, -3])
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_axis(axis, dtype):
    x = normal((6, 7, 5), dtype, 30)
    assert_accurate(wb.check(wb.Softmax(axis), x))
    assert_accurate(wb.check(wb.L2Normalize(axis), x))
    moved = np.moveaxis(wb.Softmax().reference(np.moveaxis(x, axis, -1)), -1, axis)
    np.testing.assert_allclose(wb.Softmax(axis).reference(x), moved, rtol=1e-13)


@pytest.mark.parametrize("log", [False, True])
def test_any_finite_beta(log):
    ops = [wb.Softmax(beta=beta, log=log) for beta in (0, -1, 0.37, -2.5, 1e-38, 1e-6, 1e30, -3e38)]
    assert_all(wb.sweep(ops, [(6, 33)], inputs=["wide", "masked", "special"], progress=False), "accurate")


def test_logits_whose_difference_overflows():
    assert_accurate(wb.check(wb.Softmax(beta=2e-38), np.float32([[3e38, -3e38, 0]])))


def test_log_softmax_adds_up_terms_that_are_subnormal_alone():
    assert_accurate(wb.check(wb.Softmax(log=True), np.float32([[0] + [-90] * 1000])))


def test_gelu_of_the_least_normal_numbers():
    assert_accurate(wb.check("gelu", np.float32([1.2e-38, 2.4e-38, -2.4e-38, 5e-38, -13.1])))


@pytest.mark.parametrize(
    ("op", "shape", "dtype"),
    [
        (wb.Softmax(), (1, 10_000_019), "float32"),
        (wb.L2Normalize(), (10_000_019,), "float16"),
        (wb.Softmax(0, log=True), (70_001, 3), "float32"),
    ],
)
def test_very_long_rows(op, shape, dtype):
    x = normal(shape, dtype)
    assert_accurate(wb.judge(op, x, output=wb.run(op, x), math="careful"))


def test_more_than_65535_work_groups():
    x = normal((70_000, 3))
    kernel = wb.configure(wb.Softmax(), wb.Tensor(x), local_size=1)
    assert np.prod(kernel.plan.passes[0].groups) > 65_535 or not wb.device().software
    assert_accurate(wb.judge(wb.Softmax(), x, output=kernel.run().numpy(), math="careful"))


def test_a_tensor_above_the_largest_storage_block():
    row = normal(1021)
    x = np.broadcast_to(row, (min(wb.device().limits.max_block_bytes, 2**27) // row.nbytes + 3, row.size))
    assert (wb.run("relu", x) == np.maximum(row, 0)).all()


@pytest.mark.parametrize("op", [wb.Softmax(), wb.Dropout(0.5, mask=False)])
def test_memory_layout_and_byte_order_do_not_matter(op):
    x = normal((6, 10), "float16")
    expected, before = wb.run(op, x), x.copy()
    frozen = x.copy()
    frozen.flags.writeable = False
    for variant in (np.asfortranarray(x), np.repeat(x, 2, 1)[:, ::2], x[::-1].copy()[::-1], frozen, x.astype(">f2")):
        assert np.array_equal(wb.run(op, variant), expected)
        assert wb.check(op, variant).case_id == wb.check(op, x).case_id
        assert np.array_equal(variant, before)


def test_activation_names_and_defaults():
    assert wb.Activation("Sigmoid") == wb.Activation("logistic")
    assert wb.Activation("SiLU") == wb.Activation("swish", a=1)
    assert wb.Activation("softplus") == wb.Activation("soft_relu")
    x = np.float32([-2, 0.5, 7])
    expected = {
        "relu6": [0, 0.5, 6],
        "lu_bounded_relu": [0, 0.5, 6],
        "leaky_relu": [-0.02, 0.5, 7],
        "elu": [-0.8646647, 0.5, 7],
        "tanh": [-0.9640276, 0.4621172, 0.9999983],
        "linear": [-2, 0.5, 7],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(wb.run(wb.Activation(name), x), values, rtol=1e-6)


def test_activations_with_other_parameters():
    ops = [
        "tanh(a=1.7,b=-0.67)",
        "swish(a=1.702)",
        "swish(a=-0.1)",
        "swish(a=3e-37)",
        "tanh(b=1e-45)",
        "elu(a=-3)",
        "linear(a=-1.3,b=3e38)",
    ]
    assert_all(wb.sweep(ops, [(6, 200)], inputs=["wide", "special", "tiny"], progress=False), "accurate")


def test_epsilon_bounds_the_sum_of_squares():
    x = np.float32([[3e-3, 4e-3], [3, 4], [0, 0], [3e30, 4e30], [3e-30, 4e-30]])
    np.testing.assert_allclose(wb.run(wb.L2Normalize(epsilon=1e-2), x)[:2], [[0.03, 0.04], [0.6, 0.8]], rtol=1e-6)
    unit = [0.6, 0.8]
    np.testing.assert_allclose(wb.run(wb.L2Normalize(epsilon=0), x), [unit, unit, [0, 0], unit, unit], rtol=1e-6)


X = np.ones((2, 3), "float32")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wb.run(wb.Softmax(), X.astype("float64")), "float64.*astype"),
        (lambda: wb.check(wb.Softmax(), X.astype("int32")), "int32"),
        (lambda: wb.run(wb.Softmax(), np.ma.masked_array(X)), "masked"),
        (lambda: wb.run(wb.Softmax(), "text"), "float16 or float32 array"),
        (lambda: wb.run(wb.Softmax(axis=2), X), "axis 2.*-2 to 1"),
        (lambda: wb.check(wb.L2Normalize(axis=-3), X), "axis -3"),
        (lambda: wb.run(wb.Softmax(), X, X), "takes 1 input"),
        (lambda: wb.run(wb.Dropout(forward=False), X, X[:1]), "mask has shape"),
        (lambda: wb.run(wb.Dropout(forward=False), X, X.astype("float16")), "one dtype"),
        (lambda: wb.run(wb.Softmax(), X, math="lowp"), "math mode 'lowp'"),
        (lambda: wb.run(wb.Softmax, X), "Expected an operator"),
        (lambda: wb.check(wb.Softmax(), shape=(2**20, 2**20)), "limit"),
        (lambda: wb.Dropout(1.5), "ratio=1.5 is not valid: give a number that is at least 0 and at most 1.$"),
        (lambda: wb.Pool(size=2, padding="same"), "^Pool: padding='same' is not valid: give [^;:]*'same_upper'[^;:]*$"),
        (lambda: wb.Pool("max", 2, 0), "^Pool: stride=0 is not valid: give a whole number that is at least 1[^;:]*$"),
        *((partial(wb.check, "relu", shape=text), "ambiguous") for text in ("8x1,000", "100,000", "4x64, 8x64")),
        (lambda: wb.Dropout(seed=-1), "seed"),
        (lambda: wb.Softmax(beta=float("nan")), "beta=nan.*finite"),
        (lambda: wb.Softmax(beta=1e39), "float32's range"),
        (lambda: wb.Softmax(axis=1.5), "axis"),
        (lambda: wb.Softmax(dim=1), "no parameter 'dim'.*axis"),
        (lambda: wb.L2Normalize(epsilon=-1), "epsilon"),
        (lambda: wb.Activation("rellu"), "Did you mean 'relu'"),
        (lambda: wb.Activation("gelu", a=2), "no parameter a"),
        (lambda: wb.parse_operator("softmax(axis=__import__('os').getpid())"), "not an operator"),
    ],
)
def test_bad_arguments_name_the_cause(call, message):
    with pytest.raises(wb.WorkbenchError, match=message) as caught:
        call()
    assert isinstance(caught.value, ValueError)
