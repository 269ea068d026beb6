"""Weights in block formats, with the values that the gguf package reads from them."""

import gguf
import numpy as np
import pytest

import frit

from .tensors import BF16, normal, put, wide

# Where a block's f16 scales are, and a size for them that gives weights near 1.
SCALES = {"q4_0": ([0], 0.2), "q4_1": ([0, 2], 0.1), "q5_0": ([0], 0.1), "q5_1": ([0, 2], 0.05), "q8_0": ([0], 0.015)}
SCALES |= {"q2_k": ([80, 82], 0.06), "q3_k": ([108], 0.02), "q4_k": ([0, 2], 4e-3), "q5_k": ([0, 2], 2e-3)}
SCALES |= {"q6_k": ([208], 6e-4)}
DENSE = {"f32": np.float32, "f16": np.float16, "bf16": BF16}

each_format = pytest.mark.parametrize("kind", SCALES)
each_weight = pytest.mark.parametrize("kind", [*SCALES, *DENSE])


def ggml_type(kind):
    return gguf.GGMLQuantizationType[kind.upper()]


def random_blocks(kind, shape, seed=0, scale=1.0, any_finite_scale=False):
    """Random bytes, one row of them for each row of values."""
    values, size = gguf.GGML_QUANT_SIZES[ggml_type(kind)]
    rng = np.random.default_rng([seed, *shape])
    blocks = rng.integers(0, 256, (int(np.prod(shape)) // values, size), dtype=np.uint8)
    offsets, usual = SCALES[kind]
    for offset in offsets:
        scales = (rng.uniform(-1, 1, len(blocks)) * usual * scale).astype(np.float16).view(np.uint16)
        if any_finite_scale:
            scales = rng.integers(0, 0x7C00, len(blocks), np.uint16) | (scales & 0x8000)
            scales[::3] &= 0x83FF  # subnormal
        blocks[:, offset : offset + 2] = scales[:, None].view(np.uint8)
    return blocks.reshape(*shape[:-1], -1)


def to_tensor(device, kind, raw, shape):
    return frit.from_blocks(put(device, raw), getattr(frit, kind), shape)


def weight(device, kind, shape, seed=0, packed=True):
    """A tensor, and its values."""
    if kind in DENSE:
        values = normal(shape, DENSE[kind], 1, seed)
        tensor = put(device, values)
    else:
        raw = random_blocks(kind, shape, seed)
        tensor, values = to_tensor(device, kind, raw, shape), gguf.dequantize(raw, ggml_type(kind))
    return frit.pack(tensor) if packed else tensor, wide(values)
