// gpt-oss: attention with sinks and a window in every other layer, and experts with biases and a clamped SwiGLU.
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

/// A folder alternates the rows of the gate and of the up projection. These are along the axis after the experts'.
Tensor alternate_rows(const Tensor& both, int64_t which) {
  Shape pairs{both.size(0), both.size(1) / 2, 2};
  if (both.rank() == 3) pairs.push_back(both.size(2));
  return both.reshape(pairs).select(2, which);
}

Experts gpt_oss_experts(const StandardDecoder& standard, Settings& settings, Architecture& model, int64_t layer) {
  TensorTable& table = model.tensors;
  const int64_t count = settings.size({"num_local_experts", "expert_count", settings.find({"num_experts", "", 128})});
  const int64_t hidden = settings.size({.gguf = "expert_feed_forward_length", .otherwise = standard.hidden});
  const int64_t width = model.width;
  Experts experts = standard.experts(layer, {.count = count,
                                             .top_k = settings.size({"num_experts_per_tok", "expert_used_count", 4}),
                                             .hidden = hidden,
                                             .router = "mlp.router"});
  table.row_of(experts.router).options.bias = true;
  const Axis each{count, Split::experts};
  // A folder's matrices are MXFP4, or else dense and transposed.
  const auto add_half = [&](const Module& matrix, const std::string& gguf, int64_t which) {
    const auto half = [which](const Tensor& both) { return alternate_rows(both, which); };
    table.row_of(matrix).options.other_forms = {
        {"mlp.experts.gate_up_proj_blocks", "", {count, 2 * hidden, width}, half},
        {"mlp.experts.gate_up_proj",
         "",
         {count, width, 2 * hidden},
         [half](const Tensor& both) { return half(both.swap_axes(1, 2)); },
         true}};
    return table.add(layer, {"", gguf}, {each, {hidden, Split::expert_hidden}},
                     {.role = Role::coefficients,
                      .has_whole_names = true,
                      .other_forms = {{"mlp.experts.gate_up_proj_bias", "", {count, 2 * hidden}, half}}});
  };
  experts.gate_bias = add_half(experts.gate, "ffn_gate_exps.bias", 0);
  experts.up_bias = add_half(experts.up, "ffn_up_exps.bias", 1);
  table.row_of(experts.down).options.other_forms = {
      {"mlp.experts.down_proj_blocks", "", {count, width, hidden}, std::identity()},
      {"mlp.experts.down_proj",
       "",
       {count, hidden, width},
       [](const Tensor& down) { return down.swap_axes(1, 2); },
       true}};
  experts.down_bias = table.add(layer, {"mlp.experts.down_proj_bias", "ffn_down_exps.bias"}, {each, width},
                                {.role = Role::coefficients, .has_whole_names = true});
  return experts;
}

void describe_gpt_oss(Settings& settings, Architecture& model) {
  if (settings.find({"rope_parameters"}).is_null()) {
    settings.replace(
        "rope_parameters",
        {{"rope_type", "yarn"}, {"factor", 32}, {"truncate", false}, {"original_max_position_embeddings", 4096}});
  }
  StandardDecoder standard(settings, model,
                           {.layers = 36,
                            .width = 2880,
                            .hidden = 2880,
                            .heads = 64,
                            .kv_heads = 8,
                            .head_dim = 64,
                            .context = 131072,
                            .eps = 1e-5,
                            .rope = {.usual_base = 150000, .gguf_truncates = false},
                            .names = {.feed_forward_norm = {"post_attention_layernorm", "post_attention_norm"}}});
  settings.assume({"swiglu_alpha"}, {1.702});
  standard.activation = {"clamped_swiglu", settings.positive({"swiglu_limit", "", 7, 7})};
  const auto windows = standard.periodic_windows(128, 2);
  const bool bias = settings.find({"attention_bias"}) != false;
  for (int64_t i = 0; i < standard.layers; ++i) {
    Attention attention = standard.attention(i, bias, bias);
    attention.window = windows[i];
    attention.sinks = model.tensors.add(i, {"self_attn.sinks", "attn_sinks.weight"},
                                        {{standard.heads, Split::heads, standard.kv_heads}}, {.has_whole_names = true});
    model.layers.push_back({attention, gpt_oss_experts(standard, settings, model, i)});
  }
}

}  // namespace

Family gpt_oss() { return {{{"gpt_oss", "gpt-oss"}}, describe_gpt_oss}; }

}  // namespace frit::llm::families
