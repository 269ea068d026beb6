"""Making inputs, and judging outputs."""

import ml_dtypes
import numpy as np
import pytest

import frit

BF16 = np.dtype(ml_dtypes.bfloat16)
E4M3, E5M2 = np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)
FLOATS = [np.dtype(np.float32), np.dtype(np.float16), BF16]
F32_EPS = 2.0**-23

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def normal(shape, dtype=np.float32, scale=3.0, seed=0):
    rng = np.random.default_rng([seed, *np.atleast_1d(shape).astype(int)])
    return np.asarray(rng.standard_normal(shape) * scale).astype(dtype)


def wide(array):
    return None if array is None else np.asarray(array).astype(np.float64)


def put(device, *arrays):
    tensors = [None if array is None else frit.asarray(array, device=device) for array in arrays]
    return tensors[0] if len(tensors) == 1 else tensors


def scattered(device, array):
    """The same values in an awkward view: its axes reversed in memory, strided, and one of them walked backwards."""
    room = np.zeros([2 * extent + 1 for extent in array.shape[::-1]], array.dtype)
    index = tuple(slice(-2, None, -2) if axis == 0 else slice(1, None, 2) for axis in range(array.ndim))
    room[index] = array.T
    return frit.permute_dims(put(device, room)[index], range(array.ndim - 1, -1, -1))


class Guarded:
    """A poisoned output with a guard zone on each side."""

    MARGIN = 64
    POISON = 0x7B

    def __init__(self, device, shape, dtype):
        count = int(np.prod(shape))
        poison = np.full((count + 2 * self.MARGIN) * np.dtype(dtype).itemsize, self.POISON, np.uint8)
        self.room = put(device, poison.view(dtype))
        self.tensor = frit.reshape(self.room[self.MARGIN : self.MARGIN + count], shape)

    def result(self):
        room = self.room.numpy()
        guards = np.concatenate([room[: self.MARGIN], room[-self.MARGIN :]])
        assert (guards.view(np.uint8) == self.POISON).all(), "the operator wrote outside its output"
        return self.tensor.numpy()


def run(operator, *arguments, **options):
    """Calls it twice, once into a guarded output, and requires the same bits from both."""
    first = operator(*arguments, **options).numpy()
    device = next(each.device for each in arguments if isinstance(each, frit.Tensor))
    output = Guarded(device, first.shape, first.dtype)
    operator(*arguments, **options, out=output.tensor)
    assert output.result().tobytes() == first.tobytes()
    return first


def assert_close(actual, expected, *, f32_steps=8, size=None):
    """Allows one rounding to the output's dtype, and `f32_steps` roundings in f32 of values as large as `size`.

    `size` is the magnitude of the terms that were added up, and is the result's own if nothing cancels.
    """
    expected = np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    limits = ml_dtypes.finfo(actual.dtype)
    rounded = wide(expected.astype(actual.dtype))
    special = ~np.isfinite(rounded)
    np.testing.assert_array_equal(wide(actual)[special], rounded[special])
    size = np.abs(expected) if size is None else size
    allowed = float(limits.eps) / 2 * np.abs(expected) + f32_steps * F32_EPS * size + float(limits.smallest_subnormal)
    excess = np.where(special, 0, np.abs(wide(actual) - expected) / allowed)
    assert excess.max(initial=0) <= 1, f"the error is {excess.max():.3g} times the tolerance"


def relative_error(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    return np.linalg.norm(wide(actual) - wide(expected)) / np.linalg.norm(wide(expected))
