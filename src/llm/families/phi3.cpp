// Phi-3, Phi-3.5 and Phi-4: the standard decoder, whose files join the queries, keys and values into one matrix, and
// the gate and up projections into another.
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

void describe_phi3(Settings& settings, Architecture& model) {
  const StandardDecoder standard(
      settings, model,
      {.width = 3072,
       .hidden = 8192,
       .context = 4096,
       .eps = 1e-5,
       .rope = {.usual_original_context = 4096, .may_be_partial = true, .yarn_means_longrope = true}});
  const auto window = settings.optional_size({"sliding_window", "attention.sliding_window"});

  for (int64_t i = 0; i < standard.layers; ++i) {
    Attention attention = standard.bare_attention(i, /*output_bias=*/false);
    const auto qkv = model.tensors.add_parts(i, {"self_attn.qkv_proj", "attn_qkv"},
                                             {standard.query_axis(), standard.kv_axis(), standard.kv_axis()},
                                             {model.width}, {.role = Role::very_sensitive});
    attention.q = qkv[0];
    attention.k = qkv[1];
    attention.v = qkv[2];
    attention.window = window;

    FeedForward feed_forward = standard.bare_feed_forward(i, /*bias=*/false);
    const auto gate_up = model.tensors.add_parts(i, {"mlp.gate_up_proj", "ffn_up"},
                                                 {standard.hidden_axis(), standard.hidden_axis()}, {model.width});
    feed_forward.gate = gate_up[0];
    feed_forward.up = gate_up[1];
    model.layers.push_back({attention, feed_forward});
  }
}

}  // namespace

Family phi3() { return {{{"phi3", "phi3", {.is_forced = true}}}, describe_phi3}; }

}  // namespace frit::llm::families
