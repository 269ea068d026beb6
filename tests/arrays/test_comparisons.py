"""Integers compare exactly, even where no dtype holds both sides. Python's own integers give the answers."""

import operator

import numpy as np
import pytest

import frit
from support.tensors import put

NAMES = {"equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"}
EDGES = [-(2**63), -(2**53) - 1, -128, -1, 0, 1, 127, 2**31 - 1, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1]

pytestmark = pytest.mark.parametrize("name", NAMES)


def edges_of(dtype):
    return [each for each in EDGES if np.iinfo(dtype).min <= each <= np.iinfo(dtype).max]


@pytest.mark.parametrize("signed", ["int8", "int32", "int64"])
def test_u64_and_a_signed_dtype_compare_exactly(device, name, signed):
    compare = getattr(operator, NAMES[name])
    for first, second in (("uint64", signed), (signed, "uint64")):
        rows, columns = edges_of(first), edges_of(second)
        x, y = put(device, np.array(rows, first)[:, None], np.array(columns, second))
        assert getattr(frit, name)(x, y).tolist() == [[compare(a, b) for b in columns] for a in rows]


@pytest.mark.parametrize("dtype", ["uint8", "int64", "uint64"])
def test_a_tensor_and_any_python_integer_compare_exactly(device, name, dtype):
    compare, values = getattr(operator, NAMES[name]), edges_of(dtype)
    x = put(device, np.array(values, dtype))
    for number in [-(10**400), -(2**63) - 1, -1, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1, 2**64, 10**400]:
        assert compare(x, number).tolist() == [compare(each, number) for each in values], number
        assert getattr(frit, name)(number, x).tolist() == [compare(number, each) for each in values], number
