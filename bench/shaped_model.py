"""Write a GGUF file, or for FP8 a Hugging Face folder, with a well-known model's shapes and random weights.

Speed depends on shapes and formats, not on values, so this stands in for a download.
"""

import argparse
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import gguf
import ml_dtypes
import numpy as np
import numpy.typing as npt
from gguf import GGMLQuantizationType as Kind


@dataclass(frozen=True)
class Sizes:
    title: str
    family: str
    layers: int
    width: int
    hidden: int
    vocabulary: int
    heads: int = 32
    kv_heads: int = 8
    head_dim: int = 128
    tied: bool = False
    experts: int = 0
    chosen: int = 0


MODELS = {
    "1b": Sizes("Llama 1B", "llama", 16, 2048, 8192, 128_256, head_dim=64, tied=True),
    "8b": Sizes("Llama 8B", "llama", 32, 4096, 14_336, 128_256),
    "qwen2.5-7b": Sizes("Qwen2.5 7B", "qwen2", 28, 3584, 18_944, 152_064, heads=28, kv_heads=4),
    "qwen3-0.6b": Sizes("Qwen3 0.6B", "qwen3", 28, 1024, 3072, 151_936, heads=16, tied=True),
    "qwen3-8b": Sizes("Qwen3 8B", "qwen3", 36, 4096, 12_288, 151_936),
    "qwen3-30b-a3b": Sizes("Qwen3 30B-A3B", "qwen3moe", 48, 2048, 768, 151_936, kv_heads=4, experts=128, chosen=8),
}
FORMATS = {
    "q4_k_m": Kind.Q4_K,
    "q4_0": Kind.Q4_0,
    "iq4_xs": Kind.IQ4_XS,
    "q8_0": Kind.Q8_0,
    "f16": Kind.F16,
    "bf16": Kind.BF16,
}
# The f16 factors of a block, by their place in it. They centre the weights, with a deviation near 0.02.
FACTORS = {
    Kind.Q4_K: {0: 8e-5, 1: 6e-4},
    Kind.Q6_K: {-1: 1.5e-5},
    Kind.Q4_0: {0: 4e-3},
    Kind.Q8_0: {0: 3e-4},
    Kind.IQ4_XS: {0: 1.6e-5},
}
FOLDER_NAMES = {
    "token_embd": "model.embed_tokens",
    "output": "lm_head",
    "output_norm": "model.norm",
    "attn_norm": "input_layernorm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate_inp": "mlp.gate",
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"},
    **{f"attn_{part}_norm": f"self_attn.{part}_norm" for part in "qk"},
    **{f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")},
    **{f"ffn_{part}_exps": f"mlp.experts.{{}}.{part}_proj" for part in ("gate", "up", "down")},
}
ELEMENT_BYTES = {"F8_E4M3": 1, "BF16": 2, "F32": 4}


class Stored(NamedTuple):
    name: str
    shape: tuple[int, ...]
    kind: Kind = Kind.F32


def layer_tensors(model: Sizes, usual: Kind, finer: Kind) -> Iterator[Stored]:
    queries, keys = model.heads * model.head_dim, model.kv_heads * model.head_dim
    for part, rows, kind in [("q", queries, usual), ("k", keys, usual), ("v", keys, finer)]:
        yield Stored(f"attn_{part}.weight", (rows, model.width), kind)
        if model.family == "qwen2":
            yield Stored(f"attn_{part}.bias", (rows,))
        if model.family.startswith("qwen3") and part != "v":
            yield Stored(f"attn_{part}_norm.weight", (model.head_dim,))
    yield Stored("attn_output.weight", (model.width, queries), usual)
    yield from (Stored(f"{part}_norm.weight", (model.width,)) for part in ("attn", "ffn"))
    suffix, stack = ("_exps", [model.experts]) if model.experts else ("", [])
    if model.experts:
        yield Stored("ffn_gate_inp.weight", (model.experts, model.width))
    yield from (
        Stored(f"ffn_{part}{suffix}.weight", (*stack, model.hidden, model.width), usual) for part in ("gate", "up")
    )
    yield Stored(f"ffn_down{suffix}.weight", (*stack, model.width, model.hidden), finer)


def tensors(model: Sizes, usual: Kind) -> Iterator[Stored]:
    """In the formats that llama-quantize picks."""
    output = Kind.Q6_K if usual in (Kind.Q4_K, Kind.Q4_0, Kind.IQ4_XS) else usual
    yield Stored("token_embd.weight", (model.vocabulary, model.width), output if model.tied else usual)
    if not model.tied:
        yield Stored("output.weight", (model.vocabulary, model.width), output)
    yield Stored("output_norm.weight", (model.width,))
    first, last = model.layers // 8, 7 * model.layers // 8
    plain_layers = set(range(first, last)) - set(range(first + 2, last, 3))
    for layer in range(model.layers):
        finer = Kind.Q6_K if usual == Kind.Q4_K and layer not in plain_layers else usual
        yield from (each._replace(name=f"blk.{layer}.{each.name}") for each in layer_tensors(model, usual, finer))


@cache
def random_blocks(kind: Kind, gain: int) -> npt.NDArray[np.uint8]:
    """Their count is prime, so that rows which are cut from them in a circle all differ."""
    rng = np.random.default_rng(0)
    size = gguf.GGML_QUANT_SIZES[kind][1]
    if kind not in FACTORS:
        return gguf.quantize(rng.normal(0, 0.02 * gain, (1_000_003, 1)), kind).view(np.uint8)
    blocks = rng.integers(0, 256, (65_537, size), np.uint8)
    signs = rng.choice([-gain, gain], len(blocks))
    for place, factor in FACTORS[kind].items():
        blocks.view(np.float16)[:, place] = signs * factor
    return blocks


def values(tensor: Stored, rng: np.random.Generator) -> npt.NDArray[np.uint8]:
    if tensor.name.endswith("norm.weight"):
        return np.ones(tensor.shape, np.float32).view(np.uint8)
    # Unless embeddings are large, random layers make all tokens alike, and they choose the same experts.
    blocks = random_blocks(tensor.kind, 200 if tensor.name == "token_embd.weight" else 1)
    shape = gguf.quant_shape_to_byte_shape(tensor.shape, tensor.kind)
    return np.resize(np.roll(blocks, rng.integers(len(blocks)), 0), shape)


def add_vocabulary(writer: gguf.GGUFWriter, size: int, tokenizer: Path) -> None:
    """From a byte-level BPE of Llama 3's kind. Its last token ends a text."""
    content = json.loads(tokenizer.read_bytes())
    added = {each["id"]: each["content"] for each in content["added_tokens"]}
    texts = {number: text for text, number in content["model"]["vocab"].items()} | added
    kinds = dict.fromkeys(texts, gguf.TokenType.NORMAL) | dict.fromkeys(added, gguf.TokenType.CONTROL)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list([texts.get(number, f"[PAD{number}]") for number in range(size)])
    writer.add_token_types([kinds.get(number, gguf.TokenType.UNUSED) for number in range(size)])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in content["model"]["merges"]])
    writer.add_bos_token_id(min(added))
    writer.add_eos_token_id(max(added))


def write(model: Sizes, usual: Kind, path: Path, tokenizer: Path | None = None) -> None:
    writer = gguf.GGUFWriter(path, model.family)
    counts = {
        "block_count": model.layers,
        "context_length": 131_072,
        "embedding_length": model.width,
        "feed_forward_length": model.hidden,
        "attention.head_count": model.heads,
        "attention.head_count_kv": model.kv_heads,
        "attention.key_length": model.head_dim,
        "attention.value_length": model.head_dim,
        "vocab_size": model.vocabulary,
    }
    if model.experts:
        counts |= {
            "expert_count": model.experts,
            "expert_used_count": model.chosen,
            "expert_feed_forward_length": model.hidden,
        }
    for key, number in counts.items():
        writer.add_uint32(f"{model.family}.{key}", number)
    writer.add_rope_freq_base(5e5)
    writer.add_layer_norm_rms_eps(1e-5)
    if tokenizer:
        add_vocabulary(writer, model.vocabulary, tokenizer)
    else:
        writer.add_tokenizer_model("none")
    for each in tensors(model, usual):
        shape = gguf.quant_shape_to_byte_shape(each.shape, each.kind)
        writer.add_tensor_info(each.name, shape, np.dtype(np.uint8), math.prod(shape), each.kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    rng = np.random.default_rng(0)
    for each in tensors(model, usual):
        writer.write_tensor_data(values(each, rng))
    writer.close()


def folder_tensors(model: Sizes) -> Iterator[tuple[str, tuple[int, ...]]]:
    for each in tensors(model, Kind.BF16):
        *place, part, ending = each.name.split(".")
        name = (f"model.layers.{place[1]}." if place else "") + FOLDER_NAMES[part] + f".{ending}"
        if "{}" in name:
            yield from ((name.format(expert), each.shape[1:]) for expert in range(model.experts))
        else:
            yield name, each.shape


def write_fp8(model: Sizes, folder: Path) -> None:
    """The layers' matrices are e4m3 with a scale for each 128 by 128, and the rest is bf16."""
    rng = np.random.default_rng(0)
    codes = rng.normal(0, 80, 1_000_003).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
    stored: list[tuple[str, str, tuple[int, ...], npt.NDArray[np.uint8]]] = []
    for name, shape in folder_tensors(model):
        if name.endswith("proj.weight"):
            grid = tuple(math.ceil(extent / 128) for extent in shape)
            scales = rng.uniform(2e-4, 3e-4, grid).astype(np.float32).view(np.uint8)
            stored += [(name, "F8_E4M3", shape, codes), (f"{name}_scale_inv", "F32", grid, scales)]
        elif name.endswith("norm.weight"):
            stored.append((name, "F32", shape, np.ones(1, np.float32).view(np.uint8)))
        else:
            stored.append((name, "BF16", shape, random_blocks(Kind.BF16, 200 if "embed" in name else 1)))
    header, end = {}, 0
    for name, dtype, shape, _ in stored:
        start, end = end, end + math.prod(shape) * ELEMENT_BYTES[dtype]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": (start, end)}
    folder.mkdir(exist_ok=True)
    with (folder / "model.safetensors").open("wb") as file:
        text = json.dumps(header).encode()
        file.write(len(text).to_bytes(8, "little") + text)
        for _, dtype, shape, drawn in stored:
            elements = drawn.reshape(-1, ELEMENT_BYTES[dtype])
            file.write(np.resize(np.roll(elements, rng.integers(len(elements)), 0), (*shape, elements.shape[1])).data)
    config = {
        "model_type": model.family.replace("moe", "_moe"),
        "num_hidden_layers": model.layers,
        "max_position_embeddings": 131_072,
        "hidden_size": model.width,
        "intermediate_size": model.hidden,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.kv_heads,
        "head_dim": model.head_dim,
        "tie_word_embeddings": model.tied,
        "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
    }
    if model.experts:
        config |= {
            "num_experts": model.experts,
            "num_experts_per_tok": model.chosen,
            "moe_intermediate_size": model.hidden,
        }
    (folder / "config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=MODELS)
    parser.add_argument("path", type=Path)
    parser.add_argument("--format", choices=[*FORMATS, "fp8"], default="q4_k_m")
    parser.add_argument("--vocabulary", type=Path, help="a tokenizer.json for the GGUF file, which otherwise has none")
    arguments = parser.parse_args()
    if arguments.format == "fp8":
        write_fp8(MODELS[arguments.shape], arguments.path)
    else:
        write(MODELS[arguments.shape], FORMATS[arguments.format], arguments.path, arguments.vocabulary)
