"""Write a Q4_K_M file with a well-known model's shapes and random weights.

Speed depends on shapes and formats, not on values, so this stands in for a download. It has no vocabulary.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass

import gguf
import numpy as np
import numpy.typing as npt
from gguf import GGMLQuantizationType as Kind


@dataclass(frozen=True)
class Sizes:
    layers: int
    width: int
    hidden: int
    tied: bool
    heads: int = 32
    kv_heads: int = 8
    vocabulary: int = 128_256


MODELS = {"1b": Sizes(16, 2048, 8192, tied=True), "8b": Sizes(32, 4096, 14_336, tied=False)}  # Llama 3.2 and 3.1


def matrices(model: Sizes) -> Iterator[tuple[str, int, int, Kind]]:
    """Name, rows, columns and format, as llama-quantize picks them."""
    yield "token_embd", model.vocabulary, model.width, Kind.Q6_K if model.tied else Kind.Q4_K
    if not model.tied:
        yield "output", model.vocabulary, model.width, Kind.Q6_K
    eighth, kv_rows = model.layers // 8, model.width // model.heads * model.kv_heads
    plain_layers = set(range(eighth, 7 * eighth)) - set(range(eighth + 2, 7 * eighth, 3))
    for layer in range(model.layers):
        finer = Kind.Q4_K if layer in plain_layers else Kind.Q6_K
        for part, rows, columns, kind in [
            ("attn_q", model.width, model.width, Kind.Q4_K),
            ("attn_k", kv_rows, model.width, Kind.Q4_K),
            ("attn_v", kv_rows, model.width, finer),
            ("attn_output", model.width, model.width, Kind.Q4_K),
            ("ffn_gate", model.hidden, model.width, Kind.Q4_K),
            ("ffn_up", model.hidden, model.width, Kind.Q4_K),
            ("ffn_down", model.width, model.hidden, finer),
        ]:
            yield f"blk.{layer}.{part}", rows, columns, kind


def random_matrix(rng: np.random.Generator, rows: int, columns: int, kind: Kind) -> npt.NDArray[np.uint8]:
    values, size = gguf.GGML_QUANT_SIZES[kind]
    halves = rng.bit_generator.random_raw(rows * columns // values * size // 8).view(np.float16).reshape(-1, size // 2)
    # Small factors of either sign keep the weights centred and the activations finite.
    signs = rng.choice(np.array([-1, 1], np.float16), (len(halves), 1))
    if kind == Kind.Q4_K:
        halves[:, :2] = signs * np.array([8e-5, 6e-4], np.float16)
    else:
        halves[:, -1:] = signs * np.float16(1.5e-5)
    return halves.view(np.uint8).reshape(rows, -1)


def write(model: Sizes, path: str) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    for key, number in {
        "block_count": model.layers,
        "context_length": 131_072,
        "embedding_length": model.width,
        "feed_forward_length": model.hidden,
        "attention.head_count": model.heads,
        "attention.head_count_kv": model.kv_heads,
        "vocab_size": model.vocabulary,
    }.items():
        writer.add_uint32(f"llama.{key}", number)
    writer.add_float32("llama.rope.freq_base", 5e5)
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", 1e-5)
    writer.add_tokenizer_model("none")
    rng = np.random.default_rng(0)
    for name in ["output", *(f"blk.{layer}.{part}" for layer in range(model.layers) for part in ("attn", "ffn"))]:
        writer.add_tensor(f"{name}_norm.weight", np.ones(model.width, np.float32))
    for name, rows, columns, kind in matrices(model):
        writer.add_tensor(f"{name}.weight", random_matrix(rng, rows, columns, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=MODELS)
    parser.add_argument("path")
    arguments = parser.parse_args()
    write(MODELS[arguments.shape], arguments.path)
