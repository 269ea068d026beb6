"""Writes the small embedding models and rerankers with the gguf package, laid out as llama.cpp's converter does."""

import gguf
import numpy as np

from . import gguf_export
from .tiny_embedders import LAYERS, NO, YES

RERANK_TEMPLATE = "".join(
    f"<|im_start|>{role}\n{content}<|im_end|>\n"
    for role, content in {"system": "query: ", "query": "{query}", "document": "{document}"}.items()
)


def add_encoder(writer, files):
    config, tokenizer = files["config.json"], files["tokenizer.json"]
    is_bert = config["model_type"] == "bert"
    writer.add_context_length(config["max_position_embeddings"] - (0 if is_bert else 2))
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_tokenizer_model("bert" if is_bert else "t5")
    if is_bert:
        tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
        tokens[5:] = [token[2:] if token.startswith("##") else f"▁{token}" for token in tokens[5:]]
    else:
        tokens, scores = zip(*tokenizer["model"]["vocab"])
        writer.add_token_scores(scores)
        writer.add_add_space_prefix(True)
        writer.add_remove_extra_whitespaces(True)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL] * 5 + [gguf.TokenType.NORMAL] * (len(tokens) - 5))
    writer.add_bos_token_id(2 if is_bert else 0)
    writer.add_eos_token_id(3 if is_bert else 2)
    writer.add_unk_token_id(1 if is_bert else 3)
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)
    writer.add_add_sep_token(not is_bert)
    if "id2label" in config:
        writer.add_classifier_output_labels(["LABEL_0"])
    for name, values in files["model.safetensors"].items():
        name = name.removeprefix("bert.").removeprefix("roberta.")
        name = name.replace("classifier", "classifier.out_proj") if is_bert else name
        if "pooler" not in name:
            yield name, values[2:] if "position" in name and not is_bert else values


def add_qwen3(writer, files):
    config, tokenizer = files["config.json"], files["tokenizer.json"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(tokens := list(tokenizer["model"]["vocab"]))
    writer.add_token_types([gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.NORMAL] * (len(tokens) - 3))
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_eos_token_id(0)
    writer.add_add_eos_token("post_processor" in tokenizer)
    for name, values in files["model.safetensors"].items():
        if name == "lm_head.weight":
            writer.add_classifier_output_labels(["yes", "no"])
            writer.add_chat_template([{"name": "rerank", "template": RERANK_TEMPLATE + "<|im_start|>assistant\n"}])
            writer.add_tensor("cls.output.weight", values[[YES, NO]])
        else:
            yield name, values


def export(files, path, pooling=None, squeezes=False):
    """llama-quantize and older converters squeeze a matrix of one row into a vector."""
    config = files["config.json"]
    architecture = "qwen3" if config["model_type"] == "qwen3" else "bert"
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    if pooling:
        writer.add_pooling_type(gguf.PoolingType[pooling])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], LAYERS)
    for name, values in (add_encoder if architecture == "bert" else add_qwen3)(writer, files):
        is_row = squeezes and values.shape[:-1] == (1,)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), np.squeeze(values) if is_row else values)
    gguf_export.finish(writer)
    return path
