"""Every schedule gives the same verdict. The GPU's schedules run here on the software driver."""

from dataclasses import replace

import numpy as np
import pytest
from common import assert_accurate, normal
from hazardous import hazards_of_kernel
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.core.patterns import PATTERNS
from workbench.core.plan import Limits
from workbench.lab.planning import options_for

LAYOUTS = {
    "short": ("softmax", (270, 21), "float16", "desktop", {}),
    "short, with statistics": ("layer_norm(statistics=True)", (37, 7), "float32", "desktop", {}),
    "held": ("gelu+softmax+dropout", (9, 256), "float32", "desktop", {}),
    "held and odd": ("dropout+log_softmax", (9, 101), "float16", "mobile", {}),
    "parked": ("softmax", (3, 301), "float32", "desktop", {"lanes": 32, "held": 1, "parked": 2}),
    "streamed": ("softmax", (3, 1001), "float32", "desktop", {"lanes": 32, "held": 1}),
    "split": ("layer_norm(statistics=True)", (3, 1001), "float32", "mobile", {"split": True, "lanes": 16, "held": 1}),
    "split and combined": ("log_softmax", (3, 1001), "float32", "mobile", {"split": True, "lanes": 4, "held": 1}),
    "columns": ("l2_normalize(axis=1)", (3, 20, 8), "float32", "desktop", {"held": 2}),
    "odd columns": ("dropout+softmax(axis=1)", (3, 21, 75), "float16", "desktop", {}),
    "columns that overlap by a sector": ("l2_normalize(axis=1)", (2, 70, 100), "float16", "desktop", {}),
    "narrow planes": ("softmax(axis=1)", (3, 20, 7), "float32", "desktop", {}),
    "groups of columns": ("group_norm(groups=6,channels_last=True)", (2, 5, 7, 48), "float16", "desktop", {}),
    "odd groups of columns": ("group_norm(groups=3,channels_last=True)", (2, 5, 7, 9), "float32", "desktop", {}),
    "long columns": ("log_softmax(axis=1)", (2, 301, 6), "float32", "desktop", {}),
    "pool of odd rows": ("pool(mode='average',size=3,padding=1)", (2, 9, 9, 7), "float32", "desktop", {}),
    "strided pool of odd rows": ("pool(size=3,stride=2,ceil_mode=True)", (1, 3, 10, 14), "float16", "mobile", {}),
    "totals of odd columns": ("reduce(mode='mean',axes=(1,))", (3, 50, 21), "float32", "desktop", {}),
    "totals of long columns": ("pool(mode='max',channels_last=True)", (2, 30, 30, 8), "float16", "mobile", {}),
    "odd columns, split": ("softmax(axis=0)+dropout", (301, 5), "float16", "mobile", {"held": 2}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(name, monkeypatch):
    op, shape, dtype, target, schedule = LAYOUTS[name]
    monkeypatch.setattr(wb.device(), "target", target)
    for pattern in PATTERNS:
        assert_accurate(wb.check(op, shape=shape, dtype=dtype, input=pattern, schedule=wb.Schedule(**schedule)))


@pytest.mark.parametrize(
    ("op", "shape"),
    [
        ("dropout", (3, 5001)),
        ("softmax", (301, 37)),
        ("softmax", (2, 9001)),
        ("softmax(axis=0)", (300, 37)),
        ("l2_normalize(axis=0)", (2, 9001)),
        ("reduce(mode='sum',axes=(0,))", (300, 37)),
        ("reduce(mode='max',axes=(0,))", (2, 9001)),
        ("dropout+dropout(seed=1)+softmax+dropout(seed=2)", (5, 9)),
    ],
)
def test_the_least_limits_and_tensors_above_a_storage_block(op, shape, monkeypatch):
    limits = replace(Limits(), max_block_bytes=8192, max_groups=(3, 65535, 65535))
    monkeypatch.setattr(wb.device(), "limits", limits)
    result = wb.check(op, normal(shape, sigma=30))
    assert_accurate(result)
    assert result.dispatches > 1


@pytest.mark.parametrize(("op", "shape"), [("l2_normalize", (3, 5)), ("l2_normalize(axis=0)", (4, 21))])
def test_shared_memory_is_written_before_it_is_read(op, shape):
    plan = wb.parse_operator(op).plan((wb.TensorSpec(shape),), options_for(wb.device(), target="desktop"))
    assert hazards_of_kernel(plan, (normal(shape),), wb.device()) == "none found"


@pytest.mark.parametrize("shape", [(1, 70, 100), (1, 70, 301)])
def test_in_place_no_group_uses_columns_that_another_has_overwritten(shape):
    x, op = normal(shape), wb.Softmax(axis=1)
    tensor = wb.Tensor(x)
    wb.configure(op, tensor, out=tensor, target="desktop").run()
    np.testing.assert_allclose(tensor.numpy(), op.reference(x), rtol=1e-5)


def test_a_nan_in_a_tile_far_below_the_rows_peak_spoils_the_whole_row():
    x = np.zeros((1, 20001), "f4")
    x[0, 7], x[0, -9] = np.nan, 500
    assert np.isnan(wb.run(wb.Softmax(), x)).all()


@st.composite
def cases(draw):
    shape = tuple(draw(st.lists(st.integers(0, 9) | st.sampled_from([31, 32, 33]), min_size=1, max_size=4)))
    axis, number = draw(st.integers(-len(shape), len(shape) - 1)), st.floats(-8, 8, width=32)
    op = draw(
        st.builds(wb.Softmax, st.just(axis), number, st.booleans())
        | st.builds(wb.L2Normalize, st.just(axis), st.floats(0, 10, width=32))
        | st.builds(wb.Dropout, st.floats(0, 1, width=32), st.integers(0, 2**64 - 1), st.booleans())
        | st.builds(wb.Activation, st.sampled_from(["tanh", "linear", "lu_bounded_relu"]), number, number)
        | st.builds(wb.Activation, st.sampled_from(["swish", "elu", "leaky_relu"]), number)
    )
    pattern, dtype = draw(st.sampled_from(list(PATTERNS))), draw(st.sampled_from(["float16", "float32"]))
    return op, {"shape": shape, "dtype": dtype, "input": pattern, "seed": draw(st.integers(0, 999))}


@settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(cases())
def test_any_shape_axis_dtype_and_parameter_is_accurate(case):
    op, arguments = case
    result = wb.check(op, **arguments)
    assert_accurate(result)
    assert np.shape(result.outputs[0]) == arguments["shape"]


@pytest.mark.parametrize("shape", [(70, 10), (70, 18), (5, 203)])
def test_mediump_rows_on_a_gpus_schedules(shape, monkeypatch):
    monkeypatch.setattr(wb.device(), "target", "desktop")
    result = wb.check(wb.Softmax(), shape=shape, dtype="float16", math="mediump")
    assert result.ok, result.reason
    assert "cells[" not in result.sources[0]
    assert "subgroupShuffle" not in result.sources[0]


@pytest.mark.parametrize(
    ("op", "shape", "dtype"),
    [("l2_normalize", (25001, 21), "float16"), ("transpose", (3, 149, 149), "float32")],
)
def test_buffer_textures_give_the_same_bits_as_storage_blocks(op, shape, dtype, monkeypatch):
    limits = replace(wb.device().limits, max_block_bytes=2**17)
    if not (wb.device().software and limits.max_buffer_texels > 2**17):
        pytest.skip("only a software driver reads through buffer textures")
    monkeypatch.setattr(wb.device(), "limits", limits)
    fetched = wb.check(op, shape=shape, dtype=dtype)
    monkeypatch.setattr(wb.device(), "limits", replace(limits, max_buffer_texels=0))
    loaded = wb.check(op, shape=shape, dtype=dtype)
    assert all("buffer textures" in source for source in fetched.sources)
    assert not any("buffer textures" in source for source in loaded.sources)
    assert_accurate(fetched)
    assert np.array_equal(fetched.outputs[0], loaded.outputs[0])
