"""The elementwise functions of the array API standard, against array-api-strict and against wider arithmetic."""

import inspect
import itertools

import array_api_strict as strict
import numpy as np
import pytest
from array_api_strict import _elementwise_functions

import frit
from support import arrays
from support.arrays import REALS, assert_near, assert_same, pick, values
from support.standard import BOOL, DTYPES, F32, F64, actual_of, assert_agree, expected_of
from support.tensors import BF16, put

# imag takes only complex numbers, and the others are imported there.
NAMES = sorted(set(strict.__all__) & set(vars(_elementwise_functions)) - {"imag", "asarray", "broadcast_to", "iinfo"})
ROUNDED = """acos acosh asin asinh atan atan2 atanh cos cosh divide exp expm1 hypot log log10 log1p log2 logaddexp pow
    reciprocal sin sinh sqrt tan tanh""".split()  # noqa: SIM905
SPECIALS = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2, -2, 2.5, 3, -3, np.inf, -np.inf, np.nan, -np.nan]


def arity_of(name):
    return 1 if name == "clip" else len(inspect.signature(getattr(strict, name)).parameters)


def dtypes_for(name, device):
    """On software Vulkan, each function needs a shader for f32, one for f64 and one for integers. One will do."""
    if "shift" in name or (name.startswith("bitwise") and "software" in device.features):
        return arrays.INTEGERS
    return [BOOL if name.startswith("logical") else F32] if "software" in device.features else DTYPES


def operands_for(rng, name, dtype, dtypes):
    """Every pair of special values, then random arrays: of one dtype, of two, and beside a number."""
    if dtype.kind == "f":
        yield np.meshgrid(*[np.array(SPECIALS, dtype)] * arity_of(name))
    shape = tuple(rng.integers(0, 6, rng.integers(4)))
    first = values(rng, (3, 37), dtype)
    if arity_of(name) == 1:
        yield from ([first], [values(rng, shape, dtype)])
        return
    second = values(rng, 37, dtype)
    if name in ("pow", "bitwise_left_shift", "bitwise_right_shift") and dtype.kind != "f":
        second = rng.integers(0, 70, 37).astype(dtype)
    number = pick(rng, {"b": [True], "f": [3, 2.5]}.get(dtype.kind, [0, 3]))
    other = pick(rng, [each for each in dtypes if (each.kind == "f") == (dtype.kind == "f")])
    yield from ([first, second], [first.astype(other), second], [first, number], [number, second])
    yield [values(rng, shape, dtype), np.ones(arrays.broadcastable(rng, shape), dtype)]


@pytest.mark.parametrize("name", NAMES)
def test_each_function_agrees_with_the_reference_on_every_dtype_and_special_value(device, name):
    rng, compared = np.random.default_rng(list(name.encode())), 0
    for dtype in (dtypes := dtypes_for(name, device)):
        for operands in operands_for(rng, name, dtype, dtypes):
            try:
                expected = expected_of(name, operands, {})
            except TypeError:
                continue  # The standard leaves these dtypes open.
            assert_agree(
                actual_of(name, operands, {}, rng, device),
                expected,
                steps=8 if name in ROUNDED else 0,
                floor=name == "logaddexp" or (0 if device.keeps_subnormals else 1e-30),
                signed_zeros=name not in ("maximum", "minimum"),
            )
            compared += 1
    assert compared > 1


def far_and_wide(rng, dtype):
    """Of every size that the dtype has, and close to 1 on both sides."""
    reach = {2: 4 if dtype == np.float16 else 36, 4: 36, 8: 300}[dtype.itemsize]
    sizes = [10 ** rng.uniform(-reach, reach, 300), rng.uniform(0, 3, 300), rng.uniform(0, 100, 150)]
    sizes += [1 + rng.uniform(-1, 1, 150) * 10 ** rng.uniform(-12, -1, 150), [88.9, 89.4, 709.9, 710.4]]
    x = np.concatenate(sizes)
    return rng.permutation(x * rng.choice([-1, 1], x.size)).astype(dtype)


@pytest.mark.parametrize(
    "name",
    "acos acosh asin asinh atan atan2 atanh cosh expm1 hypot log10 log2 logaddexp reciprocal sinh".split(),  # noqa: SIM905
)
def test_the_rarer_real_functions_are_within_a_few_roundings_everywhere(device, name):
    rng = np.random.default_rng(list(name.encode()))
    for dtype in REALS:
        inputs = [far_and_wide(rng, dtype) for _ in range(arity_of(name))]
        exact = getattr(np, name)(*[x.astype(np.float64).astype(np.longdouble) for x in inputs])
        size = np.maximum(np.abs(exact), 1) if name == "logaddexp" else None
        assert_near(getattr(frit, name)(*[put(device, x) for x in inputs]), exact, dtype, size=size)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_exact_cases_come_out_exact(device, dtype):
    powers = np.arange(-30, 31).astype(dtype)
    assert_same(frit.log2(put(device, 2**powers)), powers)
    if not device.id.startswith("cuda"):  # NVIDIA promises 2 ulp.
        assert_same(frit.log10(put(device, (10 ** np.arange(11)).astype(dtype))), powers[30:41])
    assert_same(frit.hypot(*put(device, *np.array([[3, 5, 8], [4, 12, 15]], dtype))), np.array([5, 13, 17], dtype))


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BF16], ids=str)
def test_nextafter_steps_in_a_narrow_dtype(device, dtype):
    a, b = np.meshgrid(*[np.array([*SPECIALS, 65504], dtype)] * 2)
    assert_same(frit.nextafter(*put(device, a, b)), np.nextafter(a, b))


def test_a_count_out_of_range_shifts_every_bit_out(device):
    for dtype, side in itertools.product([np.int8, np.int32, np.int64], ["left", "right"]):
        a, b = np.meshgrid(np.array([-128, -1, 0, 127], dtype), np.array([-128, -1, 64, 127], dtype))
        assert_same(getattr(frit, f"bitwise_{side}_shift")(*put(device, a, b)), getattr(np, f"{side}_shift")(a, b))
