"""Small Hugging Face folders with seeded weights. fixtures/make_fixtures.py records what transformers makes of them."""

import itertools
import json
import re

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from .byte_pairs import tokenizer_json

VOCABULARY = 400
IDS = np.random.RandomState(0).randint(0, VOCABULARY, 530).tolist()
# Rows from the first chunk of a prompt, and from the second.
KEPT_ROWS = [0, 1, 2, 17, 255, 256, 511, 512, 529]
CHATML = (
    "{% for message in messages %}{% if loop.first and messages[0]['role'] != 'system' %}"
    "{{ '<|im_start|>system\nBe brief.<|im_end|>\n' }}{% endif %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
SHARED = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0}
LLAMA = SHARED | {"model_type": "llama", "hidden_size": 256, "intermediate_size": 288, "num_hidden_layers": 2}
LLAMA |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 600}
LLAMA |= {"rms_norm_eps": 1e-5, "rope_theta": 50_000, "tie_word_embeddings": False}
LLAMA3_SCALING = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
CONFIGS = {
    "llama": LLAMA,
    "gpt2": SHARED | {"model_type": "gpt2", "n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 600},
    "llama2": LLAMA | {"num_key_value_heads": 4, "rope_scaling": {"rope_type": "linear", "factor": 2.0}},
    "llama3": LLAMA
    | {"tie_word_embeddings": True, "rope_scaling": LLAMA3_SCALING | {"original_max_position_embeddings": 128}},
    "mistral": LLAMA | {"model_type": "mistral", "sliding_window": 100},
    "qwen2": LLAMA
    | {"model_type": "qwen2", "tie_word_embeddings": True, "sliding_window": 9, "use_sliding_window": False},
    "qwen3": LLAMA | {"model_type": "qwen3", "head_dim": 32},
    "mixtral": LLAMA | {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_moe": LLAMA
    | {"model_type": "qwen3_moe", "head_dim": 32, "num_experts": 6, "num_experts_per_tok": 3}
    | {"moe_intermediate_size": 96, "norm_topk_prob": True},
    "smollm3": LLAMA | {"model_type": "smollm3", "num_hidden_layers": 4, "pad_token_id": 0},
    "granite": LLAMA
    | {"model_type": "granite", "embedding_multiplier": 12.0, "residual_multiplier": 0.22}
    | {"attention_multiplier": 0.05, "logits_scaling": 8.0},
    "phi3": LLAMA | {"model_type": "phi3", "pad_token_id": 0, "partial_rotary_factor": 0.75},
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 150}
LEFT_OUT = object()


def long_rope(pairs, **more):
    factors = {"short_factor": np.linspace(1, 1.5, pairs).tolist(), "long_factor": np.linspace(1, 9, pairs).tolist()}
    return {"original_max_position_embeddings": 150, "rope_scaling": {"rope_type": "longrope", **factors, **more}}


# Settings that change the logits: the model that each starts from, and the changes to its config.json.
VARIANTS = {
    **{
        f"{name} with YaRN": (name, {"rope_scaling": YARN})
        for name in ("llama", "qwen2", "qwen3_moe", "smollm3", "granite")
    },
    "YaRN with every setting": (
        "qwen3",
        {"rope_scaling": YARN | {"beta_fast": 8, "beta_slow": 2, "attention_factor": 1.3, "truncate": False}},
    ),
    "YaRN with mscale": ("mistral", {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}}),
    "phi3 with LongRoPE": ("phi3", long_rope(24)),
    "llama with LongRoPE": ("llama", long_rope(32, factor=8.0)),
    "rope_parameters": (
        "llama",
        {"rope_theta": LEFT_OUT, "rope_parameters": {"rope_type": "default", "rope_theta": 300}},
    ),
    "mistral with layer_types": ("mistral", {"layer_types": ["full_attention", "sliding_attention"], "head_dim": 64}),
    "mixtral with no rope_theta": ("mixtral", {"rope_theta": LEFT_OUT}),
    "llama with no eps": ("llama", {"rms_norm_eps": LEFT_OUT}),
    "qwen2 with a window": ("qwen2", {"use_sliding_window": True, "max_window_layers": 1}),
    "phi3 with a window": ("phi3", {"sliding_window": 50}),
    "smollm3 with its own pattern": ("smollm3", {"no_rope_layers": [0, 1, 1, 1]}),
    "qwen3_moe without renormalising": ("qwen3_moe", {"norm_topk_prob": False}),
    "llama with GELU": ("llama", {"hidden_act": "gelu_pytorch_tanh"}),
    "gpt2 scaled by layer": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
}
# Mistral's window is 4,096 keys unless config.json says otherwise.
BEYOND_WINDOW = {"sliding_window": LEFT_OUT, "max_position_embeddings": 5000}
TOKENIZERS = {"llama": "smollm", "gpt2": "gpt2", "llama2": "legacy", "llama3": "llama3", "mistral": "metaspace"}
TOKENIZERS |= {"qwen2": "qwen", "qwen3": "qwen", "mixtral": "smollm", "qwen3_moe": "qwen"}
TOKENIZERS |= {"smollm3": "llama3", "granite": "smollm", "phi3": "smollm"}


def expert_shapes(config):
    if config["model_type"] == "mixtral":
        root, names, experts, hidden = "block_sparse_moe", ["w1", "w3", "w2"], 4, 288
    else:
        root, names, experts, hidden = "mlp", ["gate_proj", "up_proj", "down_proj"], 6, 96
    matrices = list(zip(names, [(hidden, 256), (hidden, 256), (256, hidden)]))
    own = {f"{root}.experts.{expert}.{name}": shape for expert in range(experts) for name, shape in matrices}
    return own | {f"{root}.gate": (experts, 256)}


def shapes(architecture):
    if architecture != "gpt2":
        config = CONFIGS[architecture]
        yield "model.embed_tokens", (VOCABULARY, 256)
        if not config["tie_word_embeddings"]:
            yield "lm_head", (VOCABULARY, 256)
        yield "model.norm", (256,)
        dim = config.get("head_dim", 64)
        layer = {"input_layernorm": (256,), "post_attention_layernorm": (256,), "mlp.down_proj": (256, 288)}
        layer |= {"self_attn.q_proj": (4 * dim, 256)}
        layer |= {f"self_attn.{part}_proj": (config["num_key_value_heads"] * dim, 256) for part in "kv"}
        layer |= {"self_attn.o_proj": (256, 4 * dim)}
        layer |= {f"self_attn.{part}_norm": (dim,) for part in "qk" if architecture.startswith("qwen3")}
        layer |= {f"mlp.{part}_proj": (288, 256) for part in ("gate", "up")}
        if "num_experts_per_tok" in config:
            layer = {name: shape for name, shape in layer.items() if not name.startswith("mlp")} | expert_shapes(config)
        if architecture == "phi3":
            layer = {name: shape for name, shape in layer.items() if not re.search(r"\.([qkv]|gate|up)_", name)}
            layer |= {"self_attn.qkv_proj": (8 * dim, 256), "mlp.gate_up_proj": (2 * 288, 256)}
        layers = range(config["num_hidden_layers"])
        yield from ((f"model.layers.{i}.{name}", shape) for i in layers for name, shape in layer.items())
    else:
        outer = {"wte": (VOCABULARY, 64), "wpe": (600, 64), "ln_f": (64,)}
        layer = {"ln_1": (64,), "ln_2": (64,), "attn.c_attn": (64, 192), "attn.c_proj": (64, 64)}
        layer |= {"mlp.c_fc": (64, 256), "mlp.c_proj": (256, 64)}
        outer |= {f"h.{i}.{name}": shape for i in range(2) for name, shape in layer.items()}
        yield from ((f"transformer.{name}", shape) for name, shape in outer.items())


def weights(architecture):
    random = np.random.RandomState(1)  # NumPy promises that this generator's stream never changes.
    tensors = {}
    for name, shape in shapes(architecture):
        tensors[f"{name}.weight"] = random.normal(1, 0.2, shape) if len(shape) == 1 else random.normal(0, 0.07, shape)
        if architecture == "gpt2" and not name.endswith(("wte", "wpe")):
            tensors[f"{name}.bias"] = random.normal(0, 0.1, shape[-1])
        if architecture == "qwen2" and name.endswith(("q_proj", "k_proj", "v_proj")):
            tensors[f"{name}.bias"] = random.normal(0, 0.5, shape[0])
    return {name: values.astype(np.float32) for name, values in tensors.items()}


def write_folder(folder, architecture, tensors=None, template=CHATML, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors or weights(architecture), folder / "model.safetensors", metadata={"format": "pt"})
    files = {
        "config.json": {
            key: value for key, value in (CONFIGS[architecture] | changes).items() if value is not LEFT_OUT
        },
        "tokenizer.json": tokenizer_json(TOKENIZERS[architecture]),
        "tokenizer_config.json": {"chat_template": template} if architecture == "llama" else {},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def overflowing_weights(part):
    """The keys or the values of the first layer pass 1e5, although every weight fits f16."""
    tensors = weights("llama")
    tensors[f"model.layers.0.self_attn.{part}_proj.weight"] *= 2**16
    if part == "k":
        tensors["model.layers.0.self_attn.q_proj.weight"] *= 2**-16
    return tensors


def write_reciter(folder, text):
    """A model that follows each token of `text` with the next, and then ends. No token may occur twice."""
    ids = [*Tokenizer.from_str(json.dumps(tokenizer_json("smollm"))).encode(text).ids, 0]
    assert len(set(ids)) == len(ids)
    tensors = {name: values * ("norm" in name) for name, values in weights("llama").items()}
    for axis, (token, following) in enumerate(itertools.pairwise(ids)):
        tensors["model.embed_tokens.weight"][token, axis] = tensors["lm_head.weight"][following, axis] = 1
    return write_folder(folder, "llama", tensors)
