"""One call, made with array-api-strict and with frit."""

import array_api_strict as strict
import numpy as np

import frit
from support import arrays
from support.arrays import INTEGERS

BOOL, F32, F64 = np.dtype(bool), np.dtype(np.float32), np.dtype(np.float64)
NUMERIC = [*INTEGERS, F32, F64]
DTYPES = [BOOL, *NUMERIC]


def converted(value, array, dtype):
    """With each of NumPy's arrays and dtypes passed through one of the functions."""
    if isinstance(value, dict):
        return {key: converted(each, array, dtype) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(converted(each, array, dtype) for each in value)
    return array(value) if isinstance(value, np.ndarray) else dtype(value) if isinstance(value, np.dtype) else value


def expected_of(name, arguments, options):
    given = converted([arguments, options], strict.asarray, lambda dtype: getattr(strict, dtype.name))
    with strict.ArrayAPIStrictFlags(api_version="2024.12"):
        return getattr(strict, name)(*given[0], **given[1])


def actual_of(name, arguments, options, rng, device):
    given = converted([arguments, options], lambda x: arrays.laid_out(rng, device, x), arrays.frit_dtype)
    return getattr(frit, name)(*given[0], **given[1])


def assert_agree(actual, expected, *, steps=0, floor=0, signed_zeros=False):
    """In structure, shape, dtype and values. Floats may differ by `steps` roundings of themselves, or of `floor`."""
    if isinstance(expected, list | tuple):
        assert isinstance(actual, list) == isinstance(expected, list)
        assert getattr(actual, "_fields", None) == getattr(expected, "_fields", None)
        for pair in zip(actual, expected, strict=True):
            assert_agree(*pair, steps=steps, floor=floor)
        return
    actual, expected = actual.numpy(), np.from_dlpack(expected)
    if steps and expected.dtype.kind == "f":
        allowed = steps * np.finfo(expected.dtype).eps
        least = max(allowed * floor, np.finfo(expected.dtype).smallest_subnormal)
        np.testing.assert_allclose(actual, expected, rtol=allowed, atol=least, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)
    if signed_zeros:
        np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))
