"""Swaps frit's fused operators into a transformers Llama, and compares its logits with the original's.

Usage: python torch_llama.py [MODEL]. Without a model, a small one with random weights is made.
"""

import copy
import sys
from typing import Any

import torch
import transformers

import frit.torch


def rms_norm(self: Any, x: torch.Tensor) -> torch.Tensor:
    return frit.torch.rms_norm(x, self.weight, eps=self.variance_epsilon)


def feed_forward(self: Any, x: torch.Tensor) -> torch.Tensor:
    return self.down_proj(frit.torch.silu_mul(self.gate_proj(x), self.up_proj(x)))


def attention(
    self: Any, hidden_states: torch.Tensor, position_embeddings: tuple[torch.Tensor, torch.Tensor], **_: Any
) -> tuple[torch.Tensor, None]:
    """Causal, over whole sequences that have no padding and no cache."""

    def heads(projection: Any) -> torch.Tensor:
        return projection(hidden_states).unflatten(-1, (-1, self.head_dim))

    cos, sin = (table[0, :, : self.head_dim // 2] for table in position_embeddings)
    q, k = (frit.torch.rope(heads(projection), cos=cos, sin=sin) for projection in (self.q_proj, self.k_proj))
    y = frit.torch.attention(q.transpose(1, 2), k.transpose(1, 2), heads(self.v_proj).transpose(1, 2), causal=True)
    return self.o_proj(y.transpose(1, 2).flatten(2)), None


def with_frit(model: Any) -> Any:
    swaps = {"LlamaRMSNorm": rms_norm, "LlamaMLP": feed_forward, "LlamaAttention": attention}
    model = copy.deepcopy(model)
    for module in model.modules():
        if forward := swaps.get(type(module).__name__):
            module.forward = forward.__get__(module)
    return model


def random_model() -> Any:
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=512,
        hidden_size=256,
        intermediate_size=704,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    return transformers.LlamaForCausalLM(config).eval()


def compare(model: Any) -> dict[str, float]:
    """The relative error of the logits, for each way to run the model."""
    swapped = with_frit(model)

    def logits(ids: torch.Tensor) -> torch.Tensor:
        return swapped(ids, use_cache=False).logits

    with torch.no_grad():
        ids = torch.randint(model.config.vocab_size, (2, 37), device=model.device)
        expected = model(ids, use_cache=False).logits
        results = {"eager": logits(ids), "torch.compile": torch.compile(logits, fullgraph=True)(ids)}
        if ids.is_cuda:
            graph, captured_ids = torch.cuda.CUDAGraph(), torch.zeros_like(ids)
            with torch.cuda.graph(graph):
                results["CUDA graph"] = logits(captured_ids)
            captured_ids.copy_(ids)
            graph.replay()
    return {way: float((result - expected).norm() / expected.norm()) for way, result in results.items()}


if __name__ == "__main__":
    names = sys.argv[1:]
    llama = transformers.LlamaForCausalLM.from_pretrained(names[0], dtype=torch.float32) if names else random_model()
    for way, error in compare(llama.to("cuda" if torch.cuda.is_available() else "cpu")).items():
        print(f"{way}: relative error {error:.1e}")
