"""Operands for the products that communicate: dense, in a block format, or i8 with scales."""

import gguf
import numpy as np
import pytest

from . import blocks
from .tensors import BF16, normal, put, wide

# The dtype of x, the form of the weight, and the relative error allowed. A block format rounds x to 8 bits.
FORMS = {
    "f32": (np.float32, "f32", 1e-5),
    "f16": (np.float16, "f16", 1e-3),
    "bf16": (BF16, "bf16", 8e-3),
    "q8_0": (np.float32, "q8_0", 1e-2),
    "i8 weight": (np.float32, "per output", 1e-5),
    "i8 groups": (np.float32, "per group", 1e-5),
    "i8 both": (np.int8, "per output", 1e-5),
    "i8 x": (np.int8, "f32", 1e-5),
}
each_form = pytest.mark.parametrize("form", FORMS)


class Operand:
    """What an operator is given, by name, and the `values` that this stands for."""

    def __init__(self, values, **arrays):
        self.values, self.arrays = values, arrays

    def on(self, device):
        return {name: each(device) if callable(each) else put(device, each) for name, each in self.arrays.items()}


def activations(form, shape, seed):
    dtype = FORMS[form][0]
    if dtype != np.int8:
        x = normal(shape, dtype, 1, seed)
        return Operand(wide(x), x=x)
    x, scale = normal(shape, np.int8, 20, seed), normal(shape[:-1], scale=0.05)
    return Operand(x * wide(scale)[..., None], x=x, x_scale=scale)


def weight(form, shape, seed):
    kind = FORMS[form][1]
    if kind in blocks.DENSE:
        dense = normal(shape, blocks.DENSE[kind], 1, seed)
        return Operand(wide(dense), weight=dense)
    if kind in blocks.SCALES:
        raw = blocks.random_blocks(kind, shape, seed)
        return Operand(
            wide(gguf.dequantize(raw, blocks.ggml_type(kind))),
            weight=lambda device: blocks.to_tensor(device, kind, raw, shape),
        )
    codes = normal(shape, np.int8, 20, seed)
    if kind == "per output":
        scale = normal(shape[:-1], scale=0.05, seed=seed)
        return Operand(codes * wide(scale)[..., None], weight=codes, weight_scale=scale)
    scale, zero = normal((*shape[:-1], 2), scale=0.05, seed=seed), normal((*shape[:-1], 2), np.int8, seed=seed)
    values = (wide(codes).reshape(*scale.shape, -1) - zero[..., None]) * scale[..., None]
    return Operand(values.reshape(shape), weight=codes, weight_scale=scale, zero_point=zero)


def assert_near(actual, expected, form):
    actual = wide(actual.numpy())
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= FORMS[form][2] * np.linalg.norm(expected)
