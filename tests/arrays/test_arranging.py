"""Creation, views, joining, gathering and assignment against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

import frit
from support import arrays
from support.arrays import ELEMENTS, INTEGERS, REALS, assert_same, cases, frit_dtype, pick, values
from support.tensors import put, wide


def sample(rng, device, **limits):
    array = values(rng, arrays.random_shape(rng, **limits), pick(rng, ELEMENTS))
    return array, arrays.laid_out(rng, device, array)


def test_eye_and_triangles_take_any_diagonal(device):
    for rng in cases("triangles", 40):
        array, x = sample(rng, device, least_rank=2)
        k, (rows, columns) = pick(rng, [0, 0, 1, -1, 5, -70, 5000]), array.shape[-2:]
        assert_same(frit.tril(x, k=k), np.tril(array, k))
        assert_same(frit.triu(x, k=k, out=x), np.triu(array, k))
        assert_same(frit.eye(rows, columns, k=k, dtype=x.dtype, device=device), np.eye(rows, columns, k, array.dtype))


@pytest.mark.parametrize("arguments", [(-1, 1, 11), (0.1, 7.3, 5000), (3, -3, 1), (0, 1, 0), (2, 2, 4)])
@pytest.mark.parametrize("endpoint", [True, False])
def test_linspace_gives_numpys_values(device, arguments, endpoint):
    expected = np.linspace(*arguments, endpoint=endpoint)
    assert_same(frit.linspace(*arguments, endpoint=endpoint, dtype=frit.float64, device=device), expected)
    assert_same(frit.linspace(*arguments, endpoint=endpoint, device=device), expected.astype(np.float32))


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_a_seed_gives_the_same_bits_on_every_device(device, dtype):
    if "software" in device.features:
        pytest.skip("lavapipe has no fused multiply-add, so it agrees only to rounding")
    for draw, options in ((frit.uniform, {"low": -3, "high": 0.7}), (frit.normal, {"mean": 2, "std": 0.3})):
        options = options | {"seed": 7, "dtype": frit_dtype(dtype)}
        here = draw((11, 9091), **options, device=device).numpy()
        assert here.tobytes() == draw(200_000, **options, device="cpu").numpy()[: here.size].tobytes()
        assert (here != draw(here.shape, **options | {"seed": 8}, device=device).numpy()).mean() > 0.9


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_uniform_samples_are_uniform_and_stay_below_high(device, dtype):
    samples = np.sort(
        wide(frit.uniform(200_000, low=-1, high=3, seed=0, dtype=frit_dtype(dtype), device=device).numpy())
    )
    assert -1 <= samples[0] < -0.99 and 2.98 < samples[-1] < 3
    assert np.abs((samples + 1) / 4 - np.linspace(0, 1, len(samples))).max() < 1.95 / math.sqrt(200_000) + 2**-9


def test_the_first_samples_follow_from_philox_of_zeros(device):
    # Random123's known answer for a zero key and counter.
    words = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert frit.uniform(4, seed=0, device=device).tolist() == [(word >> 8) / 2**24 for word in words]
    for dtype, bits, (a, b) in (
        (frit.float32, 32, words[:2]),
        (frit.float64, 64, (words[1] << 32 | words[0], words[3] << 32 | words[2])),
    ):
        radius, turn = math.sqrt(-2 * math.log(a / 2**bits)), b / 2**bits
        angle = 2 * math.pi * (turn - (0.25 if turn % 0.25 >= 0.125 else 0))
        expected = [radius * math.cos(angle), radius * math.sin(angle)]
        assert frit.normal(2, seed=0, dtype=dtype, device=device).tolist() == pytest.approx(
            expected, abs=2.0 ** (10 - bits) + 1e-15
        )


def test_views_share_storage(device):
    array = np.arange(24, dtype=np.float32).reshape(2, 1, 3, 4)
    x = put(device, array)
    views = [
        (frit.matrix_transpose(x), array.mT), (x.T, array.T), (frit.flip(x), np.flip(array)),
        (frit.flip(x, axis=(0, -1)), np.flip(array, (0, -1))), (frit.squeeze(x, axis=1), array[:, 0]),
        (frit.expand_dims(x, axis=-1), array[..., None]), (x.reshape(-1, 4), array.reshape(-1, 4)),
        (frit.reshape(x[..., ::2], (6, 2), copy=False), array.reshape(6, 4)[:, ::2]),
    ]  # fmt: skip
    apart = frit.reshape(x, -1, copy=True)
    x += 1
    array += 1
    for view, expected in views:
        assert_same(view, expected)
    assert apart[0].item() == 0


def test_concat_and_stack_promote(device):
    for rng in cases("concat", 40):
        shape = arrays.random_shape(rng, least_rank=1)
        axis, dtypes = (
            int(rng.integers(-len(shape), len(shape))),
            [pick(rng, ELEMENTS) for _ in range(pick(rng, [1, 2]))],
        )
        dtype, parts = arrays.result_type(*dtypes), [values(rng, shape, each) for each in dtypes + dtypes[:1]]
        assert_same(
            frit.stack([arrays.laid_out(rng, device, x) for x in parts], axis=axis),
            np.stack([x.astype(dtype) for x in parts], axis),
        )
        parts[-1] = np.delete(parts[-1], slice(0, 2), axis)
        for each in (axis, None):
            actual = frit.concat([arrays.laid_out(rng, device, x) for x in parts], axis=each)
            assert_same(actual, np.concatenate([x.astype(dtype) for x in parts], each))


def test_repeat_takes_one_count_or_many(device):
    for rng in cases("repeat", 40):
        array, x = sample(rng, device, least_rank=1)
        axis = pick(rng, [None, 0, -1])
        for repeats in (int(rng.integers(4)), rng.integers(0, 3, array.size if axis is None else array.shape[axis])):
            assert_same(frit.repeat(x, repeats, axis=axis), np.repeat(array, repeats, axis))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_pad_matches_numpy_even_beyond_one_period(device, mode):
    for rng in cases(mode, 25):
        array = values(rng, tuple(rng.integers(mode != "constant", 6, rng.integers(1, 4))), pick(rng, ELEMENTS))
        widths = pick(rng, [3, (0, 14), rng.integers(0, 14, (array.ndim, 2)).tolist()])
        options = {"mode": mode} | ({"constant_values": 1} if mode == "constant" else {})
        assert_same(frit.pad(arrays.laid_out(rng, device, array), widths, **options), np.pad(array, widths, **options))


def test_take_and_take_along_axis_match_numpy(device):
    for rng in cases("take", 60):
        array, x = sample(rng, device, least_rank=1, least_extent=1)
        axis, dtype = int(rng.integers(-array.ndim, array.ndim)), pick(rng, INTEGERS)
        limit = min(array.shape[axis], 127)
        low = -limit if dtype.kind == "i" else 0
        indices = rng.integers(low, limit, pick(rng, [(), (0,), (7,), (2, 3)]), dtype)
        assert_same(frit.take(x, put(device, indices), axis=axis), np.take(array, indices.astype(int), axis))
        shape = [5 if i == axis % array.ndim else pick(rng, [1, extent]) for i, extent in enumerate(array.shape)]
        indices = rng.integers(low, limit, shape, dtype)
        actual = frit.take_along_axis(x, arrays.laid_out(rng, device, indices), axis=axis)
        assert_same(actual, np.take_along_axis(array, indices.astype(int), axis))


@pytest.mark.parametrize(
    "indices", [np.int64([0, 3]), np.int32([-4, 0]), np.int64([2**40, 0]), np.uint64([2**64 - 1, 0])]
)
def test_an_index_out_of_range_is_reported_and_damages_nothing(device, indices):
    array = np.arange(3 * 64, dtype=np.float32).reshape(3, 64)
    x, places = put(device, array, indices)
    for gather in (lambda: frit.take(x, places, axis=0), lambda: frit.take_along_axis(x, places[:, None], axis=0)):
        with pytest.raises(ValueError, match=r"take(_along_axis)?: index -?\d+ is out of range"):
            np.asarray(gather())
    assert_same(x + 0, array)


@given(st.data(), array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6))
def test_assignment_to_a_slice_follows_numpy(device, data, shape):
    array = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    x, index = put(device, array), data.draw(basic_indices(shape, allow_newaxis=True, max_dims=6))
    for value in (7, np.arange(math.prod(array[index].shape[-1:])).reshape(array[index].shape[-1:])):
        x[index] = array[index] = value
        assert_same(x, array)
    x[index] += 0.5
    array[index] += 0.5
    assert_same(x, array)


def test_assignment_and_in_place_operators_may_overlap(device):
    array = np.arange(90_000, dtype=np.float32).reshape(300, 300)
    x = put(device, array)
    for each in (x, array):
        each[1:] = each[:-1]
        each[:, ::-1] = each
        each += each.T
        each -= each[3]
    assert_same(x, array)


ROWS, MASK = np.array([[2], [-1]]), np.arange(20).reshape(4, 5) % 3 == 0
KEYS = [
    [3, 0, 0], [], ROWS, (slice(None), [1, -1]), (..., ROWS), (ROWS, [0, 4, -5]), (ROWS, slice(1, None), [0, 5]),
    (1, slice(None), [2, 3]), (None, [1], None, 2), MASK, (MASK, 2), (slice(None), MASK[0]), (MASK[:, 0], [1, 2]), True,
]  # fmt: skip


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_indexing_by_arrays_follows_numpy(device, key):
    array = np.arange(120).reshape(4, 5, 6)
    assert_same(put(device, array)[key], array[key])


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_assignment_through_arrays_follows_numpy(device, key):
    rng, array = np.random.default_rng(0), np.arange(120).reshape(4, 5, 6)
    shape = array[key].shape
    for x in (put(device, array), put(device, array.T).T):
        for value in (7, values(rng, shape[-1:], array.dtype), values(rng, (1, *shape), array.dtype)):
            x[key] = array[key] = value
            assert_same(x, array)
        x[key] += 1
        array[key] += 1
        assert_same(x, array)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_a_long_mask_picks_its_places_in_order(device, share):
    mask = np.random.default_rng(0).random((70, 1001)) < share
    assert_same(put(device, np.arange(mask.size).reshape(mask.shape))[put(device, mask)], np.flatnonzero(mask))


def test_a_mask_can_be_assigned_to(device):
    array = np.arange(120, dtype=np.float32).reshape(4, 5, 6)
    x = put(device, array)
    for each in (x, array):
        each[each > 100] = -1
        each[MASK] = np.arange(6)
        each[each % 7 == 3] += 0.5
        each[~MASK] *= 2
        each[each > 999] -= 1
    assert_same(x, array)
