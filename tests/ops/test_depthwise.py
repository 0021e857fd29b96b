"""The depthwise skeleton and 1 × 1 convolutions. The GPU's schedules run here on the software driver."""

from dataclasses import replace

import numpy as np
import pytest
from common import assert_accurate, normal
from hazardous import hazards_of_kernel

import workbench as wb
from workbench.core.plan import Limits
from workbench.lab.planning import options_for


def depthwise(**settings):
    return wb.Convolution(depthwise=True, **settings)


CASES = {
    "quads": (depthwise(padding=2), (2, 3, 9, 12), (3, 1, 5, 5), "float32"),
    "quads in, odd rows out": (depthwise(stride=2, padding="same_upper"), (2, 3, 9, 12), (3, 1, 3, 3), "float16"),
    "small odd planes": (depthwise(padding=1, bias=False), (5, 7, 7, 7), (7, 1, 3, 3), "float16"),
    "odd planes over several groups": (depthwise(padding=(5, 2), dilation=2), (1, 3, 61, 19), (3, 1, 3, 2), "float32"),
    "one axis": (depthwise(stride=3, padding=((6, 0),)), (2, 3, 50), (3, 1, 7), "float32"),
    "channels last": (depthwise(padding=1, channels_last=True), (2, 5, 9, 48), (48, 1, 3, 3), "float32"),
    "channels last, strided": (depthwise(stride=2, channels_last=True), (2, 7, 21, 4), (4, 1, 2, 3), "float16"),
    "1 × 1": (wb.Convolution(), (3, 24, 6, 6), (21, 24, 1, 1), "float32"),
    "1 × 1 on single cells": (wb.Convolution(), (3, 5, 1, 1), (8, 5, 1, 1), "float32"),
    "1 × 1 that widens": (wb.Convolution(), (2, 10, 6, 6), (44, 10, 1, 1), "float16"),
    "1 × 1 that widens, channels last": (wb.Convolution(channels_last=True), (2, 9, 9, 12), (40, 12, 1, 1), "float32"),
    "1 × 1, channels last": (wb.Convolution(channels_last=True), (3, 5, 5, 40), (18, 40, 1, 1), "float16"),
}


@pytest.fixture(autouse=True)
def _desktop(monkeypatch):
    monkeypatch.setattr(wb.device(), "target", "desktop")


@pytest.mark.parametrize("name", CASES)
def test_one_dispatch_is_accurate(name):
    op, x, weights, dtype = CASES[name]
    for pattern in ("normal", "special"):
        result = wb.check(op, shape=(x, weights), dtype=dtype, input=pattern)
        assert_accurate(result)
        assert result.dispatches == 1


@pytest.mark.parametrize("name", ["quads", "odd planes over several groups", "channels last"])
def test_terms_may_overflow_where_their_sum_does_not(name):
    op, x, weights, _ = CASES[name]
    window = np.full(weights, 0.125, "f4")
    window[..., 0], window[..., 1] = 4, -4
    result = wb.check(op, np.full(x, 2e38, "f4"), window, normal(weights[:1]))
    assert_accurate(result)
    assert np.isfinite(result.outputs[0]).any()


@pytest.mark.parametrize(("weights", "is_depthwise"), [((7, 1, 2), True), ((16, 7, 3), False)])
def test_shared_memory_has_no_race(weights, is_depthwise):
    inputs = normal((5, 7, 3)), normal(weights)
    op = wb.Convolution(padding=1, bias=False, depthwise=is_depthwise)
    specs = tuple(wb.TensorSpec(array.shape) for array in inputs)
    plan = op.plan(specs, options_for(wb.device(), "highp"))
    assert hazards_of_kernel(plan, inputs, wb.device()) == "none found"


@pytest.mark.parametrize(("target", "math"), [("mobile", "careful"), ("mobile", "mediump"), ("software", "careful")])
def test_a_chain_over_several_storage_blocks(target, math, monkeypatch):
    monkeypatch.setattr(wb.device(), "target", target)
    monkeypatch.setattr(wb.device(), "limits", replace(Limits(), max_block_bytes=2**17))
    chain = wb.fuse(depthwise(padding=1), wb.Activation("relu"))
    result = wb.check(chain, shape=((3, 75, 23, 23), (75, 1, 3, 3)), dtype="float16", math=math)
    assert result.ok, result.reason
    assert result.dispatches == 2
