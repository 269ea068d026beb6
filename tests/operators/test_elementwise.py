import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import frit
from support import reference
from support.tensors import FLOATS, assert_close, each_float, normal, put, run, scattered, wide

SPECIALS = [0.0, -0.0, 1, -1, 0.5, 30, -30, 80, 6e4, -6e4, np.inf, -np.inf, np.nan]
UNARY = {
    "exp": np.exp,
    "tanh": np.tanh,
    "erf": lambda x: 1 - reference.erfc(x),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "cos": np.cos,
    "sigmoid": reference.sigmoid,
}
BINARY = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "pow": np.power,
    "maximum": np.maximum,
    "add_relu": lambda a, b: np.maximum(a + b, 0),
    "silu_mul": reference.silu_mul,
    "sigmoid_mul": lambda a, b: reference.sigmoid(a) * b,
}


@each_float
@pytest.mark.parametrize("name", UNARY)
@pytest.mark.parametrize("count", [2048, 2109])
def test_unary_functions_match_numpy(device, dtype, name, count):
    x = normal(count, dtype, 8)
    x[: len(SPECIALS)] = SPECIALS
    assert_close(run(getattr(frit, name), put(device, x)), UNARY[name](wide(x)))


@each_float
@pytest.mark.parametrize("name", BINARY)
def test_binary_functions_match_numpy_on_every_pair(device, path, dtype, name):
    values = np.concatenate([SPECIALS, normal(51)]).astype(dtype)
    a, b = np.meshgrid(values, values)
    actual, expected = run(getattr(frit, name), *put(device, a, b)), BINARY[name](wide(a), wide(b))
    checked = device.keeps_subnormals | ~(np.abs(expected) < np.finfo(np.float32).tiny) | (expected == 0)
    assert_close(actual[checked], expected[checked])


@given(mutually_broadcastable_shapes(num_shapes=3, max_dims=8, min_side=0, max_side=3), st.sampled_from(FLOATS))
def test_views_broadcast_at_any_rank(device, shapes, dtype):
    a, b, c = (normal(shape, dtype, seed=i) for i, shape in enumerate(shapes.input_shapes))
    smaller = frit.less(scattered(device, a), put(device, b))
    np.testing.assert_array_equal(smaller.numpy(), a < b)
    chosen = run(frit.where, smaller, scattered(device, c), scattered(device, a))
    np.testing.assert_array_equal(chosen, np.where(a < b, c, a))


@each_float
@pytest.mark.parametrize("approximate", ["none", "tanh"])
@pytest.mark.parametrize("shape", [(19, 111), (3, 7, 256), (3, 4104)])
def test_gelu_matches_its_formula(device, path, dtype, approximate, shape):
    x, bias = normal(shape, dtype, 5), normal(shape[-1], np.float32)
    actual = run(frit.gelu, put(device, x), approximate=approximate)
    assert_close(actual, reference.gelu(x, approximate), size=np.abs(wide(x)))
    for each in (bias, bias.astype(dtype)):
        total = wide(x) + wide(each)
        actual = run(frit.bias_gelu, *put(device, x, each), approximate=approximate)
        assert_close(actual, reference.gelu(total, approximate), size=np.abs(total))


def test_tanh_gelu_has_the_right_constant_and_saturates(device, path):
    actual = frit.gelu(put(device, np.float32([1, -13.24, 11, 1e20, -1e20])), approximate="tanh").numpy()
    np.testing.assert_allclose(actual, [0.841192, 0, 11, 1e20, 0], atol=1e-6)


def test_subnormals_survive_arithmetic(device):
    if not device.keeps_subnormals:
        pytest.skip(f"{device} says that it may flush subnormals")
    tiny = np.float32([1e-44, 3e-41, -1e-39] * 8)
    np.testing.assert_array_equal(frit.add(*put(device, tiny, tiny)).numpy(), tiny + tiny)


def test_an_output_may_be_an_input_or_a_strided_view(device, path):
    a, b = normal((19, 40)), normal((19, 40), seed=1)
    for gate in (put(device, a), scattered(device, a)):
        assert frit.silu_mul(gate, put(device, b), out=gate) is gate
        assert_close(gate.numpy(), reference.silu_mul(a, b))


@each_float
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
def test_sum_and_max_match_numpy(device, dtype, axis, keepdims):
    x = normal((5, 19, 111), dtype)
    options = {"axis": axis, "keepdims": keepdims}
    total = run(frit.sum, scattered(device, x), **options)
    assert_close(total, wide(x).sum(**options), size=np.abs(wide(x)).sum(**options))
    x[1, 2, 3] = np.nan
    np.testing.assert_array_equal(wide(run(frit.max, put(device, x), **options)), wide(x).max(**options))


def test_reductions_of_nothing_follow_numpy(device):
    empty = put(device, np.zeros((3, 0), np.float32))
    assert frit.sum(empty, axis=1).numpy().tolist() == [0, 0, 0]
    assert frit.max(empty, axis=0).shape == (0,)
    for operator in (frit.max, frit.argmax):
        with pytest.raises(ValueError, match="axis 1 has no elements"):
            operator(empty, axis=1)


@each_float
@pytest.mark.parametrize("width", [1, 111, 32_000, 256_000])
def test_argmax_gives_the_first_largest(device, dtype, width):
    x = np.round(normal((4, width), np.float32, 1)).astype(dtype)
    x[1] = -np.inf
    x[2, [width // 3, width - 1]] = np.nan
    for axis in (None, 0, -1):
        np.testing.assert_array_equal(run(frit.argmax, put(device, x), axis=axis), np.argmax(wide(x), axis))
