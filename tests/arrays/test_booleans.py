"""Any byte but 0 is true. Files and other libraries can hold booleans that are not 0 or 1."""

import numpy as np
import pytest

import frit
from support.tensors import put

BYTES = np.tile(np.uint8([0, 2, 1, 255, 128, 0, 16]), 40)
OTHER_BYTES = np.tile(np.uint8([1, 0, 4, 2, 1]), 56)
each_layout = pytest.mark.parametrize("part", [np.s_[:4], np.s_[:], np.s_[::-3]], ids=["short", "long", "strided"])

BINARY = [f"{kind}_{name}" for kind in ("bitwise", "logical") for name in ("and", "or", "xor")]
BINARY += ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "minimum", "maximum", "matmul"]
UNARY = ["bitwise_invert", "logical_not", "cumulative_sum", "sort"]
UNARY += ["sum", "prod", "mean", "min", "max", "argmin", "argmax", "any", "all"]


def booleans(device, raw, part):
    """The tensor has these very bytes, and the array 0 and 1."""
    return put(device, raw.view(bool))[part], raw[part] != 0


def assert_same_truth(tensor, expected):
    actual = tensor.numpy()
    actual = actual.view(np.uint8) != 0 if actual.dtype == bool else actual
    np.testing.assert_array_equal(actual, expected, strict=True)


@each_layout
@pytest.mark.parametrize("name", BINARY)
def test_two_booleans_meet_by_their_truth(device, name, part):
    (x, a), (y, b) = booleans(device, BYTES, part), booleans(device, OTHER_BYTES, part)
    ours, theirs = getattr(frit, name), getattr(np, name)
    assert_same_truth(ours(x, y), theirs(a, b))
    if name != "matmul":
        assert_same_truth(ours(x, True), theirs(a, True))


@each_layout
@pytest.mark.parametrize("name", UNARY)
def test_functions_and_reductions_see_only_truth(device, name, part):
    x, a = booleans(device, BYTES, part)
    assert_same_truth(getattr(frit, name)(x), getattr(np, name)(a))


@each_layout
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "uint64", "float16", "float32"])
def test_true_counts_as_one(device, dtype, part):
    x, a = booleans(device, BYTES, part)
    assert_same_truth(x.astype(frit.DType[dtype]), a.astype(dtype))
    assert_same_truth(x + put(device, np.ones(1, dtype)), a + np.ones(1, dtype))


@each_layout
def test_masks_orders_and_python_values_follow_truth(device, part):
    x, a = booleans(device, BYTES, part)
    places = np.arange(len(a))
    assert_same_truth(put(device, places)[x], places[a])
    assert_same_truth(frit.where(x, put(device, places), -1), np.where(a, places, -1))
    assert_same_truth(frit.argsort(x), np.argsort(a, kind="stable"))
    assert x.tolist() == [each.item() for each in x[:4]] + a[4:].tolist()


@pytest.mark.parametrize("queries", [1, 20])
def test_an_attention_mask_shows_a_key_for_any_byte_but_zero(device, path, queries):
    mask, visible = booleans(device, BYTES, np.s_[:7])
    q, k, v = np.zeros((1, 1, queries, 8), np.float32), np.zeros((1, 1, 7, 8), np.float32), np.eye(7, 8, dtype="f")
    actual = frit.attention(*put(device, q, k, v[None, None]), mask).numpy()
    np.testing.assert_array_equal(actual[0, 0, -1, :7] > 0, visible)
