import gguf
import numpy as np
import pytest

import frit
from support import blocks
from support.blocks import each_format, each_weight
from support.tensors import assert_close, each_float, normal, put, relative_error, run, scattered, wide


def q4_k_block(d, dmin, scales, quants):
    return np.float16([d, dmin]).tobytes() + bytes(scales) + bytes(quants)


def dequantized(device, raw):
    return frit.dequantize(blocks.to_tensor(device, "q4_k", raw, (256,))).numpy()


def test_a_q4_k_byte_holds_values_32_apart(device):
    values = dequantized(device, q4_k_block(1, 0, [1] * 4 + [0] * 4 + [1] * 4, [0x21] + [0] * 127))
    assert (values[0], values[32], values[16]) == (1, 2, 0)


def test_q4_k_packs_its_later_scales_in_nibbles(device):
    assert dequantized(device, q4_k_block(1, 1, [0] * 8 + [0x21, 0, 0, 0], [0x33] * 128))[128] == 1


@blocks.every_format
@pytest.mark.parametrize("packed", [False, True])
def test_random_bytes_decode_as_the_gguf_package_does(device, kind, packed):
    shape = (19, 1280 + gguf.GGML_QUANT_SIZES[blocks.ggml_type(kind)][0] % 256)
    raw = blocks.random_blocks(kind, shape, any_finite_scale=True)
    weight = blocks.to_tensor(device, kind, raw, shape)
    weight = frit.pack(weight) if packed else weight
    expected = gguf.dequantize(raw, blocks.ggml_type(kind))
    np.testing.assert_array_equal(run(frit.dequantize, weight), expected)
    assert_close(run(frit.dequantize, weight, dtype=frit.bfloat16), expected, f32_steps=0)
    np.testing.assert_array_equal(run(frit.to_blocks, weight), raw)


def test_mxfp4_has_every_exponent():
    raw = np.full((256, 17), 0x91, np.uint8)
    raw[:, 0] = range(256)
    values = frit.dequantize(blocks.to_tensor("cpu", "mxfp4", raw, (256, 32))).numpy()
    np.testing.assert_array_equal(values, gguf.dequantize(raw, blocks.ggml_type("mxfp4")))


@each_format
def test_blocks_slice_by_rows_and_by_whole_blocks(device, kind):
    raw = blocks.random_blocks(kind, (2, 20, 768))
    weight, values = blocks.to_tensor(device, kind, raw, (2, 20, 768)), gguf.dequantize(raw, blocks.ggml_type(kind))
    part = weight[:, ::-3, 256:]
    np.testing.assert_array_equal(frit.dequantize(part.to("cpu").to(device)).numpy(), values[:, ::-3, 256:])
    np.testing.assert_array_equal(frit.dequantize(frit.pack(frit.pack(weight[1]))[8:19]).numpy(), values[1, 8:19])
    np.testing.assert_array_equal(frit.dequantize(frit.unpack(frit.pack(part[0]))).numpy(), values[0, ::-3, 256:])
    with pytest.raises(ValueError, match="cuts through"):
        weight[..., 5:]
    with pytest.raises(ValueError, match="packed"):
        frit.pack(weight[0])[3:]


@each_weight
@each_float
@pytest.mark.parametrize("packed", [False, True])
def test_embedding_gathers_rows(device, kind, dtype, packed):
    table, values = blocks.weight(device, kind, (21, 512), packed=packed)
    ids = np.int32([[20, 0, 7], [7, 8, 15]])
    actual = run(frit.embedding, scattered(device, ids), table, dtype=frit.DType[dtype.name])
    np.testing.assert_array_equal(wide(actual), wide(values[ids].astype(np.float32).astype(dtype)))


@each_weight
@pytest.mark.parametrize("bad", [21, -1, 2**32])
def test_an_id_out_of_range_is_reported_once(device, kind, bad):
    table, values = blocks.weight(device, kind, (21, 256))
    with pytest.raises(ValueError, match=f"embedding: id {bad} is out of range"):
        frit.embedding(put(device, np.int64([1, bad])), table).numpy()
    np.testing.assert_array_equal(wide(frit.embedding(put(device, np.int64([3])), table).numpy()), values[[3]])


@each_float
@pytest.mark.parametrize("kind", ["q4_0", "q5_0", "q5_1", "q8_0"])
def test_quantize_writes_what_the_gguf_package_does(device, dtype, kind):
    x = normal((19, 96), dtype)
    x[3] = 0
    ggml_type = blocks.ggml_type(kind)
    ours = frit.to_blocks(frit.quantize(scattered(device, x), getattr(frit, kind))).numpy()
    theirs = gguf.quantize(x.astype(np.float32), ggml_type)
    # A value midway between two quants may go either way, and is then as far from both.
    errors = [np.abs(gguf.dequantize(raw, ggml_type) - wide(x)) for raw in (ours, theirs)]
    np.testing.assert_allclose(*errors, atol=np.abs(wide(x)).max() * 2**-10)


@pytest.mark.parametrize(("kind", "group", "steps"), [("q4_k", 32, 15), ("q5_k", 32, 31), ("q6_k", 16, 31)])
@pytest.mark.parametrize("scale", [0.02, 300])
def test_the_k_formats_beat_plain_rounding(device, kind, group, steps, scale):
    x = normal((19, 512), scale=scale)
    x[3], x[4] = 0, np.abs(x[4])
    raw = frit.to_blocks(frit.quantize(put(device, x), getattr(frit, kind))).numpy()
    groups = wide(x).reshape(-1, group)
    least = np.minimum(groups.min(1, keepdims=True), 0) * (kind != "q6_k")
    step = np.maximum(np.abs(groups - least).max(1, keepdims=True) / steps, 1e-30)
    plain = np.round((groups - least) / step) * step + least
    assert relative_error(gguf.dequantize(raw, blocks.ggml_type(kind)), x) < relative_error(plain, groups)


@pytest.mark.parametrize("kind", ["q4_0", "q5_0", "q5_1", "q8_0", "q4_k", "q5_k", "q6_k"])
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_quantize_does_not_hide_a_special_value(device, kind, special):
    x = normal((2, 256))
    x[0, 5] = special
    values = frit.dequantize(frit.quantize(put(device, x), getattr(frit, kind))).numpy()
    assert not np.isfinite(values[0, 5])
    assert np.isfinite(values[1]).all()
