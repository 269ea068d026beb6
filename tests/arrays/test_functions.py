"""Elementwise operators against NumPy, over dtypes, broadcasting, layouts and special values."""

import itertools
import math

import numpy as np
import pytest

import frit
from support import arrays
from support.arrays import ELEMENTS, INTEGERS, REALS, assert_near, assert_same, cases, frit_dtype, pick, values
from support.tensors import BF16, Guarded, put, wide


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def integer_power(a, b):
    """NumPy refuses negative powers."""
    return np.where(b < 0, np.where(abs(a) == 1, a ** (b % 2), 0), a ** np.maximum(b, 0)).astype(a.dtype)


NUMBERS, BITS = ELEMENTS[1:], [ELEMENTS[0], *INTEGERS]
EXACT = {
    **{name: (getattr(np, name), ELEMENTS) for name in ["add", "multiply", "minimum", "maximum", "abs"]},
    **{name: (getattr(np, name), ELEMENTS) for name in ["equal", "not_equal", "less", "less_equal", "greater"]},
    **{name: (getattr(np, name), ELEMENTS) for name in ["greater_equal", "isnan", "isinf", "isfinite"]},
    **{f"logical_{name}": (getattr(np, f"logical_{name}"), ELEMENTS) for name in ["and", "or", "xor", "not"]},
    **{f"bitwise_{name}": (getattr(np, f"bitwise_{name}"), BITS) for name in ["and", "or", "xor", "invert"]},
    **{name: (getattr(np, name), NUMBERS) for name in ["subtract", "remainder", "floor_divide", "negative", "sign"]},
    **{name: (getattr(np, name), NUMBERS) for name in ["square", "round", "floor", "ceil", "trunc"]},
    "relu": (lambda x: np.maximum(x, 0), NUMBERS),
    "clip": (lambda x, low, high: np.minimum(np.maximum(x, low), high), ELEMENTS),
    "pow": (integer_power, INTEGERS),
}
ROUNDED = {
    **{
        name: getattr(np, name)
        for name in ["divide", "pow", "exp", "log", "log1p", "sqrt", "sin", "cos", "tan", "tanh"]
    },
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, otypes=[float]),
    "sigmoid": sigmoid,
    "silu": lambda x: x * sigmoid(x),
}


def operands(rng, name, dtypes):
    arity = 3 if name == "clip" else 2 if "x2" in getattr(frit, name).__annotations__ else 1
    shape, first = arrays.random_shape(rng), pick(rng, dtypes)
    chosen = [first] + [first if rng.random() < 0.6 else pick(rng, dtypes) for _ in range(arity - 1)]
    return [values(rng, arrays.broadcastable(rng, shape), dtype) for dtype in chosen], arrays.result_type(*chosen)


@pytest.mark.parametrize("name", EXACT)
def test_exact_functions_give_numpys_values(device, name):
    function, dtypes = EXACT[name]
    for rng in cases(name, 60):
        inputs, dtype = operands(rng, name, dtypes)
        if dtype not in dtypes:
            continue
        working = np.float32 if dtype in (BF16, np.float16) else dtype
        expected = np.asarray(function(*[x.astype(dtype).astype(working) for x in inputs]))
        expected = expected if expected.dtype == bool else expected.astype(dtype)
        tensors = [arrays.laid_out(rng, device, x) for x in inputs]
        assert_same(getattr(frit, name)(*tensors), expected)
        output = Guarded(device, expected.shape, expected.dtype)
        assert_same(getattr(frit, name)(*tensors, out=output.tensor), expected)
        output.result()
        assert_same(getattr(frit, name)(*tensors, out=arrays.laid_out(rng, device, np.ones_like(expected))), expected)


@pytest.mark.parametrize("name", ROUNDED)
def test_real_functions_are_within_a_few_roundings(device, name):
    for rng in cases(name, 40):
        inputs, dtype = operands(rng, name, REALS if name == "pow" else ELEMENTS + REALS * 2)
        dtype = dtype if dtype in REALS else np.dtype(np.float64)
        actual = getattr(frit, name)(*[arrays.laid_out(rng, device, x) for x in inputs])
        assert_near(actual, ROUNDED[name](*map(wide, inputs)), dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["remainder", "floor_divide"])
def test_division_is_right_at_near_multiples_and_keeps_the_sign_of_zero(device, name, dtype):
    rng = np.random.default_rng(0)
    b = values(rng, 6000, np.dtype(dtype))
    a = b * rng.integers(-3000, 3000, 6000).astype(dtype) * rng.choice(np.array([1, 1, 1, 0, 1e12], dtype), 6000)
    actual, expected = getattr(frit, name)(*put(device, a, b)).numpy(), getattr(np, name)(a, b)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


def test_where_and_casts_take_any_layout(device):
    for rng in cases("where", 80):
        (a, b), dtype = operands(rng, "add", ELEMENTS)
        mask = values(rng, arrays.broadcastable(rng, np.broadcast_shapes(a.shape, b.shape)), np.dtype(bool))
        tensors = [arrays.laid_out(rng, device, x) for x in (mask, a, b)]
        assert_same(frit.where(*tensors), np.where(mask, a.astype(dtype), b.astype(dtype)))
        target = arrays.laid_out(rng, device, np.zeros(a.shape, dtype))
        assert_same(frit.astype(tensors[1], frit_dtype(dtype), out=target), a.astype(dtype))


def test_every_pair_of_dtypes_promotes_as_in_numpy():
    for a, b in itertools.product(ELEMENTS, repeat=2):
        assert frit.result_type(frit_dtype(a), frit_dtype(b)) == frit_dtype(arrays.result_type(a, b))


@pytest.mark.parametrize("dtype", [each for each in ELEMENTS if each != BF16], ids=str)
@pytest.mark.parametrize("number", [True, 3, 0.1])
def test_a_number_on_either_side_adopts_the_tensors_dtype(device, dtype, number):
    array = values(np.random.default_rng(0), (5, 111), dtype)
    x = put(device, array)
    for name in ("add", "multiply", "maximum", "less", "equal"):
        assert_same(getattr(frit, name)(x, number), getattr(np, name)(array, number))
        assert_same(getattr(frit, name)(number, x), getattr(np, name)(number, array))
    assert_same(frit.where(x > 0, number, x), np.where(array > 0, number, array))


def test_an_integer_that_does_not_fit_compares_rightly_but_is_not_added(device):
    x = put(device, np.uint8([0, 200, 255]))
    assert [(x < 256).tolist(), (x > -1).tolist(), (x == 456).tolist()] == [[True] * 3, [True] * 3, [False] * 3]
    assert (x / 1000).tolist() == [0, 0.2, 0.255]
    with pytest.raises(ValueError, match="add: the number 256 does not fit u8"):
        x + 256


def test_clip_may_lack_a_bound_and_powers_may_be_numbers(device, path):
    array = np.float32([0, 0.25, 3, 7, np.nan])
    x = put(device, array)
    for bounds in ({}, {"min": 1}, {"max": 5}, {"min": 1, "max": 5}):
        assert_same(frit.clip(x, **bounds), np.clip(array, **bounds))
    for power in (2, 0.5, 3, -1):
        assert_near(x**power, wide(array) ** power, array.dtype)


def test_fused_operators_keep_f64(device, path):
    array = np.random.default_rng(0).standard_normal((3, 111))
    x, dtype = put(device, array), array.dtype
    assert_near(frit.silu_mul(x, x), array * sigmoid(array) * array, dtype)
    assert_near(frit.gelu(x), array * (1 + ROUNDED["erf"](array / math.sqrt(2))) / 2, dtype, size=abs(array))
    assert_near(frit.softmax(x), np.exp(array) / np.exp(array).sum(-1, keepdims=True), dtype)
    assert_near(frit.rms_norm(x), array / np.sqrt((array**2).mean(-1, keepdims=True) + 1e-6), dtype)
