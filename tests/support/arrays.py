"""Seeded arrays of every dtype and layout, for comparing with NumPy."""

import ml_dtypes
import numpy as np

import frit
from support.tensors import BF16, FLOATS, put, scattered, wide

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "ui" for size in (1, 2, 4, 8)]
REALS = [*FLOATS, np.dtype(np.float64)]
ELEMENTS = [np.dtype(bool), *INTEGERS, *REALS]
SPECIALS = [0.0, -0.0, 1, -1, 0.5, -1.5, 2.5, 30, -30, 80, 6e4, -6e4, np.inf, -np.inf, np.nan]
# conftest.py clears this for a device that says it may flush them.
WITH_SUBNORMALS = True


def subnormals():
    return [1e-40] if WITH_SUBNORMALS else []


def frit_dtype(dtype):
    return frit.DType[np.dtype(dtype).name]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def cases(name, count):
    """Generators whose seeds follow from the name. A failure shows which of them it was."""
    for number in range(count):
        print(f"case {number}")
        yield np.random.default_rng([number, *name.encode()])


def random_shape(rng, least_rank=0, least_extent=0):
    """Mostly small, but with some extents that fill vectors, tiles and thread blocks, or just fail to."""
    extents = [least_extent, 1, 2, 2, 3, 3, 4, 5, 8, 16, 19, 64, 111, 256, 1027, 4100]
    while True:
        shape = tuple(pick(rng, extents) for _ in range(max(least_rank, pick(rng, [0, 1, 1, 2, 2, 2, 3, 3, 4, 6]))))
        if np.prod([max(extent, 1) for extent in shape], dtype=float) <= 40_000:
            return shape


def broadcastable(rng, shape):
    if rng.random() < 0.6:
        return shape
    return tuple(extent if rng.random() < 0.6 else 1 for extent in shape[rng.integers(len(shape) + 1) :])


def values(rng, shape, dtype, specials=0.1):
    """A share of the elements are the dtype's extremes, zeros, infinities and NaN."""
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        usual = rng.integers(max(limits.min, -9), 10, shape, dtype)
        odd = np.array([limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 3, 0], dtype)
    else:
        usual, odd = (
            np.asarray(rng.standard_normal(shape) * 4).astype(dtype),
            np.array(SPECIALS + subnormals()).astype(dtype),
        )
    return np.where(rng.random(shape) < specials, rng.choice(odd, shape), usual).astype(dtype)


def laid_out(rng, device, array):
    """The same values: dense, transposed, strided and reversed, or starting off alignment."""
    match rng.integers(6) if array.ndim else 0:
        case 1:
            axes = rng.permutation(array.ndim)
            return frit.permute_dims(put(device, array.transpose(axes)), np.argsort(axes).tolist())
        case 2 if array.ndim <= 4:
            return scattered(device, array)
        case 3:
            return put(device, np.concatenate([array[..., :1], array], -1))[..., min(array.shape[-1], 1) :]
    return put(device, array)


def result_type(*dtypes):
    """NumPy's, which bfloat16 follows as float16 does."""
    if BF16 not in dtypes:
        return np.result_type(*dtypes)
    as_half = np.result_type(*[np.float16 if dtype == BF16 else dtype for dtype in dtypes])
    return as_half if as_half != np.float16 else np.dtype(np.float32) if np.float16 in dtypes else BF16


def assert_same(tensor, expected):
    actual, expected = tensor.numpy(), np.asarray(expected)
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(*(wide(x) if x.dtype == BF16 else x for x in (actual, expected)), strict=True)


def assert_near(tensor, exact, dtype, *, steps=8, size=None):
    """Allows one rounding to `dtype`, and `steps` roundings in f32 or f64 of values as large as `size`."""
    actual, exact = tensor.numpy(), np.asarray(exact, np.longdouble)
    assert (actual.dtype, actual.shape) == (dtype, exact.shape)
    limits, working = ml_dtypes.finfo(dtype), np.finfo(np.float64 if dtype == np.float64 else np.float32)
    rounded = wide(exact.astype(np.float64).astype(dtype))
    special = ~np.isfinite(rounded)
    np.testing.assert_array_equal(wide(actual)[special], rounded[special])
    size = np.abs(exact) if size is None else size
    allowed = float(limits.eps) / 2 * np.abs(exact) + steps * working.eps * size + float(limits.smallest_subnormal)
    if not tensor.device.keeps_subnormals:
        allowed = np.where(np.abs(exact) < working.tiny, allowed + np.abs(exact), allowed)
    excess = np.where(special | (wide(actual) == rounded), 0, np.abs(wide(actual) - exact) / allowed)
    worst = np.unravel_index(np.argmax(excess), excess.shape) if excess.size else ()
    assert excess.max(initial=0) <= 1, f"{actual[worst]} at {worst}, expected {exact[worst]}"
