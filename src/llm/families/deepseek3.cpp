// DeepSeek V3 and GLM-4.7-Flash: latent attention, and experts that a biased sigmoid chooses, beside a shared one.
#include "core/fail.hpp"
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

/// transformers gives the two inner norms this, whatever the model's is.
constexpr double kLatentEps = 1e-6;

struct LatentSizes {
  LatentSizes(Settings& settings, bool is_glm)
      : query_rank(settings.optional_size({"q_lora_rank", "attention.q_lora_rank", is_glm ? 768 : 1536})),
        latent(settings.size({"kv_lora_rank", "attention.kv_lora_rank", 512})),
        rotary_dim(settings.size({"qk_rope_head_dim", "rope.dimension_count", 64})) {
    // Files from before llama.cpp cached latents have the heads' sizes under the plain keys.
    const Json key_length = settings.find({.gguf = "attention.key_length", .otherwise = latent + rotary_dim});
    const Json value_length = settings.find({.gguf = "attention.value_length", .otherwise = latent});
    value_dim = settings.size({"v_head_dim", "attention.value_length_mla", is_glm ? 256 : 128, value_length});
    plain_dim = settings.is_gguf()
                    ? settings.size({.gguf = "attention.key_length_mla", .otherwise = key_length}) - rotary_dim
                    : settings.size({"qk_nope_head_dim", "", is_glm ? 192 : 128});
    require(plain_dim > 0, "its keys are no longer than their rotary part");
    settings.write("attention.key_length_mla", plain_dim + rotary_dim);
    settings.write("attention.head_count_kv", 1);
    settings.write("attention.q_lora_rank", query_rank.value_or(0));
  }

  std::optional<int64_t> query_rank;
  int64_t latent;
  int64_t rotary_dim;
  int64_t plain_dim;
  int64_t value_dim;
};

LatentAttention latent_attention(const StandardDecoder& standard, Architecture& model, const LatentSizes& sizes,
                                 int64_t layer) {
  TensorTable& table = model.tensors;
  const auto& [query_rank, latent, rotary_dim, plain_dim, value_dim] = sizes;
  const auto of_heads = [&](int64_t dim) { return Axis{standard.heads * dim, Split::heads, standard.heads}; };
  LatentAttention block{
      .norm = standard.mixer_norm(layer),
      .kv_down = table.add(layer, {"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"}, {latent + rotary_dim, model.width},
                           {.role = Role::very_sensitive}),
      .kv_norm = {standard.norm(layer, {"self_attn.kv_a_layernorm", "attn_kv_a_norm"}, latent).scale, kLatentEps},
      .output = table.add(layer, {"self_attn.o_proj", "attn_output"}, {model.width, of_heads(value_dim)}),
      .plain_dim = plain_dim,
      .rotary_dim = rotary_dim,
      .rope = standard.rope};
  if (query_rank) {
    block.q_down = table.add(layer, {"self_attn.q_a_proj", "attn_q_a"}, {*query_rank, model.width});
    block.q_norm = {standard.norm(layer, {"self_attn.q_a_layernorm", "attn_q_a_norm"}, *query_rank).scale, kLatentEps};
  }
  block.q = table.add(
      layer, query_rank ? TensorName{"self_attn.q_b_proj", "attn_q_b"} : TensorName{"self_attn.q_proj", "attn_q"},
      {of_heads(plain_dim + rotary_dim), query_rank.value_or(model.width)});
  // A folder has one matrix, with each head's keys above its values.
  const Shape by_head{standard.heads, plain_dim + value_dim, latent};
  const auto joined = [&](TensorChange change, bool is_dense) {
    return TensorOptions{.role = Role::very_sensitive,
                         .other_forms = {{"self_attn.kv_b_proj.weight",
                                          "attn_kv_b.weight",
                                          {by_head[0] * by_head[1], by_head[2]},
                                          std::move(change),
                                          is_dense}}};
  };
  const int64_t keys = plain_dim;
  block.k_up = table.add(
      layer, {"self_attn.k_b_proj", "attn_k_b"}, {of_heads(1), latent, plain_dim},
      joined([=](const Tensor& both) { return both.reshape(by_head).slice(1, 0, keys).swap_axes(1, 2); }, true));
  block.v_up =
      table.add(layer, {"self_attn.v_b_proj", "attn_v_b"}, {of_heads(1), value_dim, latent},
                joined([=](const Tensor& both) { return both.reshape(by_head).slice(1, keys, by_head[1]); }, false));
  table.ignore(layer, {"self_attn.kv_b_proj", "attn_kv_b"});
  return block;
}

Experts deepseek_experts(const StandardDecoder& standard, Settings& settings, Architecture& model, int64_t layer,
                         bool is_glm) {
  constexpr int kSigmoid = 2;
  const int64_t count = settings.size({"n_routed_experts", "expert_count", is_glm ? 64 : 256});
  const int64_t hidden = settings.size({"moe_intermediate_size", "expert_feed_forward_length", is_glm ? 1536 : 2048});
  Experts experts =
      standard.experts(layer, {.count = count,
                               .top_k = settings.size({"num_experts_per_tok", "expert_used_count", is_glm ? 4 : 8}),
                               .hidden = hidden});
  // GLM's first files left out the gating function. DeepSeek V2, which has a softmax, lacks the bias and so is refused.
  settings.assume({.gguf = "expert_gating_func", .otherwise = kSigmoid}, {kSigmoid});
  experts.routing = {
      .renormalize = settings.get<bool>({"norm_topk_prob", "expert_weights_norm", true, false}),
      .scoring = "sigmoid",
      .bias = model.tensors.add(layer, {"mlp.gate.e_score_correction_bias", "exp_probs_b.bias"}, {count},
                                {.has_whole_names = true}),
      .groups = settings.size({"n_group", "expert_group_count", is_glm ? 1 : 8, 1}),
      .top_groups = settings.size({"topk_group", "expert_group_used_count", is_glm ? 1 : 4, 1}),
      .scale = settings.positive({"routed_scaling_factor", "expert_weights_scale", is_glm ? 1.8 : 2.5, 1})};
  settings.assume({"scoring_func"}, {"sigmoid"});
  require(count % experts.routing.groups == 0 && experts.routing.top_groups <= experts.routing.groups,
          "it chooses {} of {} groups, which does not fit its {} experts", experts.routing.top_groups,
          experts.routing.groups, count);
  const int64_t shared = settings.size({"n_shared_experts", "expert_shared_count", 1});
  experts.shared = standard.shared_expert(layer, experts, "mlp.shared_experts", shared * hidden);
  return experts;
}

int64_t leading_dense_layers(Settings& settings, int64_t layers, bool is_glm) {
  constexpr const char* kKey = "leading_dense_block_count";
  if (!is_glm) return settings.get<int64_t>({"first_k_dense_replace", kKey, 3, 0});
  const std::vector<bool> is_sparse = settings.layer_flags({"mlp_layer_types", kKey}, layers, {"dense", "sparse"});
  require(std::ranges::is_sorted(is_sparse), "mlp_layer_types is supported only with the dense layers first");
  const int64_t count = is_sparse.empty() ? 1 : std::ranges::count(is_sparse, false);
  settings.write(kKey, count);
  return count;
}

void describe_deepseek3(Settings& settings, Architecture& model) {
  const bool is_glm = settings.model_type() == "glm4_moe_lite";
  const StandardDefaults deepseek{
      .layers = 61, .width = 7168, .hidden = 18432, .heads = 128, .context = 4096, .has_own_heads = true};
  const StandardDefaults glm{
      .layers = 47, .width = 2048, .hidden = 10240, .heads = 20, .context = 202752, .eps = 1e-5, .has_own_heads = true};
  StandardDecoder standard(settings, model, is_glm ? glm : deepseek);
  settings.assume({"attention_bias"}, {false});
  const LatentSizes sizes(settings, is_glm);
  standard.rope = read_rope(settings, model, sizes.rotary_dim, {.log_multiplier_unit = 0.1});
  standard.rope.style = settings.get<bool>({"rope_interleave", "", true, true}) ? "interleaved" : "half";
  const int64_t dense_layers = leading_dense_layers(settings, standard.layers, is_glm);
  for (int64_t i = 0; i < standard.layers; ++i) {
    const LatentAttention attention = latent_attention(standard, model, sizes, i);
    if (i < dense_layers) {
      model.layers.push_back({attention, standard.feed_forward(i)});
    } else {
      model.layers.push_back({attention, deepseek_experts(standard, settings, model, i, is_glm)});
    }
  }
}

}  // namespace

Family deepseek3() {
  return {{{"deepseek_v3", "deepseek2", {.is_forced = true}}, {"glm4_moe_lite", "deepseek2"}}, describe_deepseek3};
}

}  // namespace frit::llm::families
