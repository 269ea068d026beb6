"""Reductions, running sums and sorting against NumPy."""

import numpy as np
import pytest

import frit
from support import arrays
from support.arrays import ELEMENTS, REALS, assert_near, assert_same, cases, frit_dtype, pick, values
from support.tensors import BF16, put, run, wide

LONG_SHAPES = [(300_001,), (3, 70_000), (70_000, 3), (2500, 136), (40, 9, 700)]


def problem(rng, device, *, several_axes=True, least_extent=0, least_rank=0):
    shape = pick(rng, LONG_SHAPES) if rng.random() < 0.15 else arrays.random_shape(rng, least_rank, least_extent)
    dtype = pick(rng, ELEMENTS + REALS * 2)
    array = values(rng, shape, dtype, pick(rng, [0, 0, 0.001, 0.3]))
    tensor = arrays.laid_out(rng, device, array)
    if shape and shape[0] > 0 and rng.random() < 0.1:
        array, tensor = np.broadcast_to(array[:1], shape), frit.broadcast_to(tensor[:1], shape)
    axes = [int(axis - pick(rng, [0, len(shape)])) for axis in rng.permutation(len(shape))]
    axis = tuple(axes[: rng.integers(len(shape) + 1)]) if several_axes else axes[0] if axes else None
    return array, tensor, {"axis": None if rng.random() < 0.2 else axis, "keepdims": bool(rng.integers(2))}


def exact(array):
    return (wide(array) if array.dtype == BF16 else array).astype(np.longdouble)


def plain(array):
    """Something that NumPy orders as it does its own dtypes."""
    return array.astype(np.float32) if array.dtype == BF16 else array


def real_type(array):
    return array.dtype if array.dtype in REALS else np.dtype(np.float64)


@pytest.mark.parametrize("name", ["sum", "nansum", "mean", "nanmean"])
def test_sums_do_not_lose_accuracy_with_length(device, name):
    for rng in cases(name, 60):
        array, tensor, options = problem(rng, device)
        actual, function = getattr(frit, name)(tensor, **options), getattr(np, name)
        if "sum" in name and array.dtype not in REALS:
            assert_same(actual, function(array, **options))
        else:
            assert_near(
                actual, function(exact(array), **options), real_type(array), size=function(abs(exact(array)), **options)
            )


@pytest.mark.parametrize("name", ["prod", "nanprod"])
def test_products_match_numpy(device, name):
    for rng in cases(name, 40):
        array, tensor, options = problem(rng, device)
        if array.dtype not in REALS:
            assert_same(getattr(frit, name)(tensor, **options), getattr(np, name)(array, **options))
            continue
        # Factors that cannot overflow in any order, and multiply exactly.
        array = rng.choice([1, -1, 2, 0.5, np.nan], array.shape, p=[0.5, 0.4994, 0.0002, 0.0002, 0.0002]).astype(
            array.dtype
        )
        actual = getattr(frit, name)(arrays.laid_out(rng, device, np.asarray(array)), **options)
        assert_near(actual, getattr(np, name)(wide(array), **options), array.dtype, steps=0)


@pytest.mark.parametrize("name", ["var", "std", "nanvar", "nanstd"])
def test_variances_match_numpy(device, name):
    for rng in cases(name, 40):
        array, tensor, options = problem(rng, device)
        correction = pick(rng, [0, 1])
        expected = getattr(np, name)(wide(array).astype(np.longdouble), **options, ddof=correction)
        # The square of a subnormal is lost.
        size = np.abs(expected) + 1e-20
        assert_near(
            getattr(frit, name)(tensor, **options, correction=correction),
            expected,
            real_type(array),
            steps=32,
            size=size,
        )


def test_a_variance_survives_a_large_mean_and_an_outlier(device):
    array = (1e6 + np.random.default_rng(0).standard_normal((3, 100_000))).astype(np.float32)
    array[1, 0] = 0
    assert_near(frit.var(put(device, array), axis=1), wide(array).var(1), array.dtype, steps=32)
    assert_near(frit.var(put(device, array.T.copy()), axis=0), wide(array).var(1), array.dtype, steps=32)


@pytest.mark.parametrize("name", ["max", "min", "nanmax", "nanmin", "argmax", "argmin", "any", "all"])
def test_selections_match_numpy(device, name):
    for rng in cases(name, 80):
        array, tensor, options = problem(rng, device, several_axes="arg" not in name, least_extent=int("m" in name))
        expected = np.asarray(getattr(np, name)(plain(array), **options))
        assert_same(
            getattr(frit, name)(tensor, **options),
            expected.astype(BF16) if expected.dtype.kind == "f" and array.dtype == BF16 else expected,
        )


@pytest.mark.parametrize("dtype", [bool, np.int8])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_any_and_all_notice_a_single_byte(device, dtype, axis):
    for place in ((0, 0), (7, 33), (2999, 135)):
        array = np.zeros((3000, 136), dtype)
        array[place] = -128
        assert_same(frit.any(put(device, array), axis=axis), array.any(axis))
        array = np.where(array, 0, 2).astype(dtype)
        assert_same(frit.all(put(device, array), axis=axis), array.all(axis))
    assert frit.all(put(device, np.full(64, 2, dtype))) and not frit.any(put(device, np.zeros(64, dtype)))


def test_logsumexp_matches_numpy(device):
    for rng in cases("logsumexp", 60):
        array, tensor, options = problem(rng, device)
        x = exact(array)
        top = np.max(x, options["axis"], keepdims=True, initial=-np.inf)
        top = np.where(np.isfinite(top), top, 0)
        total = np.log(np.exp(x - top).sum(**options))
        expected = total + top.reshape(np.shape(total))
        assert_near(frit.logsumexp(tensor, **options), expected, real_type(array), size=np.abs(expected) + 8)


@pytest.mark.parametrize("order", [2, 1, 0, 3, -1, np.inf, -np.inf])
def test_vector_norms_match_numpy(device, path, order):
    for rng in cases(f"norm {order}", 12):
        array, tensor, options = problem(rng, device, least_extent=1, least_rank=1)
        expected = np.linalg.vector_norm(exact(array), **options | {"axis": options["axis"] or None}, ord=order)
        actual = frit.vector_norm(tensor, **options | {"axis": options["axis"] or None}, ord=order)
        assert_near(actual, expected, real_type(array), size=np.abs(expected) + 1e-20)


def test_a_dtype_may_be_asked_for(device):
    array = np.float32([[1.9, 200.5, 100.5], [3e4, 3e4, 3e4]])
    assert_same(frit.sum(put(device, array[0]), dtype=frit.uint8), np.uint8(45))
    assert_same(frit.nanprod(put(device, np.float32([2.7, np.nan])), dtype=frit.int32), np.int32(2))
    assert_same(
        frit.sum(put(device, array.astype(np.float16)), axis=1, dtype=frit.float32),
        array.astype(np.float16).sum(1, np.float32),
    )
    assert_same(frit.cumulative_sum(put(device, np.int8([100, 100])), dtype=frit.float64), [100.0, 200.0])


def test_running_sums_match_numpy(device):
    for rng in cases("cumulative_sum", 100):
        array, tensor, _ = problem(rng, device, least_rank=1)
        options = {"axis": int(rng.integers(-array.ndim, array.ndim)), "include_initial": bool(rng.integers(2))}
        actual = frit.cumulative_sum(tensor, **options)
        if array.dtype not in REALS:
            assert_same(actual, np.cumulative_sum(array, **options))
            continue
        size = np.cumulative_sum(abs(exact(array)), **options)
        # Roundings average out, unless one value is added again and again.
        length = array.shape[options["axis"]]
        steps = 8 + (length / 2 if array.strides[options["axis"]] == 0 else np.sqrt(length))
        assert_near(actual, np.cumulative_sum(exact(array), **options), array.dtype, steps=steps, size=size)


def test_the_result_does_not_depend_on_the_threads():
    x, before = frit.normal((700, 900), device="cpu"), frit.thread_count()
    results = set()
    for count in (1, 2, 5):
        frit.set_thread_count(count)
        results.add(b"".join(run(frit.var, x, axis=axis).tobytes() for axis in (None, 0, 1)))
    frit.set_thread_count(before)
    assert len(results) == 1


@pytest.mark.large
@pytest.mark.parametrize("kind", ["uniform", "constant"])
def test_a_sum_of_a_hundred_million_is_as_accurate_as_numpys(device, kind):
    array = np.random.default_rng(0).random(10**8, np.float32) if kind == "uniform" else np.full(10**8, 0.1, np.float32)
    truth = array.sum(dtype=np.float64)
    assert abs(frit.sum(put(device, array)).item() - truth) <= abs(float(array.sum()) - truth)


def stable_order(array, axis, descending):
    if not descending:
        return np.argsort(plain(array), axis, stable=True)
    return array.shape[axis] - 1 - np.flip(np.argsort(np.flip(plain(array), axis), axis, stable=True), axis)


def test_sorting_is_stable_and_keeps_every_bit(device, path):
    for rng in cases("sort", 60):
        array, tensor, _ = problem(rng, device, least_rank=1)
        axis, descending = int(rng.integers(-array.ndim, array.ndim)), bool(rng.integers(2))
        order = stable_order(array, axis, descending)
        assert_same(frit.argsort(tensor, axis=axis, descending=descending), order)
        ordered = frit.sort(tensor, axis=axis, descending=descending).numpy()
        assert ordered.tobytes() == np.take_along_axis(array, order, axis).tobytes()
        k = min(pick(rng, [0, 1, 3, 50]), array.shape[axis])
        top, places = frit.top_k(tensor, k, axis=axis, mode="largest" if descending else "smallest")
        assert_same(places, np.take(order, range(k), axis))
        assert_same(top, np.take(ordered, range(k), axis))


@pytest.mark.parametrize("width", [32_000, 256_000])
@pytest.mark.parametrize("dtype", [np.dtype(np.float32), BF16], ids=str)
def test_one_long_row_sorts_in_numpys_stable_order(device, width, dtype):
    x = frit.round(frit.normal(width, std=100, seed=0, dtype=frit_dtype(dtype), device=device))
    assert_same(frit.argsort(x), stable_order(x.numpy(), 0, False))
    for k in (40, width // 2):
        assert_same(frit.top_k(x, k)[1], stable_order(x.numpy(), 0, True)[:k])
