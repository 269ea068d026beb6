import numpy as np
import pytest

import frit
from support import arrays
from support.arrays import ELEMENTS, REALS, assert_near, assert_same, cases, pick, values
from support.tensors import BF16, Guarded, put, wide


def test_products_of_any_dtypes_ranks_and_layouts_match_numpy(device):
    for rng in cases("matmul", 150):
        m, k, n = (pick(rng, [0, 1, 1, 2, 3, 4, 7, 16, 19, 64, 111, 300]) for _ in range(3))
        batch = pick(rng, [(), (), (3,), (2, 3)]) if m * k * n < 200_000 else ()
        shapes = [(k,) if rng.random() < 0.15 else arrays.broadcastable(rng, batch) + each for each in ((m, k), (k, n))]
        first = pick(rng, ELEMENTS + REALS * 2)
        dtypes = [first, first if rng.random() < 0.7 else pick(rng, ELEMENTS)]
        dtype = arrays.result_type(*dtypes)
        a, b = (values(rng, shape, each, 0 if dtype in REALS else 0.1) for shape, each in zip(shapes, dtypes))
        output = Guarded(device, np.matmul(np.empty(a.shape, bool), np.empty(b.shape, bool)).shape, dtype)
        actual = frit.matmul(arrays.laid_out(rng, device, a), arrays.laid_out(rng, device, b), out=output.tensor)
        output.result()
        if dtype in REALS:
            assert_near(actual, wide(a) @ wide(b), dtype, size=abs(wide(a)) @ abs(wide(b)))
        else:
            assert_same(actual, a @ b)


@pytest.mark.parametrize("shape", [(600, 530, 1100), (1, 9000, 1100), (1100, 9000, 2)])
def test_products_larger_than_a_tile(device, shape):
    rng, (m, k, n) = np.random.default_rng(0), shape
    a, b = rng.standard_normal((m, k)), rng.standard_normal((k, n))
    for right in (put(device, b), put(device, b.T.copy()).T):
        assert_near(put(device, a) @ right, a @ b, a.dtype, size=abs(a) @ abs(b))


def test_a_broadcast_operand_multiplies_as_its_dense_copy(device):
    row, b = np.arange(40, dtype=np.float32), np.arange(40 * 24, dtype=np.float32).reshape(40, 24) % 7
    assert_same(frit.broadcast_to(put(device, row), (2, 17, 40)) @ put(device, b), np.tile(row, (2, 17, 1)) @ b)
    assert_same(
        put(device, b.T) @ frit.broadcast_to(put(device, row)[:, None], (40, 9)), b.T @ np.tile(row[:, None], 9)
    )


def test_a_transposed_operand_is_not_copied(device):
    x = frit.ones((2048, 2048), device=device)
    y = frit.empty((2048, 8), device=device)
    assert frit._core.Operator("matmul").plan(x.T, x[:8].T, None, y).workspace_bytes < x.nbytes / 2


def test_a_wider_dtype_keeps_what_the_operands_would_lose(device):
    a = np.full((5, 301), 127, np.int8)
    assert_same(frit.matmul(*put(device, a, a.T), dtype=frit.int32), np.full((5, 5), 301 * 127**2, np.int32))
    assert_same(
        frit.matmul(*put(device, a.astype(BF16), a.T.astype(BF16)), dtype=frit.float32),
        np.full((5, 5), 301 * 127**2, np.float32),
    )


@pytest.mark.parametrize("shape", [(64, 256, 128), (19, 111, 7), (2, 140_000, 3), (3, 0, 2)])
@pytest.mark.parametrize("dtype", REALS[:3], ids=str)
def test_scaled_products_of_i8_are_summed_exactly(device, shape, dtype):
    rng, (m, k, n) = np.random.default_rng(0), shape
    a, b = rng.integers(-128, 128, (2, m, k), np.int8), rng.integers(-128, 128, (n, k), np.int8)
    a[0, 0], b[0] = -128, -128
    rows, columns = rng.random((m, 1), np.float32) / 1000, rng.random(n, np.float32) / 1000
    x1, x2, scale1, scale2 = put(device, a, b, rows, columns)
    sums = wide(a) @ wide(b).T
    assert_near(
        frit.scaled_matmul(x1, x2.T, scale1, scale2, dtype=arrays.frit_dtype(dtype)), sums * rows * columns, dtype
    )
    assert_near(frit.scaled_matmul(x1, x2.T, 0.5, 0.25), sums / 8, np.dtype(np.float32))
