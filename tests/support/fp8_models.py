"""Small FP8 checkpoints, as each kind of publisher writes them. fixtures/record_float8.py records their logits."""

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn

from . import tiny_models

IDS = tiny_models.IDS[:20]
FLOAT8 = {"type": "float", "num_bits": 8}
# What shares a scale. A size of 0 stands for the whole axis.
TILES = {"block": (128, 128), "row": (1, 0), "tensor": (0, 0)}
# These sizes take the place of those of tiny_models, whose rows hold no whole blocks of 128.
WIDER = {288: 384, 96: 128, 576: 768}
# Mistral keeps its 288.
RECORDED = [("llama", "block"), ("llama", "row"), ("llama", "tensor"), ("qwen3_moe", "block"), ("phi3", "row")]
RECORDED += [("mistral", "row")]


def compressed_tensors(weights: dict, **more: object) -> dict:
    group = {"targets": ["Linear"], "weights": FLOAT8 | {"symmetric": True, "observer": "minmax"} | weights}
    config = {"quant_method": "compressed-tensors", "format": "float-quantized", "quantization_status": "compressed"}
    return config | {"config_groups": {"group_0": group | more}, "ignore": ["lm_head"], "sparsity_config": {}}


def modelopt(algorithm: str) -> dict:
    return {"quant_method": "modelopt", "quant_algo": algorithm, "kv_cache_scheme": FLOAT8, "producer": {"name": "x"}}


STATIC = {"input_activations": FLOAT8 | {"strategy": "tensor", "dynamic": False}}
# What shares a scale, the name of the scales and how they are stored, and `quantization_config`. The first with each
# tile is one that transformers reads without a GPU.
DIALECTS = {
    "fp8": (
        "block",
        "weight_scale_inv",
        np.asarray,
        {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]},
    ),
    "compressed-tensors by row": (
        "row",
        "weight_scale",
        lambda scales: scales.astype(bfloat16),
        compressed_tensors({"strategy": "channel"}),
    ),
    "compressed-tensors by tensor": ("tensor", "weight_scale", np.ravel, compressed_tensors({"strategy": "tensor"})),
    "compressed-tensors by block": (
        "block",
        "weight_scale",
        np.asarray,
        compressed_tensors({"strategy": "block", "block_structure": [128, 128]}, **STATIC),
    ),
    "fp8 by tensor": ("tensor", "weight_scale", np.squeeze, {"quant_method": "fp8", "activation_scheme": "static"}),
    "fbgemm_fp8": ("row", "weight_scale", np.asarray, {"quant_method": "fbgemm_fp8", "activation_scale_ub": 1200.0}),
    "modelopt": ("tensor", "weight_scale", np.squeeze, modelopt("FP8")),
    "modelopt by row": ("row", "weight_scale", np.ravel, modelopt("FP8_PER_CHANNEL_PER_TOKEN")),
    "modelopt by block": ("block", "weight_scale", lambda scales: scales[:, None, :, None], modelopt("FP8_PB_WO")),
}


def usual_dialect(tile: str) -> str:
    return next(name for name, dialect in DIALECTS.items() if dialect[0] == tile)


def weights(architecture: str, dialect: str) -> dict[str, np.ndarray]:
    """Scales differ by up to three times, so that a misplaced one shows. They all fit bf16."""
    tile, scale_name, stored, _ = DIALECTS[dialect]
    random, tensors = np.random.RandomState(2), {}
    for name, usual in tiny_models.shapes(architecture):
        shape = usual if architecture == "mistral" else tuple(WIDER.get(extent, extent) for extent in usual)
        values = random.normal(*((1, 0.2) if len(shape) == 1 else (0, 0.07)), shape).astype(np.float32)
        if name.endswith("_proj"):
            grid = [-(-extent // (side or extent)) for extent, side in zip(shape, TILES[tile], strict=True)]
            tensors[f"{name}.{scale_name}"] = stored(
                random.uniform(5e-4, 15e-4, grid).astype(bfloat16).astype(np.float32)
            )
            values = (values * 1000).astype(float8_e4m3fn)
        tensors[f"{name}.weight"] = values
    return tensors


def write_folder(folder, architecture: str, dialect: str, tensors: dict | None = None, **changes: object):
    sizes = {key: WIDER[size] for key, size in tiny_models.CONFIGS[architecture].items() if size in list(WIDER)}
    changes = {"quantization_config": DIALECTS[dialect][3]} | ({} if architecture == "mistral" else sizes) | changes
    return tiny_models.write_folder(folder, architecture, tensors or weights(architecture, dialect), **changes)
