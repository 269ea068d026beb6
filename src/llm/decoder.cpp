#include "llm/decoder.hpp"

#include <numeric>

#include "core/integers.hpp"
#include "frit/ops.hpp"

namespace frit::llm {
namespace {

constexpr int64_t kPageSize = 256;

DType usual_cache_dtype(const ModelState& model) {
  const DType weights = model.weights.layers[0].down.weight.dtype();
  return is_block(weights) ? DType::f16 : weights;
}

/// One pass over some tokens. Activations are f32 [1, tokens, width], whatever the weights are.
class Pass {
 public:
  Pass(const ModelState& model, const KvCache& cache, const Tensor& input)
      : model_(model.architecture), weights_(model.weights), cache_(cache) {
    const Tensor rows = input.reshape({2, 1, -1});
    positions_ = rows.select(0, 1);
    x_ = embedding(rows.select(0, 0), weights_.embedding, {.dtype = DType::f32});
    if (weights_.positions) add(x_, embedding(positions_, weights_.positions, {.dtype = DType::f32}), {.out = x_});
  }

  /// Every token's keys and values are stored, but only the last `kept` tokens go on.
  void run_layer(int64_t index, int64_t kept) {
    const Layer& layer = weights_.layers[index];
    const Tensor keys = cache_.pages.select(0, index).select(0, 0);
    const Tensor values = cache_.pages.select(0, index).select(0, 1);
    Tensor q = project_and_store(layer, keys, values);
    for (Tensor* each : {&q, &x_, &positions_}) *each = each->slice(1, each->size(1) - kept, each->size(1));
    const Tensor mixed = paged_attention(q, keys, values, cache_.page_table, positions_, {.window = model_.window});
    add_product(mixed.reshape({1, kept, model_.heads * model_.head_dim}), layer.attention_output);
    add_product(expand(layer), layer.down);
  }

  void finish(const Tensor& logits) const {
    const Tensor out = logits.expand_dims(0);
    if (model_.block == Block::llama) {
      norm_linear(x_, weights_.final_norm.weight, weights_.output, {.eps = model_.eps, .out = out});
    } else {
      linear(layer_normed(weights_.final_norm), weights_.output, {}, {.out = out});
    }
  }

 private:
  Tensor layer_normed(const Part& norm) const { return layer_norm(x_, norm.weight, norm.bias, {.eps = model_.eps}); }

  void add_product(const Tensor& input, const Part& part) const {
    linear_add(input, part.weight, x_, part.bias, {.out = x_});
  }

  Tensor project_and_store(const Layer& layer, const Tensor& keys, const Tensor& values) const {
    if (model_.block == Block::llama) {
      return norm_qkv_rope(x_, layer.attention_norm.weight, layer.q.weight, layer.k.weight, layer.v.weight, keys,
                           values, cache_.page_table, positions_, weights_.frequencies,
                           {layer.q.bias, layer.k.bias, layer.v.bias, layer.q_norm.weight, layer.k_norm.weight,
                            model_.eps, model_.rope_style});
    }
    const Tensor qkv = linear(layer_normed(layer.attention_norm), layer.qkv.weight, layer.qkv.bias)
                           .reshape({1, -1, 3, model_.heads, model_.head_dim});
    write_cache(qkv.select(2, 1), keys, cache_.page_table, positions_);
    write_cache(qkv.select(2, 2), values, cache_.page_table, positions_);
    return qkv.select(2, 0);
  }

  Tensor expand(const Layer& layer) const {
    if (model_.block == Block::llama) {
      return norm_gate_up(x_, layer.feed_forward_norm.weight, layer.gate.weight, layer.up.weight, {.eps = model_.eps});
    }
    const Tensor hidden = linear(layer_normed(layer.feed_forward_norm), layer.up.weight, layer.up.bias);
    return gelu(hidden, {.approximate = "tanh", .out = hidden});
  }

  const Architecture& model_;
  const Weights& weights_;
  const KvCache& cache_;
  Tensor positions_;
  Tensor x_;
};

}  // namespace

KvCache::KvCache(const ModelState& model, int64_t tokens, std::optional<DType> dtype) {
  const Architecture& sizes = model.architecture;
  const DType chosen = dtype.value_or(usual_cache_dtype(model));
  if (!is_float(chosen) || chosen == DType::f64) {
    fail(ErrorKind::type, "the cache's dtype is {}, expected f16, bf16 or f32", chosen);
  }
  const int64_t count = ceil_div(tokens, kPageSize);
  pages = with_subject(fmt::format("a cache of {} tokens", tokens), [&] {
    return Tensor::empty({sizes.layers, 2, count, sizes.kv_heads, kPageSize, sizes.head_dim}, chosen, model.device);
  });
  page_table = arange(count, {}, 1, {.dtype = DType::i32, .device = model.device}).expand_dims(0);
}

void require_known_tokens(const ModelState& model, std::span<const Token> ids) {
  for (const Token id : ids) {
    require(id >= 0 && id < model.info.vocabulary, "token {} is out of range for the model's vocabulary of {}", id,
            model.info.vocabulary);
  }
}

std::vector<int32_t> decoder_input(std::span<const Token> ids, int64_t first) {
  std::vector<int32_t> input(2 * ids.size());
  std::iota(std::copy(ids.begin(), ids.end(), input.begin()), input.end(), static_cast<int32_t>(first));
  return input;
}

void run_decoder(const ModelState& model, const KvCache& cache, const Tensor& input, const Tensor& logits,
                 const std::function<void(int64_t layer)>& after_layer) {
  Pass pass(model, cache, input);
  const int64_t layers = model.architecture.layers;
  for (int64_t layer = 0; layer < layers; ++layer) {
    pass.run_layer(layer, layer + 1 < layers ? input.elements() / 2 : logits.size(0));
    if (after_layer) after_layer(layer);
  }
  pass.finish(logits);
}

}  // namespace frit::llm
