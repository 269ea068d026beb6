import itertools
import math

import numpy as np
import pytest

import frit
from support.arrays import ELEMENTS, frit_dtype, subnormals
from support.tensors import BF16, FLOATS, Guarded, each_float, put, run, scattered, wide


@pytest.mark.parametrize("dtype", ELEMENTS, ids=str)
@pytest.mark.parametrize("shape", [(), (5,), (2, 0, 3), (3, 19, 111)], ids=str)
def test_constants_fill_every_element(device, dtype, shape):
    options = {"dtype": frit_dtype(dtype), "device": device}
    np.testing.assert_array_equal(frit.zeros(shape, **options).numpy(), np.zeros(shape, dtype), strict=True)
    np.testing.assert_array_equal(frit.ones(shape, **options).numpy(), np.ones(shape, dtype), strict=True)
    output = Guarded(device, shape, dtype)
    frit.full(shape, 7, out=output.tensor)
    np.testing.assert_array_equal(output.result(), np.full(shape, 7).astype(dtype))


@pytest.mark.parametrize("value", [True, -(2**63), 2**63 - 1, 2**64 - 1, -0.0, math.inf])
def test_full_keeps_its_value_exactly(device, value):
    assert repr(frit.full(2, value, device=device).numpy().tolist()) == repr([value, value])


@pytest.mark.parametrize("arguments", [(5,), (3, 3), (9, 2), (10, -7, -3), (2**60, 2**60 + 5, 2), (0.5, 3, 0.25)])
def test_arange_counts_as_numpy_does(device, arguments):
    expected = np.arange(*arguments, dtype=np.float32 if isinstance(arguments[0], float) else np.int64)
    np.testing.assert_array_equal(frit.arange(*arguments, device=device).numpy(), expected, strict=True)


@pytest.mark.parametrize("arguments", [(0, 5, 0), (0, math.inf), (math.nan,)])
def test_arange_refuses_an_endless_range(arguments):
    with pytest.raises(ValueError, match="arange"):
        frit.arange(*arguments)


@pytest.mark.parametrize("dtype", [frit.float32, frit.float64])
def test_randn_is_normal(device, dtype):
    samples = np.sort(wide(frit.randn(200_000, seed=1, dtype=dtype, device=device).numpy()))[::100]
    cumulative = [(1 + math.erf(x / math.sqrt(2))) / 2 for x in samples]
    assert np.abs(cumulative - np.arange(len(samples)) / len(samples)).max() < 1.95 / math.sqrt(200_000)


@each_float
def test_randn_depends_only_on_seed_and_index(device, dtype):
    flat = frit.randn(1000, seed=5, device=device).numpy()
    shaped = frit.randn((10, 50), seed=5, dtype=frit_dtype(dtype), device=device).numpy()
    np.testing.assert_array_equal(shaped.ravel(), flat[:500].astype(dtype))
    np.testing.assert_allclose(flat, frit.randn(1000, seed=5, device="cpu").numpy(), atol=1e-5)
    assert abs(np.corrcoef(flat, frit.randn(1000, seed=6, device=device).numpy())[0, 1]) < 0.15


def expected_cast(array, dtype):
    if dtype.kind not in "ui" or array.dtype.kind in "uib":
        return (
            array.astype(np.float32).astype(dtype)
            if BF16 in (dtype, array.dtype) and dtype.kind != "b"
            else array.astype(dtype)
        )
    limits = np.iinfo(dtype)
    clipped = [0 if math.isnan(x) else int(min(max(x, limits.min), limits.max)) for x in wide(array).tolist()]
    return np.array(clipped, dtype)


def test_every_cast_converts_values(device):
    reals = [0, -0.0, 1, -1, 2.75, -2.75, 300, 65504, 7e4, 3e9, -3e9, 1e19, 2e19, 1e-7, np.inf, -np.inf, np.nan]
    reals += subnormals()
    integers = [0, 1, -1, 127, 128, 300, -300, 65535, 2**31, 2**40 + 1, -(2**63)]
    for source, target in itertools.product(ELEMENTS, repeat=2):
        array = np.array(integers if source.kind in "ui" else reals).astype(source)
        actual = run(frit.astype, put(device, array), frit_dtype(target))
        assert actual.dtype == target
        expected = expected_cast(array, target)
        exact = target.kind in "uib"
        np.testing.assert_array_equal(
            *(each if exact else wide(each) for each in (actual, expected)), f"{source} {target}"
        )


def test_a_cast_out_of_range_saturates(device):
    assert put(device, np.float32([300, -1, np.nan])).astype(frit.uint8).numpy().tolist() == [255, 0, 0]


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
@pytest.mark.parametrize("count", [65536, 65533])
def test_halves_widen_exactly_and_round_to_even(device, dtype, count):
    halves = np.arange(count, dtype=np.uint16).view(dtype)
    widened = halves.astype(np.float32)
    np.testing.assert_array_equal(put(device, halves).astype(frit.float32).numpy(), widened)
    between = ((wide(halves) + wide(np.roll(halves, 1))) / 2).astype(np.float32)
    for values in (between, np.nextafter(between, np.inf), np.nextafter(between, -np.inf)):
        np.testing.assert_array_equal(
            wide(put(device, values).astype(frit_dtype(dtype)).numpy()), wide(values.astype(dtype))
        )


def test_f64_rounds_to_f16_once(device):
    just_above_a_tie = np.float64([1 + 2**-11 + 2**-40])
    assert put(device, just_above_a_tie).astype(frit.float16).numpy()[0] == 1 + 2**-10


@pytest.mark.parametrize("dtype", ELEMENTS[1:], ids=str)
def test_copies_and_transfers_keep_every_bit(device, dtype):
    array = np.random.default_rng(0).integers(0, 256, (3, 5, 8 * dtype.itemsize), np.uint8).view(dtype)
    for tensor in (put(device, array), scattered(device, array)):
        assert run(frit.copy, tensor).tobytes() == array.tobytes()
        assert tensor.to("cpu").to(device).numpy().tobytes() == array.tobytes()
