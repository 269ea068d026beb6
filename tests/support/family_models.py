"""Small models of the families that go beyond Llama's layout. fixtures/record_families.py records their tensors'
shapes, transformers' logits, and the GGUF files of llama.cpp's converter."""

import json
import math
import zlib
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from .byte_pairs import tokenizer_json
from .tiny_models import CHATML, SHARED

FIXTURE = Path(__file__).parents[1] / "fixtures/families.npz"
SIZES = SHARED | {"pad_token_id": 0, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 4, "head_dim": 32}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 600, "rms_norm_eps": 1e-5}
YARN = {"rope_type": "yarn", "rope_theta": 5000.0, "factor": 4.0, "original_max_position_embeddings": 150}
WINDOWS = {"sliding_window": 100, "layer_types": ["sliding_attention", "full_attention"] * 2}

QWEN = SIZES | {"linear_key_head_dim": 32, "linear_value_head_dim": 32, "linear_conv_kernel_dim": 4}
QWEN |= {"linear_num_key_heads": 2, "linear_num_value_heads": 6, "mtp_num_hidden_layers": 0}
QWEN["rope_parameters"] = {"rope_type": "default", "rope_theta": 9000.0, "partial_rotary_factor": 0.25}
QWEN["rope_parameters"] |= {"mrope_section": [2, 1, 1], "mrope_interleaved": True}
GEMMA4 = SIZES | WINDOWS | {"model_type": "gemma4_text", "global_head_dim": 64, "final_logit_softcapping": 3.0}
GEMMA4 |= {"hidden_size_per_layer_input": 0, "num_kv_shared_layers": 0, "vocab_size_per_layer_input": 400}
GEMMA4["rope_parameters"] = {
    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 9000.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 700.0},
}
GPT_OSS = SIZES | {"model_type": "gpt_oss", "sliding_window": 100, "num_local_experts": 4, "num_experts_per_tok": 2}
GPT_OSS["rope_parameters"] = YARN | {"truncate": False}
LATENT = {key: value for key, value in SIZES.items() if key != "head_dim"} | {"num_key_value_heads": 4}
LATENT |= {"kv_lora_rank": 64, "qk_rope_head_dim": 32, "qk_nope_head_dim": 32, "v_head_dim": 64, "norm_topk_prob": True}
LATENT |= {"n_routed_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "n_shared_experts": 1}
LATENT |= {"first_k_dense_replace": 1, "scoring_func": "sigmoid", "num_hidden_layers": 3}

CONFIGS = {
    "qwen3_5": QWEN | {"model_type": "qwen3_5_text"},
    "qwen3_5_moe": QWEN
    | {"model_type": "qwen3_5_moe_text", "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    | {"shared_expert_intermediate_size": 64, "layer_types": ["full_attention", "linear_attention"] * 2},
    "gemma3": SIZES
    | {"model_type": "gemma3_text", "num_hidden_layers": 6, "sliding_window": 100, "query_pre_attn_scalar": 32}
    | {"rope_theta": 9000.0, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "gemma4": GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
    "gemma4_moe": GEMMA4
    | {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 32},
    "gemma4_e": GEMMA4 | {"hidden_size_per_layer_input": 32, "num_kv_shared_layers": 2, "use_double_wide_mlp": True},
    "gpt_oss": GPT_OSS,
    "gpt_oss_mxfp4": GPT_OSS | {"quantization_config": {"quant_method": "mxfp4"}},
    "deepseek_v3": LATENT
    | {"model_type": "deepseek_v3", "q_lora_rank": 32, "n_group": 4, "topk_group": 2, "routed_scaling_factor": 2.5}
    | {"rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}},
    "glm4_moe_lite": LATENT
    | {"model_type": "glm4_moe_lite", "q_lora_rank": None, "routed_scaling_factor": 1.8, "rope_theta": 9000.0},
    "ministral3": SIZES
    | {"model_type": "ministral3", "num_hidden_layers": 2}
    | {"rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.5}},
    "lfm2": {key: value for key, value in SIZES.items() if key not in ("head_dim", "rms_norm_eps")}
    | {"model_type": "lfm2", "num_attention_heads": 2, "num_key_value_heads": 1, "norm_eps": 1e-5, "conv_L_cache": 3}
    | {"block_ff_dim": 130, "block_multiple_of": 32, "block_auto_adjust_ff_dim": True, "block_ffn_dim_multiplier": 1.0}
    | {"layer_types": ["conv", "conv", "full_attention", "conv"], "rope_theta": 9000.0},
}
DENSE = [name for name in CONFIGS if name != "gpt_oss_mxfp4"]


@cache
def recorded():
    return np.load(FIXTURE)


def values_of(name, shape, config):
    """They repeat with a prime period, so that the recorded GGUF files compress well."""
    drawn = np.resize(np.roll(np.random.RandomState(1).normal(size=1009), zlib.crc32(name.encode())), math.prod(shape))
    if name.endswith(("_blocks", "_scales")):
        return (
            (np.abs(drawn) * 1000 % 256 if name.endswith("_blocks") else 121 + (drawn > 0))
            .astype(np.uint8)
            .reshape(shape)
        )
    adds_one = config["model_type"].startswith(("qwen", "gemma3")) and "linear_attn" not in name
    if name.endswith("A_log"):
        centre, spread = -2, 1
    elif "norm" in name or "scal" in name:
        centre, spread = 0 if adds_one else 1, 0.2
    else:
        centre, spread = 0, 0.4 if len(shape) == 1 or "conv1d" in name or "conv.conv" in name else 0.1
    return (centre + spread * drawn).astype(np.float32).reshape(shape)


def weights(name, shapes=None):
    shapes = shapes or json.loads(recorded()[f"{name} shapes"].item())
    return {key: values_of(key, shape, CONFIGS[name]) for key, shape in shapes.items()}


def write_folder(folder, name, tensors=None, config=None):
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors or weights(name), folder / "model.safetensors", metadata={"format": "pt"})
    files = {"config": config or CONFIGS[name], "tokenizer": tokenizer_json("smollm")}
    for file, content in (files | {"tokenizer_config": {"chat_template": CHATML}}).items():
        (folder / f"{file}.json").write_text(json.dumps(content))
    return folder


def write_gguf(path, name):
    recorded()[f"{name} gguf"].tofile(path)
    return path
