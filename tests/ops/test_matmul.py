from dataclasses import replace

import numpy as np
import pytest
from common import DTYPES, assert_accurate, assert_configured_accurate, normal

import workbench as wb
from workbench.core.plan import Limits

MATMUL = wb.MatMul()


def inputs(*shapes, dtype="float32"):
    return [normal(shape, dtype, seed=seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("op", "shapes", "subscripts"),
    [
        (MATMUL, [(5,), (5,)], "k,k->"),
        (MATMUL, [(4,), (2, 4, 3)], "k,bkn->bn"),
        (MATMUL, [(1, 2, 4, 3), (3,)], "abmk,k->abm"),
        (MATMUL, [(3, 1, 3, 5), (1, 2, 5, 2)], "aimk,jbkn->abmn"),
        (MATMUL, [(3, 2, 5), (1, 1, 5, 2)], "bmk,aikn->abmn"),
        (MATMUL, [(2, 0), (0, 3)], "mk,kn->mn"),
        (MATMUL, [(0, 3, 5), (5, 2)], "bmk,kn->bmn"),
        (MATMUL, [(300, 9), (9, 301)], "mk,kn->mn"),
        (wb.Gemm(transpose_a=True, transpose_b=True, bias=False), [(2, 5, 3), (7, 5)], "bkm,nk->bmn"),
        (wb.Gemm(transpose_a=True, bias=False), [(5,), (5, 7)], "k,kn->n"),
        (wb.FullyConnected(bias=False), [(2, 3, 5), (7, 5)], "bmk,nk->bmn"),
        (wb.FullyConnected(bias=False, transpose_weights=False), [(3, 5), (5, 7)], "mk,kn->mn"),
    ],
)
def test_shapes_follow_numpy(op, shapes, subscripts):
    arrays = inputs(*shapes)
    expected = np.einsum(subscripts, *arrays, dtype=np.float64)
    np.testing.assert_allclose(op.reference(*arrays), expected, atol=1e-13, strict=True)
    output = wb.run(op, *arrays)
    np.testing.assert_allclose(output, expected.astype("f4"), atol=1e-5, strict=True)
    assert_accurate(wb.judge(op, *arrays, output=output))


@pytest.mark.parametrize("shape", [(), (7,), (3, 1), (3, 7)])
def test_gemm_scales_and_broadcasts(shape):
    op, (a, b, c) = wb.Gemm(alpha=-0.75, beta=0.25), inputs((3, 5), (5, 7), shape)
    np.testing.assert_allclose(op.reference(a, b, c), -0.75 * a.astype(float) @ b + 0.25 * c, atol=1e-13)
    assert_configured_accurate(op, a, b, c)


def test_beta_zero_ignores_c_and_no_terms_leave_only_c():
    a, b, c = inputs((3, 5), (5, 7), (7,))
    np.testing.assert_array_equal(wb.run(wb.Gemm(beta=0), a, b, c * np.nan), wb.run(MATMUL, a, b))
    np.testing.assert_array_equal(wb.run(wb.Gemm(), a[:, :0], b[:0], c), np.tile(c, (3, 1)))


def test_fully_connected_flattens_an_image():
    x, weights, bias = inputs((2, 3, 4, 5), (7, 60), (7,))
    np.testing.assert_allclose(
        wb.run(wb.FullyConnected(), x, weights, bias), x.reshape(2, 60) @ weights.T + bias, atol=1e-5
    )


@pytest.mark.parametrize(
    ("target", "held", "transposed", "sizes", "dtype"),
    [
        ("desktop", 16, False, (132, 32, 136), "float32"),
        ("desktop", None, True, (68, 36, 72), "float16"),
        ("mobile", None, False, (33, 63, 65), "float32"),
        ("software", 16, True, (68, 260, 72), "float32"),
        ("desktop", None, False, (1, 1000, 10), "float16"),
        ("desktop", None, True, (1, 1000, 10), "float16"),
        ("desktop", None, True, (7, 1000, 10), "float32"),
        ("desktop", None, True, (9, 1003, 9), "float32"),
    ],
)
def test_tilings_with_a_row_that_overflows(target, held, transposed, sizes, dtype, monkeypatch):
    if target == "mobile":
        monkeypatch.setattr(wb.device(), "limits", Limits())
    monkeypatch.setattr(wb.device(), "target", target)
    rows, depth, columns = sizes
    a, b, c = inputs((rows, depth), (depth, columns), (columns,), dtype=dtype)
    if dtype == "float32":
        a[3, [0, -1]], b[[0, -1]] = (3e38, -3e38), 1.5 + b[:2] / 16
        a[6, 1] = np.inf
    op = wb.Gemm(transpose_a=transposed, transpose_b=transposed)
    assert_accurate(wb.check(op, *((a.T, b.T) if transposed else (a, b)), c, schedule=wb.Schedule(held=held)))


def test_shared_tiles_on_softpipe(softpipe, monkeypatch):
    monkeypatch.setattr(softpipe, "target", "mobile")
    assert_accurate(wb.check(MATMUL, shape="17x21; 21x18", input="special", device=softpipe))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_sum_longer_than_llvmpipe_may_loop(dtype):
    a = np.full(300_001, 0.1, dtype)
    assert_configured_accurate(MATMUL, a, a)


def test_slabs_that_overflow_on_their_own():
    a = np.zeros(20_000, "f4")
    a[:3], a[-2:] = 3e38, -3e38
    np.testing.assert_allclose(wb.run(MATMUL, a, np.ones_like(a)), 3e38, rtol=1e-6)


@pytest.mark.parametrize(
    ("op", "a", "b", "c", "expected"),
    [
        (wb.Gemm(), [3e38, 3e38], [1, 1], -3e38, 3e38),
        (wb.Gemm(alpha=2.0**-100), [2.0**100, 2.0**100], [2.0**100, 2.0**100], 0, 2.0**101),
        (wb.Gemm(), [np.inf, -3e38], [1e-30, 4], 0, np.inf),
        (wb.Gemm(), [3e38, 3e38], [1, 1], -np.inf, -np.inf),
        (wb.Gemm(), [3e38, 3e38], [1, 1], 0, np.inf),
        (wb.Gemm(), [np.inf, 1], [0, 1], 0, np.nan),
    ],
)
def test_careful_overflows_only_where_the_result_does(op, a, b, c, expected):
    arrays = np.float32(a), np.float32(b)[:, None], np.float32([c])
    np.testing.assert_allclose(wb.run(op, *arrays), expected, rtol=1e-6)


@pytest.mark.parametrize("terms", [144, 1024])
def test_large_products_whose_roundings_pile_up(terms):
    """A row is one constant, so that its roundings go the same way, or starts with a term that dwarfs the rest."""
    random = np.random.default_rng(0)
    a, b = np.repeat(1 + random.random((2**20 // terms + 1, 1), "f4"), terms, 1), 1 + random.random(64, "f4")
    a[::2, 1:] = random.random(a[::2, 1:].shape, "f4") / 2**12
    arrays = a, np.tile(b, (terms, 1))
    one_by_one = np.cumsum(a[:64, :, None] * b, axis=1)[:, -1]
    assert wb.judge(MATMUL, a[:64], arrays[1], output=one_by_one).verdict == "permitted"
    assert_configured_accurate(MATMUL, *arrays, target="desktop")


def test_one_large_term_in_a_scaled_sum():
    a, b = np.abs(normal((512, 16), sigma=1e-3)), 1 + np.random.default_rng(0).random((16, 512), "f4")
    a[:, 0] = b[0]
    assert_configured_accurate(wb.Gemm(alpha=0.97, bias=False), a, b, target="desktop")


def test_a_large_scaled_product_whose_sums_are_shorter_than_a_run():
    op, a, b = wb.Gemm(alpha=0.97, bias=False), normal((4096, 4)), normal((4, 4096), seed=1)
    kernel = wb.configure(op, wb.Tensor(a), wb.Tensor(b), target="desktop", schedule=wb.Schedule(via_shared=True))
    assert_accurate(wb.judge(op, a[:4], b, output=kernel.run(np.s_[:4]).numpy()[:4], math="careful"))


@pytest.mark.parametrize(
    "shapes", [[(3, 70), (70, 61)], [(61, 70), (70, 3)], [(60, 2), (2, 61)], [(2, 1, 9, 70), (3, 70, 9)]]
)
def test_tensors_above_a_storage_block(shapes, monkeypatch):
    monkeypatch.setattr(wb.device(), "limits", replace(Limits(), max_block_bytes=4096, max_groups=(3, 65535, 65535)))
    result = wb.check(MATMUL, *inputs(*shapes))
    assert_accurate(result)
    assert result.dispatches > 1


@pytest.mark.parametrize(("after", "dispatches"), [(wb.Activation("gelu"), 1), (wb.Dropout(0.3), 1), (wb.Softmax(), 2)])
def test_stages_fuse_after_a_product(after, dispatches):
    result = wb.check(wb.fuse(wb.Gemm(), after), shape="9x21; 21x7")
    assert_accurate(result)
    assert result.dispatches == dispatches


def test_a_window_leaves_the_rest_alone():
    a, b = inputs((3, 6, 5), (3, 5, 7), dtype="float16")
    expected, window = np.zeros((3, 6, 7), "f2"), np.s_[1, 2:5, 1::2]
    expected[window] = wb.run(MATMUL, a, b)[window]
    np.testing.assert_array_equal(wb.configure(MATMUL, wb.Tensor(a), wb.Tensor(b)).run(window).numpy(), expected)


def test_the_reference_works_on_small_operands():
    a, b = np.broadcast_to(np.float32(0), (2, 4096, 4096))
    blocks = MATMUL.blocks((a, b), (4096, 4096), ())
    assert len(blocks) <= 256
    assert sum(operand.size for operand in MATMUL.operands((a, b), blocks[0])) <= 2**21


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        (MATMUL, [(3, 4), (5, 6)], "4 values of one and 5 of the other"),
        (MATMUL, [(2, 3, 4), (3, 4, 5)], "do not broadcast"),
        (MATMUL, [(), (3,)], "at least one axis"),
        (MATMUL, [(2**29,), (2**29,)], "past the limit"),
        (wb.Gemm(), [(3, 4), (4, 5)], "bias=False"),
        (wb.Gemm(), [(3, 4), (4, 5), (3,)], "does not broadcast"),
        (wb.Gemm(), [(3, 4), (2, 4, 5), (5,)], "needs a matrix"),
    ],
)
def test_bad_shapes_name_the_cause(op, shapes, message):
    assert message in op.validate(*map(wb.TensorSpec, shapes)).reason
