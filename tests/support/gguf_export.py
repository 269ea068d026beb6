"""Writes a Hugging Face folder as GGUF, with the gguf package."""

import json
import re

import gguf
import ml_dtypes  # noqa: F401  It lets safetensors load bf16.
import numpy as np
from safetensors.numpy import load_file


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_sizes(writer, config):
    if config["model_type"] == "mixtral":
        writer.add_expert_count(config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])
    if "partial_rotary_factor" in config:
        writer.add_rope_dimension_count(int(64 * config["partial_rotary_factor"]))
    if config["model_type"] != "gpt2":
        keys = [
            "num_hidden_layers",
            "hidden_size",
            "intermediate_size",
            "num_attention_heads",
            "max_position_embeddings",
        ]
        layers, width, hidden, heads, context = map(config.get, keys)
        writer.add_head_count_kv(config["num_key_value_heads"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_freq_base(config["rope_theta"])
    else:
        layers, width, heads, context = map(config.get, ["n_layer", "n_embd", "n_head", "n_positions"])
        hidden = 4 * width
        writer.add_layer_norm_eps(1e-5)
    writer.add_block_count(layers)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_head_count(heads)
    writer.add_context_length(context)
    return layers, width // heads


def add_vocabulary(writer, folder, config):
    file = json.loads((folder / "tokenizer.json").read_text())
    tokens = {number: text for text, number in file["model"]["vocab"].items()}
    types = dict.fromkeys(tokens, gguf.TokenType.NORMAL)
    for added in file["added_tokens"]:
        types[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    numbers = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if file["pre_tokenizer"]["type"] == "Sequence" else "gpt-2")
    writer.add_token_list([tokens.get(number, f"[PAD{number}]") for number in numbers])
    writer.add_token_types([types.get(number, gguf.TokenType.UNUSED) for number in numbers])
    writer.add_token_merges(file["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := json.loads((folder / "tokenizer_config.json").read_text()).get("chat_template"):
        writer.add_chat_template(template)


def with_stacked_experts(tensors):
    groups = {}
    for name in sorted(tensors):
        groups.setdefault(
            re.sub(r"model\.(.*)block_sparse_moe\.experts\.\d", r"\1feed_forward.experts", name), []
        ).append(tensors[name])
    return {name: np.stack(group) if "experts" in name else group[0] for name, group in groups.items()}


def export(folder, path, kind="f32", edit=lambda writer: None, **options):
    config = json.loads((folder / "config.json").read_text())
    architecture = config["model_type"].replace("mixtral", "llama")
    writer = gguf.GGUFWriter(path, architecture, **options)
    layers, head_dim = add_sizes(writer, config)
    add_vocabulary(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], layers)
    for name, stored in with_stacked_experts(load_file(folder / "model.safetensors")).items():
        if name.endswith(".attn.bias"):  # GPT-2's causal mask
            continue
        prefix = "transformer." if architecture == "gpt2" and not name.startswith("transformer.") else ""
        target = names.get_name(prefix + name, try_suffixes=(".weight", ".bias"))
        values = stored.astype(np.float32)
        if architecture == "gpt2" and target.startswith("blk"):
            values = values.T
        if target.endswith(("attn_q.weight", "attn_k.weight")):  # GGUF's rotary pairs are neighbours.
            values = values.reshape(-1, 2, head_dim // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        plain = values.ndim == 1 or target.startswith("position_embd") or "ffn_gate_inp" in target
        ggml_type = gguf.GGMLQuantizationType["F32" if plain else kind.upper()]
        writer.add_tensor(target, gguf.quantize(np.ascontiguousarray(values), ggml_type), raw_dtype=ggml_type)
    edit(writer)
    finish(writer)
    return path
