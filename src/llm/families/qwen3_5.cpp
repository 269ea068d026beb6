// Qwen3.5 and its successors, dense and as a mixture of experts. Three layers in four are Gated DeltaNet, and the
// fourth is attention with a gate. The mixtures also have a shared expert.
#include "core/fail.hpp"
#include "frit/ops.hpp"
#include "llm/loading/standard_decoder.hpp"

namespace frit::llm::families {
namespace {

struct DeltaSizes {
  explicit DeltaSizes(Settings& settings)
      : taps(settings.size({"linear_conv_kernel_dim", "ssm.conv_kernel", 4})),
        key_heads(settings.size({"linear_num_key_heads", "ssm.group_count", 16})),
        key_dim(settings.size({"linear_key_head_dim", "ssm.state_size", 128})),
        heads(settings.size({"linear_num_value_heads", "ssm.time_step_rank", 32})),
        value_dim(settings.is_gguf() ? settings.size({.gguf = "ssm.inner_size"}) / heads
                                     : settings.size({"linear_value_head_dim", "", 128})) {
    require(heads % key_heads == 0 && value_dim > 0, "its {} value heads do not fit its {} key heads", heads,
            key_heads);
    settings.write("ssm.inner_size", heads * value_dim);
  }

  /// A folder has the value heads of one key head together, and GGUF has the first of each, then the second, and so on.
  /// They lie along `axis`, from `first`.
  TensorChange tiled(int axis, int64_t first = 0) const {
    return [*this, axis, first](const Tensor& values) {
      const int64_t dim = (values.size(axis) - first) / heads;
      std::vector<int64_t> order(values.size(axis));
      for (int64_t i = 0; i < values.size(axis); ++i) {
        const int64_t head = (i - first) / dim;
        const int64_t grouped = head % key_heads * (heads / key_heads) + head / key_heads;
        order[i] = i < first ? i : i + (grouped - head) * dim;
      }
      return take(values, Tensor::from_vector(order, values.device()), {.axis = axis});
    };
  }

  int64_t taps;
  int64_t key_heads;
  int64_t key_dim;
  int64_t heads;
  int64_t value_dim;
};

DeltaNet delta_net(const StandardDecoder& standard, Settings& settings, Architecture& model, int64_t layer) {
  const DeltaSizes sizes(settings);
  const int64_t keys = 2 * sizes.key_heads * sizes.key_dim;
  const int64_t values = sizes.heads * sizes.value_dim;
  const int64_t mixed = keys + values;
  // GGUF may join two of these, in which this one has `count` of the `total` rows, from `first`.
  const auto matrix = [&](const char* part, const char* gguf, const char* joined, int64_t first, int64_t count,
                          int64_t total) {
    const StoredForm form{
        "", joined, {total, model.width}, [=](const Tensor& both) { return both.slice(0, first, first + count); }};
    return model.tensors.add(layer, {std::string("linear_attn.in_proj_") + part, gguf}, {count, model.width},
                             {.other_forms = {form}, .to_gguf = sizes.tiled(0, count == mixed ? keys : 0)});
  };
  const auto of_heads = [&](TensorName name, TensorChange from_folder) {
    return model.tensors.add(
        layer, std::move(name), {sizes.heads},
        {.has_whole_names = true, .from_folder = std::move(from_folder), .to_gguf = sizes.tiled(0)});
  };
  return {.norm = standard.mixer_norm(layer),
          .qkv = matrix("qkv", "attn_qkv", "attn_qkv_gate.weight", 0, mixed, mixed + values),
          .gate = matrix("z", "attn_gate", "attn_qkv_gate.weight", mixed, values, mixed + values),
          .a = matrix("a", "ssm_alpha", "ssm_beta_alpha.weight", sizes.heads, sizes.heads, 2 * sizes.heads),
          .b = matrix("b", "ssm_beta", "ssm_beta_alpha.weight", 0, sizes.heads, 2 * sizes.heads),
          .taps = model.tensors.add(layer, {"linear_attn.conv1d", "ssm_conv1d"}, {mixed, sizes.taps},
                                    {.role = Role::coefficients, .to_gguf = sizes.tiled(0, keys)}),
          .rate = of_heads({"linear_attn.A_log", "ssm_a"},
                           [](const Tensor& logs) { return negative(exp(logs.astype(DType::f32))); }),
          .a_bias = of_heads({"linear_attn.dt_bias", "ssm_dt.bias"}, {}),
          .head_norm = model.tensors.add(layer, {"linear_attn.norm", "ssm_norm"}, {sizes.value_dim}),
          .output = model.tensors.add(layer, {"linear_attn.out_proj", "ssm_out"}, {model.width, values},
                                      {.role = Role::sensitive, .to_gguf = sizes.tiled(1)}),
          .key_heads = sizes.key_heads,
          .key_dim = sizes.key_dim,
          .head_order = settings.is_gguf() ? "tiled" : "grouped"};
}

/// Files have each head's gate after its query, in one matrix.
Attention gated_attention(const StandardDecoder& standard, Architecture& model, int64_t layer) {
  const auto part_heads = [dim = standard.head_dim](const Tensor& both) {
    return both.reshape({-1, 2, dim, both.size(1)}).swap_axes(0, 1).contiguous().reshape(both.shape());
  };
  Attention attention = standard.bare_attention(layer, /*output_bias=*/false);
  const auto parts =
      model.tensors.add_parts(layer, {"self_attn.q_proj", "attn_q"}, {standard.query_axis(), standard.query_axis()},
                              {model.width}, {.on_load = part_heads});
  attention.q = parts[0];
  attention.gate = parts[1];
  standard.add_keys_and_values(layer, attention, /*bias=*/false);
  standard.add_head_norms(layer, attention);
  return attention;
}

Experts qwen3_5_experts(const StandardDecoder& standard, Settings& settings, Architecture& model, int64_t layer) {
  Experts experts =
      standard.experts(layer, {.count = settings.size({"num_experts", "expert_count", 256}),
                               .top_k = settings.size({"num_experts_per_tok", "expert_used_count", 8}),
                               .hidden = settings.size({"moe_intermediate_size", "expert_feed_forward_length", 512})});
  const int64_t shared = settings.size({"shared_expert_intermediate_size", "expert_shared_feed_forward_length", 512});
  experts.shared = standard.shared_expert(layer, experts, "mlp.shared_expert", shared);
  experts.shared_gate = model.tensors.add(layer, {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"}, {1, model.width},
                                          {.role = Role::exact});
  return experts;
}

void describe_qwen3_5(Settings& settings, Architecture& model) {
  const bool has_experts = settings.model_type().starts_with("qwen3_5_moe");
  const StandardDecoder standard(settings, model,
                                 {.layers = has_experts ? 40 : 32,
                                  .width = has_experts ? 2048 : 4096,
                                  .hidden = 12288,
                                  .heads = 16,
                                  .kv_heads = has_experts ? 2 : 4,
                                  .head_dim = 256,
                                  .context = 32768,
                                  .rope = {.may_be_partial = true, .usual_share = 0.25},
                                  .norms_add_one = true,
                                  .names = {.feed_forward_norm = {"post_attention_layernorm", "post_attention_norm"}}});
  settings.assume({"attention_bias"}, {false});
  for (const char* key : {"hidden_act", "output_gate_type"}) settings.assume({key}, {"silu", "swish"});
  // These divide the rotary pairs among an image's axes. Text has one position for all.
  settings.ignore({"rope.dimension_sections"});
  settings.write("rope.dimension_sections", {11, 11, 10, 0});
  const int64_t interval = settings.size({"full_attention_interval", "full_attention_interval", 4, 4});
  constexpr const char* kRecurrent = "attention.recurrent_layers";
  std::vector<bool> is_recurrent =
      settings.layer_flags({"layer_types", kRecurrent}, standard.layers, {"full_attention", "linear_attention"});
  while (std::ssize(is_recurrent) < standard.layers) is_recurrent.push_back((is_recurrent.size() + 1) % interval != 0);
  settings.write(kRecurrent, is_recurrent);
  for (int64_t i = 0; i < standard.layers; ++i) {
    Layer& layer = model.layers.emplace_back();
    if (is_recurrent[i]) {
      layer.mixer = delta_net(standard, settings, model, i);
    } else {
      layer.mixer = gated_attention(standard, model, i);
    }
    if (has_experts) {
      layer.feed_forward = qwen3_5_experts(standard, settings, model, i);
    } else {
      layer.feed_forward = standard.feed_forward(i);
    }
  }
}

}  // namespace

Family qwen3_5() {
  const Family::TokenizerClass tokenizer{.name = "Qwen3_5Tokenizer", .is_forced = true};
  return {{{"qwen3_5_text", "qwen35", tokenizer},
           {"qwen3_5_moe_text", "qwen35moe", tokenizer},
           {"qwen3_5", "qwen35", tokenizer, "qwen3_5_text"},
           {"qwen3_5_moe", "qwen35moe", tokenizer, "qwen3_5_moe_text"}},
          describe_qwen3_5};
}

}  // namespace frit::llm::families
