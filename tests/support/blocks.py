"""Weights in block formats, with the values that the gguf package reads from them."""

import gguf
import numpy as np
import pytest

import frit

from .tensors import BF16, E4M3, normal, put, wide

# Where a block's f16 scales are, and a size for them that gives weights near 1.
SCALES = {"q4_0": ([0], 0.2), "q4_1": ([0, 2], 0.1), "q5_0": ([0], 0.1), "q5_1": ([0, 2], 0.05), "q8_0": ([0], 0.015)}
SCALES |= {"q2_k": ([80, 82], 0.06), "q3_k": ([108], 0.02), "q4_k": ([0, 2], 4e-3), "q5_k": ([0, 2], 2e-3)}
SCALES |= {"q6_k": ([208], 6e-4)}
CODED = {
    "iq4_nl": ([0], 0.015),
    "iq4_xs": ([0], 8e-4),
    "iq3_s": ([0], 8e-3),
    "iq3_xxs": ([0], 8e-3),
    "iq2_s": ([0], 0.02),
}
CODED |= {
    "iq2_xs": ([0], 0.02),
    "iq2_xxs": ([0], 0.02),
    "iq1_s": ([0], 0.1),
    "iq1_m": ([0], 0.1),
    "mxfp4": ([], 1),
    "nvfp4": ([], 1),
}
DENSE = {"f32": np.float32, "f16": np.float16, "bf16": BF16}

every_format = pytest.mark.parametrize("kind", SCALES | CODED)
# Formats with codebooks differ only in how they decode. So most tests take one for each size of block and of group.
FORMATS = [*SCALES, "iq2_xs", "mxfp4", "nvfp4"]
each_format = pytest.mark.parametrize("kind", FORMATS)
each_weight = pytest.mark.parametrize("kind", [*FORMATS, *DENSE])


def ggml_type(kind):
    return gguf.GGMLQuantizationType[kind.upper()]


def random_blocks(kind, shape, seed=0, scale=1.0, any_finite_scale=False):
    """Random bytes, one row of them for each row of values."""
    values, size = gguf.GGML_QUANT_SIZES[ggml_type(kind)]
    rng = np.random.default_rng([seed, *shape])
    blocks = rng.integers(0, 256, (int(np.prod(shape)) // values, size), dtype=np.uint8)
    offsets, usual = (SCALES | CODED)[kind]
    for offset in offsets:
        scales = (rng.uniform(-1, 1, len(blocks)) * usual * scale).astype(np.float16).view(np.uint16)
        if any_finite_scale:
            scales = rng.integers(0, 0x7C00, len(blocks), np.uint16) | (scales & 0x8000)
            scales[::3] &= 0x83FF  # subnormal
        if kind == "iq1_m":  # The top nibbles of its last four 16 bits.
            blocks[:, 49::2] = blocks[:, 49::2] & 15 | (scales[:, None] >> [0, 4, 8, 12] & 15) << 4
        else:
            blocks[:, offset : offset + 2] = scales[:, None].view(np.uint8)
    if kind == "mxfp4":
        blocks[:, 0] = rng.integers(*((2, 252) if any_finite_scale else (123, 127)), len(blocks))
    if kind == "nvfp4" and not any_finite_scale:
        blocks[:, :4] = rng.integers(0x18, 0x30, (len(blocks), 4))
    return blocks.reshape(*shape[:-1], -1)


def to_tensor(device, kind, raw, shape):
    return frit.from_blocks(put(device, raw), getattr(frit, kind), shape)


def fp8_blocks(codes, scales):
    """The bytes of fp8_128, and its values. There is a scale for each 128 codes."""
    runs, scales = codes.reshape(-1, 128), np.float32(scales).reshape(-1, 1)
    raw = np.concatenate([scales.view(np.uint8), runs.view(np.uint8)], 1)
    return raw.reshape(*codes.shape[:-1], -1), (runs.astype(np.float32) * scales).reshape(codes.shape)


def weight(device, kind, shape, seed=0, packed=True):
    """A tensor, and its values."""
    if kind in DENSE:
        values = normal(shape, DENSE[kind], 1, seed)
        tensor = put(device, values)
    elif kind == "fp8_128":
        scales = normal((shape[0], shape[1] // 128), scale=0.02, seed=seed)
        raw, values = fp8_blocks(normal(shape, E4M3, 50, seed), scales)
        tensor = to_tensor(device, kind, raw, shape)
    else:
        raw = random_blocks(kind, shape, seed)
        tensor, values = to_tensor(device, kind, raw, shape), gguf.dequantize(raw, ggml_type(kind))
    return frit.pack(tensor) if packed else tensor, wide(values)
