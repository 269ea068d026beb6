"""8-bit floats as dtypes."""

import numpy as np
import pytest
import safetensors
from safetensors.numpy import save_file

import frit
from support.tensors import BF16, E4M3, E5M2, put, run, scattered, wide

each_float8 = pytest.mark.parametrize("dtype", [E4M3, E5M2], ids=str)
CODES = np.arange(256, dtype=np.uint8)


def assert_same_values(actual, expected):
    """Zeros keep their signs, and any NaN will do."""
    actual, expected = wide(actual), wide(expected)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


@each_float8
def test_every_code_has_the_value_that_pytorch_gives_it(device, recorded_float8, dtype):
    for wider in (frit.float32, frit.float16, frit.bfloat16):
        assert_same_values(run(frit.astype, put(device, CODES.view(dtype)), wider), recorded_float8[f"{dtype} values"])


@each_float8
def test_floats_round_as_in_pytorch(device, recorded_float8, dtype):
    inputs, expected = recorded_float8[f"{dtype} inputs"], recorded_float8[f"{dtype} codes"].view(dtype)
    assert_same_values(run(frit.astype, scattered(device, inputs), frit.DType[dtype.name]), expected)
    assert_same_values(put(device, np.tile(inputs, 8)).astype(frit.DType[dtype.name]).numpy(), np.tile(expected, 8))


@each_float8
def test_float8_moves_bit_for_bit(device, dtype):
    array = CODES.view(dtype).reshape(16, 16)
    x, rows = scattered(device, array), np.int32([15, 0, 7])
    for actual, expected in [
        (frit.copy(x), array),
        (frit.take(x, put(device, rows), axis=0), array[rows]),
        (frit.concat([x, x[:1]]), np.concatenate([array, array[:1]])),
        (frit.full(5, -1.5, dtype=x.dtype, device=device), np.full(5, -1.5, dtype)),
    ]:
        assert (actual.numpy().dtype, actual.numpy().tobytes()) == (dtype, expected.tobytes())


@each_float8
def test_float8_has_arithmetic_only_beside_a_wider_float(device, dtype):
    x = put(device, np.array([-3, 0.25, 12], dtype))
    assert (x * put(device, np.float32([2]))).tolist() == [-6, 0.5, 24]
    assert put(device, np.int32([3, -100])).astype(x.dtype).astype(frit.int8).tolist() == [3, -96]
    assert [frit.result_type(x.dtype, each) for each in (frit.int8, frit.bfloat16)] == [frit.float16, frit.bfloat16]
    for call in (lambda: x + x, lambda: x * 2, lambda: frit.exp(x), lambda: frit.sum(x), lambda: x @ x):
        with pytest.raises(TypeError, match="f8_e"):
            call()


@each_float8
def test_float8_goes_through_safetensors_and_dlpack_but_not_npy(tmp_path, dtype):
    save_file({"x": CODES.view(dtype)}, tmp_path / "theirs.safetensors")
    x = frit.load(tmp_path / "theirs.safetensors")["x"]
    assert (x.dtype, x.numpy().tobytes()) == (frit.DType[dtype.name], CODES.tobytes())
    frit.save(tmp_path / "ours.safetensors", {"x": frit.from_dlpack(x)})
    ours, theirs = (
        safetensors.deserialize((tmp_path / f"{each}.safetensors").read_bytes()) for each in ("ours", "theirs")
    )
    assert ours == theirs
    assert np.asarray(x[:3]).astype(BF16).tolist() == x[:3].tolist() and "float8" in repr(x)
    with pytest.raises(TypeError, match="NPY cannot hold f8_e"):
        frit.save(tmp_path / "x.npy", x)
