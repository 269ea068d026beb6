"""The sizes of well-known models, and the settings and tensors that their GGUF files have."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import gguf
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
    expert_hidden: int = 0


MODELS = {
    "1b": Sizes("Llama 1B", "llama", 16, 2048, 8192, 128_256, head_dim=64, tied=True),
    "8b": Sizes("Llama 8B", "llama", 32, 4096, 14_336, 128_256),
    "qwen2.5-7b": Sizes("Qwen2.5 7B", "qwen2", 28, 3584, 18_944, 152_064, 28, 4),
    "qwen3-0.6b": Sizes("Qwen3 0.6B", "qwen3", 28, 1024, 3072, 151_936, 16, tied=True),
    "qwen3-8b": Sizes("Qwen3 8B", "qwen3", 36, 4096, 12_288, 151_936),
    "qwen3-30b-a3b": Sizes("Qwen3 30B-A3B", "qwen3moe", 48, 2048, 768, 151_936, 32, 4, 128, False, 128, 8, 768),
    "qwen3.5-9b": Sizes("Qwen3.5 9B", "qwen35", 32, 4096, 12_288, 248_320, 16, 4, 256),
    "qwen3.5-35b-a3b": Sizes("Qwen3.5 35B-A3B", "qwen35moe", 40, 2048, 512, 248_320, 16, 2, 256, False, 256, 8, 512),
    "gemma3-12b": Sizes("Gemma 3 12B", "gemma3", 48, 3840, 15_360, 262_208, 16, 8, 256, tied=True),
    "gemma4-26b-a4b": Sizes("Gemma 4 26B-A4B", "gemma4", 30, 2816, 2112, 262_144, 16, 8, 256, True, 128, 8, 704),
    "gpt-oss-20b": Sizes("gpt-oss 20B", "gpt-oss", 24, 2880, 2880, 201_088, 64, 8, 64, False, 32, 4, 2880),
    "glm-4.7-flash": Sizes("GLM-4.7-Flash", "deepseek2", 47, 2048, 10_240, 154_880, 20, 1, 576, False, 64, 4, 1536),
}
# Of Qwen3.5's delta net.
DELTA_KEY_HEADS, DELTA_HEADS, DELTA_DIM, TAPS = 16, 32, 128, 4
# Of Gemma 4's layers that have no window.
GLOBAL_KV_HEADS, GLOBAL_DIM = 2, 512
# Of GLM's attention.
QUERY_RANK, LATENT, ROTARY_DIM, EXPANDED_DIM = 768, 512, 64, 256

Setting = bool | int | float | str | list[int] | list[bool]


class Stored(NamedTuple):
    name: str
    shape: tuple[int, ...]
    kind: Kind = Kind.F32


def has_gemma_window(layer: int) -> bool:
    return layer % 6 < 5


def family_settings(model: Sizes) -> dict[str, Setting]:
    windows = [has_gemma_window(layer) for layer in range(model.layers)]
    delta_net: dict[str, Setting] = {
        "ssm.conv_kernel": TAPS,
        "ssm.inner_size": DELTA_HEADS * DELTA_DIM,
        "ssm.state_size": DELTA_DIM,
        "ssm.time_step_rank": DELTA_HEADS,
        "ssm.group_count": DELTA_KEY_HEADS,
        "full_attention_interval": 4,
        "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0],
    }
    by_family: dict[str, dict[str, Setting]] = {
        "qwen35": delta_net,
        "qwen35moe": delta_net | {"expert_shared_feed_forward_length": model.expert_hidden},
        "gemma3": {"attention.sliding_window": 1024},
        "gemma4": {
            "attention.sliding_window": 1024,
            "attention.sliding_window_pattern": windows,
            "attention.head_count_kv": [model.kv_heads if each else GLOBAL_KV_HEADS for each in windows],
            **dict.fromkeys(["attention.key_length", "attention.value_length", "rope.dimension_count"], GLOBAL_DIM),
            **dict.fromkeys(["attention.key_length_swa", "attention.value_length_swa"], model.head_dim),
            "rope.dimension_count_swa": model.head_dim,
            "embedding_length_per_layer_input": 0,
            "final_logit_softcapping": 30.0,
        },
        "gpt-oss": {
            "attention.sliding_window": 128,
            "rope.scaling.type": "yarn",
            "rope.scaling.factor": 32.0,
            "rope.scaling.original_context_length": 4096,
        },
        "deepseek2": {
            "attention.q_lora_rank": QUERY_RANK,
            **dict.fromkeys(["attention.kv_lora_rank", "attention.value_length"], LATENT),
            **dict.fromkeys(["attention.key_length_mla", "attention.value_length_mla"], EXPANDED_DIM),
            "rope.dimension_count": ROTARY_DIM,
            "leading_dense_block_count": 1,
            "expert_shared_count": 1,
            "expert_gating_func": int(gguf.ExpertGatingFuncType.SIGMOID),
            "expert_weights_scale": 1.8,
            "expert_weights_norm": True,
        },
    }
    return by_family.get(model.family, {})


def settings(model: Sizes) -> dict[str, Setting]:
    """Their keys leave out the family."""
    usual: dict[str, Setting] = {
        "block_count": model.layers,
        "context_length": 131_072,
        "embedding_length": model.width,
        "feed_forward_length": model.hidden,
        "attention.head_count": model.heads,
        "attention.head_count_kv": model.kv_heads,
        "attention.key_length": model.head_dim,
        "attention.value_length": model.head_dim,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 5e5,
        "vocab_size": model.vocabulary,
    }
    if model.experts:
        usual |= {
            "expert_count": model.experts,
            "expert_used_count": model.chosen,
            "expert_feed_forward_length": model.expert_hidden,
        }
    return usual | family_settings(model)


@dataclass(frozen=True)
class Layer:
    """Its tensors, in the formats that llama-quantize picks."""

    model: Sizes
    number: int
    usual: Kind
    finer: Kind

    def matrix(self, name: str, *shape: int, kind: Kind | None = None, bias: bool = False) -> Iterator[Stored]:
        kind = self.usual if kind is None else kind
        if shape[-1] % gguf.GGML_QUANT_SIZES[kind][0] != 0:
            kind = Kind.Q5_0 if kind == Kind.Q4_K else Kind.Q8_0
        yield Stored(f"{name}.weight", shape, kind)
        if bias or self.model.family == "gpt-oss":
            yield Stored(f"{name}.bias", shape[:-1])

    def norms(self, *names: str, size: int = 0) -> Iterator[Stored]:
        return (Stored(f"{name}.weight", (size or self.model.width,)) for name in names)

    def attention(self) -> Iterator[Stored]:
        model, family = self.model, self.model.family
        is_global = family == "gemma4" and not has_gemma_window(self.number)
        kv_heads, dim = (GLOBAL_KV_HEADS, GLOBAL_DIM) if is_global else (model.kv_heads, model.head_dim)
        gated, bias = family.startswith("qwen35"), family == "qwen2"
        yield from self.matrix("attn_q", model.heads * dim * (2 if gated else 1), model.width, bias=bias)
        yield from self.matrix("attn_k", kv_heads * dim, model.width, bias=bias)
        if not is_global:
            yield from self.matrix("attn_v", kv_heads * dim, model.width, kind=self.finer, bias=bias)
        yield from self.matrix("attn_output", model.width, model.heads * dim)
        if family.startswith(("qwen3", "gemma")):
            yield from self.norms("attn_q_norm", "attn_k_norm", size=dim)
        if family == "gpt-oss":
            yield Stored("attn_sinks.weight", (model.heads,))

    def latent_attention(self) -> Iterator[Stored]:
        heads, width = self.model.heads, self.model.width
        yield from self.matrix("attn_q_a", QUERY_RANK, width)
        yield from self.norms("attn_q_a_norm", size=QUERY_RANK)
        yield from self.matrix("attn_q_b", heads * EXPANDED_DIM, QUERY_RANK)
        yield from self.matrix("attn_kv_a_mqa", LATENT + ROTARY_DIM, width)
        yield from self.norms("attn_kv_a_norm", size=LATENT)
        yield from self.matrix("attn_k_b", heads, LATENT, EXPANDED_DIM - ROTARY_DIM)
        yield from self.matrix("attn_v_b", heads, EXPANDED_DIM, LATENT)
        yield from self.matrix("attn_output", width, heads * EXPANDED_DIM)

    def delta_net(self) -> Iterator[Stored]:
        values = DELTA_HEADS * DELTA_DIM
        mixed = 2 * DELTA_KEY_HEADS * DELTA_DIM + values
        rows = {"attn_qkv": mixed, "attn_gate": values, "ssm_alpha": DELTA_HEADS, "ssm_beta": DELTA_HEADS}
        for name, count in rows.items():
            yield from self.matrix(name, count, self.model.width)
        yield from self.matrix("ssm_out", self.model.width, values)
        yield Stored("ssm_conv1d.weight", (mixed, TAPS))
        yield from (Stored(name, (DELTA_HEADS,)) for name in ("ssm_dt.bias", "ssm_a"))
        yield from self.norms("ssm_norm", size=DELTA_DIM)

    def feed_forward(self, suffix: str, hidden: int, *stack: int) -> Iterator[Stored]:
        usual, finer = (Kind.MXFP4, Kind.MXFP4) if self.model.family == "gpt-oss" else (self.usual, self.finer)
        for part in "gate", "up":
            yield from self.matrix(f"ffn_{part}{suffix}", *stack, hidden, self.model.width, kind=usual)
        yield from self.matrix(f"ffn_down{suffix}", *stack, self.model.width, hidden, kind=finer)

    def experts(self) -> Iterator[Stored]:
        model = self.model
        yield from self.matrix("ffn_gate_inp", model.experts, model.width, kind=Kind.F32)
        yield from self.feed_forward("_exps", model.expert_hidden, model.experts)
        if model.family in ("qwen35moe", "deepseek2"):
            yield from self.feed_forward("_shexp", model.expert_hidden)
        if model.family == "qwen35moe":
            yield Stored("ffn_gate_inp_shexp.weight", (model.width,))
        if model.family == "deepseek2":
            yield Stored("exp_probs_b.bias", (model.experts,))
        if model.family == "gemma4":
            yield from self.feed_forward("", model.hidden)
            yield from self.norms("pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
            yield from (Stored("ffn_gate_inp.scale", (model.width,)), Stored("ffn_down_exps.scale", (model.experts,)))
            yield Stored("layer_output_scale.weight", (1,))

    def tensors(self) -> Iterator[Stored]:
        family = self.model.family
        is_latent, is_hybrid = family == "deepseek2", family.startswith("qwen35")
        yield from self.norms("attn_norm", "post_attention_norm" if is_hybrid or family == "gpt-oss" else "ffn_norm")
        if family.startswith("gemma"):
            yield from self.norms("post_attention_norm", "post_ffw_norm")
        is_recurrent = is_hybrid and self.number % 4 < 3
        yield from self.latent_attention() if is_latent else self.delta_net() if is_recurrent else self.attention()
        is_dense = not self.model.experts or (is_latent and self.number == 0)
        yield from self.feed_forward("", self.model.hidden) if is_dense else self.experts()


def tensors(model: Sizes, usual: Kind) -> Iterator[Stored]:
    """gpt-oss is published with MXFP4 experts and Q8_0 for the rest, whatever `usual` is."""
    usual = Kind.Q8_0 if model.family == "gpt-oss" else usual
    output = Kind.Q6_K if usual in (Kind.Q4_K, Kind.Q4_0, Kind.IQ4_XS) else usual
    yield Stored("token_embd.weight", (model.vocabulary, model.width), output if model.tied else usual)
    if not model.tied:
        yield Stored("output.weight", (model.vocabulary, model.width), output)
    yield Stored("output_norm.weight", (model.width,))
    if model.family == "gemma4":
        yield Stored("rope_freqs.weight", (GLOBAL_DIM // 2,))
    first, last = model.layers // 8, 7 * model.layers // 8
    plain_layers = set(range(first, last)) - set(range(first + 2, last, 3))
    for number in range(model.layers):
        layer = Layer(model, number, usual, Kind.Q6_K if usual == Kind.Q4_K and number not in plain_layers else usual)
        yield from (each._replace(name=f"blk.{number}.{each.name}") for each in layer.tensors())
