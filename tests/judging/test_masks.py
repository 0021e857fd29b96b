"""A foreign dropout is judged by its own mask."""

import numpy as np
import pytest
import textbook

import workbench as wb
from workbench.judging import mask_statistics

SHAPE = (64, 1000)
X = np.random.default_rng(0).standard_normal(SHAPE).astype("float32")


def drawn(shape=SHAPE, ratio=0.5, seed=1):
    return np.random.default_rng(seed).random(shape) >= ratio


def judge(kept, mask, x=X, ratio=0.5, math="highp"):
    y = np.where(kept, x / (1 - ratio), 0).astype(x.dtype)
    return wb.judge(wb.Dropout(ratio, mask=mask), x, output=(y, kept.astype(x.dtype)) if mask else y, math=math)


def edited(where, value):
    kept = drawn()
    kept[where] = value
    return kept


UNSOUND = {
    "rate": (drawn(ratio=0.48), "keeps"),
    "rows repeat": (np.tile(drawn(1000), (64, 1)), "repeats"),
    "odd period": (np.resize(drawn(7919), SHAPE), "7919 apart"),
    "pairs": (drawn((64, 500)).repeat(2, 1), "1 apart"),
    "opposite neighbours": (edited(np.s_[:, 1::2], ~drawn()[:, ::2]), "1 apart"),
    "one row always kept": (edited(np.s_[40], True), "Row 40"),
    "one column always dropped": (edited(np.s_[:, 999], False), "Column 999"),
    "a tail never dropped": (edited(np.s_[-1, -130:], True), "Stretch"),
    "two equal rows": (edited(np.s_[50], drawn()[3]), "rows 3 and 50"),
    "symmetric": (edited(np.s_[:, :64], np.triu(drawn((64, 64))) | np.triu(drawn((64, 64))).T), "[j, i]"),
    "a short piece always dropped": (edited(np.s_[7, 30:75], False), "in a row from flat index 70"),
}


@pytest.mark.parametrize("mask", [True, False])
@pytest.mark.parametrize("name", UNSOUND)
def test_unsound_masks(name, mask):
    kept, clue = UNSOUND[name]
    result = judge(kept, mask)
    assert result.verdict == "wrong"
    assert clue in result.reason


@pytest.mark.parametrize("mask", [True, False])
@pytest.mark.parametrize("ratio", [0, 0.001, 0.1, 0.5, 0.875])
@pytest.mark.parametrize("shape", [(), (1,), (3, 5), SHAPE, (2000, 3), (2, 3, 700)])
def test_sound_masks(shape, ratio, mask):
    x = np.resize(X, shape)
    assert judge(np.asarray(drawn(shape, ratio)), mask, x, ratio).verdict == "accurate"


def test_a_fault_far_into_a_large_mask():
    kept = drawn(3_000_000)
    assert not mask_statistics.unsound_mask(kept, None, 0.5)
    assert "repeats" in mask_statistics.unsound_mask(np.resize(kept[: 2**21], kept.size), None, 0.5)
    kept[2_900_001::2] = kept[2_900_000::2]
    assert "1 apart" in mask_statistics.unsound_mask(kept, None, 0.5)


@pytest.mark.parametrize("period", [600_001, 65535 * 16])
@pytest.mark.parametrize("ratio", [0.1, 0.5])
def test_a_long_period(period, ratio):
    assert f"{period} apart" in mask_statistics.unsound_mask(np.resize(drawn(period, ratio), 1_500_000), None, ratio)


@pytest.mark.parametrize(("shape", "where"), [((1, 50257), np.s_[:, -17:]), ((100_003,), np.s_[-35:])])
def test_a_tail_that_is_always_dropped(shape, where):
    kept = drawn(shape, 0.1)
    kept[where] = False
    assert judge(kept, True, np.resize(X, shape), 0.1).verdict == "wrong"


def test_a_channel_that_is_never_dropped():
    kept = drawn((8, 64, 7, 7), 0.1)
    kept[:, 5] = True
    assert "Index 5 on axis 1" in mask_statistics.unsound_mask(kept, None, 0.1)


def test_equal_rows_with_some_zero_inputs():
    x = X.copy()
    x[:, 17] = 0
    assert "rows 3 and 50" in judge(UNSOUND["two equal rows"][0], False, x).reason


def pcg(n):
    state = n * np.uint32(747796405) + np.uint32(2891336453)
    word = ((state >> ((state >> 28) + 4)) ^ state) * np.uint32(277803737)
    return (word >> 22) ^ word


def mixer(first, second, shift):
    def mix(n):
        n = (n ^ (n >> 16)) * np.uint32(first)
        n = (n ^ (n >> shift)) * np.uint32(second)
        return n ^ (n >> 16)

    return mix


@pytest.mark.parametrize("scramble", [pcg, mixer(0x7FEB352D, 0x846CA68B, 15), mixer(0x85EBCA6B, 0xC2B2AE35, 13)])
@pytest.mark.parametrize("shape", [(2, 50257), (256, 4100)])
def test_the_usual_hashes_of_the_index_are_sound(scramble, shape):
    kept = scramble(np.arange(np.prod(shape), dtype="uint32")).reshape(shape) >= 2**31
    assert not mask_statistics.unsound_mask(kept, None, 0.5)


@pytest.mark.parametrize(("lag", "share"), [(1, 0.03), (1000, 0.1), (7919, 0.5)])
def test_draws_that_are_shared_now_and_then(lag, share):
    kept, shared = drawn(1_000_000), np.flatnonzero(drawn(1_000_000 - lag, 1 - share, seed=2))
    kept[shared + lag] = kept[shared]
    assert f"{lag} apart" in mask_statistics.unsound_mask(kept.reshape(-1, 1000), None, 0.5)


def test_the_false_alarm_rate_is_within_its_budget(monkeypatch):
    """One in a million cannot be seen, so the budget is raised to where the rate can."""
    monkeypatch.setattr(mask_statistics, "FALSE_ALARM", 0.1)
    cases = [
        (shape, ratio, seed) for shape in [(8, 64), (300,), (12, 10, 7)] for ratio in (0.1, 0.5) for seed in range(200)
    ]
    alarms = sum(bool(mask_statistics.unsound_mask(drawn(*case), None, case[1])) for case in cases)
    assert 0 < alarms < 0.1 * len(cases)


def test_the_mask_holds_only_0_and_1_and_the_output_follows_it():
    kept = drawn()
    y = np.where(kept, 2 * X, 0)
    assert "only 0 and 1" in wb.judge(wb.Dropout(), X, output=(y, 2 * kept.astype("float32"))).reason
    kept[5, 7] ^= True
    assert "[5, 7]" in wb.judge(wb.Dropout(), X, output=(y, kept.astype("float32"))).reason


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_dropped_element_is_exactly_zero(dtype):
    kept, x = drawn(), X.astype(dtype)
    y = np.where(kept, 2 * x, np.finfo(dtype).smallest_subnormal)
    assert wb.judge(wb.Dropout(), x, output=(y, kept)).verdict == "wrong"


def test_a_bool_mask_serves_the_backward_pass():
    op, kept = wb.Dropout(forward=False), drawn()
    assert wb.judge(op, X, kept, output=wb.run(op, X, kept)).verdict == "accurate"


@pytest.mark.parametrize(
    ("op", "x", "math"),
    [
        ("dropout(ratio=0.1, mask=False)", np.full((4, 1000), 3e-5, "float16"), "half"),
        ("dropout(ratio=0.1, mask=False)+tanh", np.full(100, 1e-7, "float32"), "highp"),
    ],
)
def test_lost_elements_do_not_pass_for_dropped_ones(op, x, math):
    assert wb.judge(op, x, output=0 * x, math=math).verdict == "permitted"
    exact = wb.parse_operator(op).reference(x).astype(x.dtype)
    assert wb.judge(op, x, output=exact, math=math).verdict == "accurate"


def test_infinite_inputs_show_their_mask():
    x = np.full(SHAPE, np.inf, "float32")
    assert judge(drawn(), False, x).verdict == "accurate"
    assert "keeps 100.00%" in judge(np.ones(SHAPE, bool), False, x).reason


def test_ratio_one_gives_zeros():
    op, x = wb.Dropout(1.0, mask=False), np.array([1, np.inf, np.nan], "float32")
    assert wb.judge(op, x, output=np.zeros(3, "float32")).verdict == "accurate"
    assert wb.judge(op, x, output=np.full(3, np.nan, "float32")).verdict == "wrong"


def test_zero_inputs_are_neither_kept_nor_dropped():
    x = np.maximum(X, 0)
    assert judge(drawn(), False, x).verdict == "accurate"
    assert judge(np.ones(SHAPE, bool), False, x).verdict == "wrong"


@pytest.mark.parametrize("math", ["highp", "half"])
def test_zeros_do_not_pass_for_a_dropped_softmax(math):
    x = np.zeros((2, 20000), "float16")
    assert wb.judge("softmax+dropout(ratio=0.1, mask=False)", x, output=x, math=math).verdict == "wrong"


def test_a_hidden_mask_is_read_through_later_stages():
    op = "dropout(mask=False)+logistic"
    assert wb.judge(op, X, output=textbook.logistic(np.where(drawn(), 2 * X, 0))).ok
    assert wb.judge(op, X, output=textbook.logistic(np.where(drawn(), X, 0))).verdict == "wrong"
    assert wb.judge(op, X, output=textbook.logistic(2 * X)).verdict == "wrong"


@pytest.mark.parametrize(("dtype", "math", "flushed"), [("float32", "highp", 0), ("float16", "mixed", 2**-14)])
def test_a_large_hidden_mask_is_read_as_a_small_one_is(dtype, math, flushed):
    op, x = (
        wb.fuse(wb.Softmax(), wb.Dropout(0.25, mask=False)),
        np.random.default_rng(0).normal(0, 1.5, (1100, 256)).astype(dtype),
    )
    kept = np.random.default_rng(1).random(x.shape) >= 0.25

    def judged(kept):
        y = wb.Softmax().reference(x) * kept / 0.75
        return wb.judge(op, x, output=np.where(y < flushed, 0, y).astype(dtype), math=math)

    assert judged(kept).ok
    kept[700] = True
    assert "Row 700 of the mask keeps" in judged(kept).reason


def test_a_mask_that_cannot_be_read_is_asked_for():
    op = wb.parse_operator("dropout(mask=False)+softmax")
    assert wb.judge(op, X, output=op.reference(X).astype("float32")).verdict == "accurate"
    result = wb.judge(op, X, output=textbook.softmax(np.where(drawn(), 2 * X, 0)))
    assert result.verdict == "error"
    assert "mask=True" in result.reason


@pytest.mark.parametrize("axes", [(0, 1), (0, 2), (1, 2)])
@pytest.mark.parametrize("ratio", [0.1, 0.5])
def test_a_mask_that_is_symmetric_in_any_two_axes(axes, ratio):
    index = np.indices((32, 32, 32))
    index[list(axes)] = np.sort(index[list(axes)], 0)
    result = judge(drawn((32, 32, 32), ratio)[tuple(index)], True, np.resize(X, (32, 32, 32)), ratio)
    assert f"The mask repeats: elements [i, j] and [j, i] along axes {axes[0]} and {axes[1]}" in result.reason


@pytest.mark.parametrize("length", [32, 64, 1000])
def test_a_reused_row_is_not_blamed_on_the_ratio(length):
    row = drawn(length, 0.3)  # a short row can miss the ratio by this much
    assert "The mask repeats" in judge(np.tile(row, (256, 1)), True, np.resize(X, (256, length))).reason


def test_a_few_short_rows_that_repeat():
    kept = drawn((1024, 32))
    kept[900:903] = kept[[5, 77, 400]]
    assert "The mask repeats: rows" in mask_statistics.unsound_mask(kept, None, 0.5)


@pytest.mark.parametrize("before", ["", "identity+"])
@pytest.mark.parametrize("mask", [True, False])
def test_multiplying_by_the_mask_makes_nan_of_a_dropped_infinity(mask, before):
    def verdict(y):
        return wb.judge(f"{before}dropout(mask={mask})", x, output=(y, kept.astype("float32")) if mask else y).verdict

    kept, x = drawn(), X.copy()
    x[:, -100:] = -np.inf
    with np.errstate(invalid="ignore"):
        y = 2 * x * kept
    assert verdict(y) == "accurate"
    y[0, kept[0].argmin()] = np.nan  # a finite input
    assert verdict(y) == "wrong"


def test_one_row_for_all_is_not_called_symmetric():
    kept = np.tile(drawn(32), (32, 32, 1))
    assert "are the same in all 32 places" in judge(kept, True, np.ones(kept.shape, "float32")).reason
