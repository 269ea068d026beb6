"""Weights in fp8_128."""

import numpy as np
import pytest

import frit
from support import blocks, reference
from support.tensors import BF16, E4M3, normal, put, relative_error, run, wide

CODES = np.arange(256, dtype=np.uint8).view(E4M3)
# Two roundings to bf16, as AMX makes, are the most that a product suffers unless it may round its input to e4m3.
ERROR = 2**-8
# That rounding is within 2^-4, and about evenly spread.
E4M3_ERROR = 2**-4 / np.sqrt(3)


@pytest.mark.parametrize("packed", [False, True])
def test_every_code_decodes_as_pytorch_has_it(device, recorded_float8, packed):
    codes, scales = np.resize(CODES, (19, 384)), normal((19, 3), scale=1e-3)
    raw = blocks.fp8_blocks(codes, scales)[0]
    weight = blocks.to_tensor(device, "fp8_128", raw, codes.shape)
    weight = frit.pack(weight) if packed else weight
    expected = recorded_float8["float8_e4m3fn values"][codes.view(np.uint8)] * scales.repeat(128, 1)
    np.testing.assert_array_equal(run(frit.dequantize, weight), expected)
    np.testing.assert_array_equal(run(frit.to_blocks, weight), raw)


def test_quantize_scales_each_block_to_the_whole_range(device):
    x = normal((5, 256))
    x[3] = 0
    raw = frit.to_blocks(frit.quantize(put(device, x), frit.fp8_128)).numpy().reshape(-1, 132)
    scales, runs = raw[:, :4].copy().view(np.float32), x.reshape(-1, 128)
    np.testing.assert_allclose(scales[:, 0], np.abs(runs).max(1) / 448, rtol=2**-22)
    np.testing.assert_array_equal(wide(raw[:, 4:].view(E4M3)), wide((runs / np.where(scales, scales, 1)).astype(E4M3)))


@pytest.mark.parametrize(("tokens", "precision"), [(1, "low"), (11, "low"), (40, "low"), (140, "low"), (140, "high")])
def test_every_code_reaches_the_product_from_its_own_place(device, tokens, precision):
    """Each token picks one column. Small scales are subnormal in f16, and only the last row has a NaN."""
    codes = np.random.default_rng(0).choice(CODES[np.isfinite(CODES)], (25, 384))
    codes[-1, 200] = -np.nan
    raw, values = blocks.fp8_blocks(codes, np.geomspace(1e-3, 1e-5, 75))
    weight = frit.pack(blocks.to_tensor(device, "fp8_128", raw, codes.shape))
    for first in range(0, 384 - tokens, 61):
        actual = frit.linear(put(device, np.eye(tokens, 384, first, np.float32)), weight, precision=precision).numpy()
        np.testing.assert_allclose(actual[:, :-1], values[:-1, first : first + tokens].T, rtol=2**-8, atol=2**-24)
        assert np.isnan(actual[:, -1]).all()


@pytest.mark.parametrize(
    ("tokens", "rows", "columns", "dtype"),
    [(1, 19, 128, np.float32), (3, 200, 14_336, BF16), (16, 43, 640, np.float32), (70, 131, 1152, np.float32)],
)
@pytest.mark.parametrize("packed", [False, True])
def test_a_product_keeps_its_input_in_16_bits_or_more(device, tokens, rows, columns, dtype, packed):
    x, residual, bias = normal((tokens, columns), dtype), normal((tokens, rows), dtype, 30), normal(rows, scale=30)
    weight, values = blocks.weight(device, "fp8_128", (rows, columns), packed=packed)
    actual = run(frit.linear_add, put(device, x), weight, *put(device, residual, bias))
    assert relative_error(actual, wide(x) @ values.T + bias + wide(residual)) < ERROR


def test_a_row_of_a_few_has_the_same_bits_alone_with_fp8(device):
    shape = (1500 if device.id.startswith("cuda") else 43, 2432)
    (gate, gate_values), (up, up_values) = (blocks.weight(device, "fp8_128", shape, seed=i) for i in (1, 2))
    x, norm = normal((16, 2432)), normal(2432, scale=0.02)
    whole = frit.norm_gate_up(*put(device, x, norm), gate, up).numpy()
    for some in (slice(1), slice(11, 12), slice(2), slice(3, 8), slice(7, 16)):
        np.testing.assert_array_equal(frit.norm_gate_up(*put(device, x[some], norm), gate, up).numpy(), whole[some])
    h = reference.rms_norm(x, norm)
    assert relative_error(whole, reference.silu_mul(h @ gate_values.T, h @ up_values.T)) < ERROR


@pytest.mark.parametrize(("tokens", "rows", "columns"), [(65, 131, 384), (300, 264, 4096), (1030, 2200, 256)])
def test_low_precision_rounds_many_tokens_to_e4m3_at_most(device, tokens, rows, columns):
    if device.id.startswith("vulkan") and tokens > 65:
        pytest.skip("these sizes are for the tiles of CUDA")
    weight, values = blocks.weight(device, "fp8_128", (rows, columns))
    sizes = np.geomspace(1e-15, 1e15, tokens, dtype=np.float32)[:, None]
    x = normal((tokens, columns)) * sizes
    assert (
        relative_error(run(frit.linear, put(device, x), weight, precision="low") / sizes, x / sizes @ values.T)
        < E4M3_ERROR
    )
    # This input loses nothing by that rounding.
    x = normal((tokens, columns), E4M3, 50).astype(np.float32)
    x[:, 5], x[1], x[2, 77] = 448, 0, np.nan
    actual = run(frit.linear, put(device, x), weight, precision="low")
    assert np.isnan(actual[2]).all() and not actual[1].any()
    assert relative_error(actual[3:], wide(x[3:]) @ values.T) < ERROR


@pytest.mark.parametrize("tokens", [1, 5, 150])
@pytest.mark.parametrize("other", ["fp8_128", "q8_0"])
def test_an_fp8_gate_meets_any_up(device, tokens, other):
    (gate, gate_values), (up, up_values) = (
        blocks.weight(device, each, (139, 256), seed) for seed, each in enumerate(["fp8_128", other])
    )
    x, norm = normal((tokens, 256)), normal(256, scale=0.1)
    h, actual = reference.rms_norm(x, norm), run(frit.norm_gate_up, *put(device, x, norm), gate, up, precision="low")
    error = 2 * E4M3_ERROR if tokens > 64 else 2e-2
    assert relative_error(actual, reference.silu_mul(h @ gate_values.T, h @ up_values.T)) < error
