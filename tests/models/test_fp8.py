"""FP8 checkpoints."""

import json

import gguf
import numpy as np
import pytest

import frit
from support import fp8_models, gguf_export, tiny_models
from support.fp8_models import DIALECTS, FLOAT8, IDS, compressed_tensors, usual_dialect, write_folder
from support.sessions import stepwise_logits
from support.tensors import E4M3, E5M2, relative_error

# The cache is f16, and a GPU rounds the inputs of products to that too.
ERROR = 4e-3
DOWN = "model.layers.1.mlp.down_proj"


def last_logits(source, device="cpu", **options):
    return stepwise_logits(frit.Model.load(source, device, **options), IDS, len(IDS) - 1)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_gives_the_logits_of_transformers(tmp_path, recorded_float8, dialect):
    tensors = fp8_models.weights("llama", dialect)
    tensors |= {f"{DOWN}.input_scale": np.array(0.1, np.float32), "model.layers.0.self_attn.k_scale": np.float32([2])}
    folder = write_folder(tmp_path, "llama", dialect, tensors)
    for shared in (False, True):
        assert (
            relative_error(last_logits(folder, shared=shared), recorded_float8[f"llama {DIALECTS[dialect][0]}"]) < ERROR
        )


@pytest.mark.parametrize(("architecture", "tile"), [("llama", "block"), ("qwen3_moe", "block"), ("phi3", "row")])
def test_fp8_weights_stay_in_8_bits_on_every_device(device, tmp_path, recorded_float8, architecture, tile):
    if "software" in device.features:
        pytest.skip("software Vulkan runs only the products")
    folder = write_folder(tmp_path, architecture, usual_dialect(tile))
    assert relative_error(last_logits(folder, device), recorded_float8[f"{architecture} {tile}"]) < ERROR
    stored = [
        each for name, each in fp8_models.weights(architecture, usual_dialect(tile)).items() if "scale" not in name
    ]
    expected = sum(each.size // 128 * 132 if each.dtype == E4M3 else each.nbytes for each in stored)
    assert frit.Model.load(folder, device).weight_bytes == expected


def test_rows_that_hold_no_whole_blocks_are_widened_to_bf16(tmp_path, recorded_float8):
    folder = write_folder(tmp_path, "mistral", "fbgemm_fp8")
    assert relative_error(last_logits(folder), recorded_float8["mistral row"]) < 2**-7


def test_modelopt_may_keep_its_settings_in_a_file_of_their_own(tmp_path, recorded_float8):
    folder = write_folder(tmp_path, "llama", "modelopt", quantization_config=tiny_models.LEFT_OUT)
    with pytest.raises(
        ValueError, match=r"_proj.weight: it has dtype f8_e4m3, but config.json has no quantization_conf"
    ):
        frit.Model.load(folder)
    settings = {"quant_algo": "FP8", "kv_cache_quant_algo": None, "exclude_modules": ["lm_head"]}
    (folder / "hf_quant_config.json").write_text(json.dumps({"producer": {}, "quantization": settings}))
    assert relative_error(last_logits(folder), recorded_float8["llama tensor"]) < ERROR


@pytest.mark.parametrize("architecture", ["llama", "qwen3_moe"])
def test_convert_writes_the_values_of_an_fp8_checkpoint(tmp_path, recorded_float8, architecture):
    frit.convert(write_folder(tmp_path, architecture, "fp8"), tmp_path / "model.gguf", quant="f32")
    assert relative_error(last_logits(tmp_path / "model.gguf"), recorded_float8[f"{architecture} block"]) < 1e-4


def test_a_gguf_may_hold_e4m3_and_scales(tmp_path, recorded_float8, monkeypatch):
    """llama.cpp's converter keeps the codes where each tensor has one scale. The gguf package cannot write them yet."""
    tensors, add_tensor = fp8_models.weights("llama", "modelopt"), gguf.GGUFWriter.add_tensor
    scales = {name.removesuffix("_scale"): tensors.pop(name) for name in list(tensors) if name.endswith("_scale")}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)
    scales = {names.get_name(name, try_suffixes=[".weight"]): scale for name, scale in scales.items()}

    def add_as_e4m3(writer, name, values, raw_dtype):
        if name not in scales:
            return add_tensor(writer, name, values, raw_dtype=raw_dtype)
        add_tensor(writer, name.replace(".weight", ".scale"), scales[name].reshape(1))
        return add_tensor(writer, name, values.astype(E4M3).view(np.int8), raw_dtype=43)

    monkeypatch.setattr(gguf.GGUFWriter, "add_tensor", add_as_e4m3)
    folder = write_folder(tmp_path, "llama", "modelopt", {name: np.float32(each) for name, each in tensors.items()})
    frit.convert(gguf_export.export(folder, tmp_path / "fp8.gguf"), tmp_path / "f32.gguf", quant="f32")
    for name in ("fp8.gguf", "f32.gguf"):
        assert relative_error(last_logits(tmp_path / name), recorded_float8["llama tensor"]) < ERROR


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"quant_method": "fp8", "fmt": "e5m2"}, 'fmt = "e5m2"'),
        ({"quant_method": "fp8", "weight_block_size": [1, 32]}, r"weight_block_size = \[1,32\]"),
        ({"quant_method": "fp8", "weight_block_size": "large"}, 'weight_block_size = "large"'),
        ({"quant_method": "fp8", "expert_dtype": "fp4"}, 'expert_dtype = "fp4"'),
        ({"quant_method": "fbgemm_fp8", "rotation": "hadamard"}, 'rotation = "hadamard"'),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, 'quant_algo = "NVFP4"'),
        (compressed_tensors({}) | {"format": "pack-quantized"}, 'format = "pack-quantized"'),
        (compressed_tensors({}) | {"transform_config": {"config_groups": {}}}, "transform_config = "),
        (compressed_tensors({}) | {"kv_cache_scheme": FLOAT8 | {"num_bits": 4}}, "kv_cache_scheme.num_bits = 4"),
        (compressed_tensors({"symmetric": False}), "config_groups.group_0.weights.symmetric = false"),
        (compressed_tensors({"type": "int"}), 'config_groups.group_0.weights.type = "int"'),
        (compressed_tensors({}, output_activations=FLOAT8), "config_groups.group_0.output_activations = "),
    ],
)
def test_a_setting_that_is_not_followed_is_refused_by_name(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(tiny_models.LLAMA | {"quantization_config": config}))
    with pytest.raises(ValueError, match=f"quantization_config.{message}.*is not supported"):
        frit.Model.load(tmp_path)


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        ("weight_scale_inv", None, "weight: it has dtype f8_e4m3, but neither"),
        ("weight_scale_inv", np.transpose, r"weight: its scales have shape \[3, 2\], expected \[2, 3\] or"),
        ("weight_scale_inv", np.uint8, "weight: its scales have dtype u8"),
        ("weight_scale_inv", lambda scales: scales * np.nan, "weight_scale_inv holds NaN"),
        ("weight", np.float32, "weight_scale_inv is not supported"),
        ("weight", lambda codes: codes.astype(np.float32).astype(E5M2), "weight has dtype f8_e5m2"),
    ],
)
def test_a_weight_and_its_scales_must_fit(tmp_path, ending, change, message):
    tensors = fp8_models.weights("llama", "fp8")
    old = tensors.pop(f"{DOWN}.{ending}")
    tensors |= {f"{DOWN}.{ending}": change(old).copy()} if change else {}
    with pytest.raises((ValueError, TypeError), match=f"tensor {DOWN}.{message}"):
        frit.Model.load(write_folder(tmp_path, "llama", "fp8", tensors))
