#include "llm/decoder.hpp"

#include <numeric>

#include "core/integers.hpp"
#include "frit/ops.hpp"
#include "io/file.hpp"

namespace frit::llm {
namespace {

constexpr int64_t kPageSize = 256;

DType usual_cache_dtype(const ModelState& model) {
  const DType weights = model.weights.layers[0].down.weight.dtype();
  return is_block(weights) ? DType::f16 : weights;
}

Tensor as_rows(const Tensor& x) { return x.reshape({x.size(0) * x.size(1), x.size(2)}); }

/// One pass over some tokens. Activations are f32 [sequences, tokens, width], whatever the weights are.
class Pass {
 public:
  Pass(const ModelState& model, const KvCache& cache, const Tensor& input)
      : model_(model.architecture), weights_(model.weights), shard_(weights_.shard), cache_(cache) {
    const Tensor rows = input.reshape({2, cache.page_table.size(0), -1});
    positions_ = rows.select(0, 1);
    x_ = embed(rows.select(0, 0));
    // Padding has a negative position.
    if (weights_.positions)
      add(x_, embedding(clip(positions_, 0), weights_.positions, {.dtype = DType::f32}), {.out = x_});
  }

  /// Every token's keys and values are stored, but only the last `kept` tokens go on.
  void run_layer(int64_t index, int64_t kept) {
    const Layer& layer = weights_.layers[index];
    const Tensor keys = cache_.pages.select(0, index).select(0, 0);
    const Tensor values = cache_.pages.select(0, index).select(0, 1);
    Tensor q = shard_.heads.size() > 0 ? project_and_store(layer, keys, values) : x_.slice(2, 0, 0);
    for (Tensor* each : {&q, &x_, &positions_}) *each = each->slice(1, each->size(1) - kept, each->size(1));
    const Tensor mixed = shard_.heads.size() > 0 ? paged_attention(q, keys, values, cache_.page_table, positions_,
                                                                   {.window = model_.window})
                                                 : q;
    add_product(mixed.reshape({x_.size(0), kept, shard_.heads.size() * model_.head_dim}), layer.attention_output);
    model_.experts > 0 ? add_experts(layer) : add_product(expand(layer), layer.down);
  }

  void finish(const Tensor& logits) const {
    const Shape own = x_.shape().with(2, shard_.vocabulary.size());
    const Tensor out = shard_.splits_tensors() ? Tensor::empty(own, DType::f32, logits.device()) : logits.reshape(own);
    if (model_.block == Block::llama) {
      norm_linear(x_, weights_.final_norm.weight, weights_.output, {.eps = model_.eps, .out = out});
    } else {
      linear(layer_normed(weights_.final_norm), weights_.output, {}, {.out = out});
    }
    if (shard_.splits_tensors()) all_gather(as_rows(out), {.axis = 1, .group = shard_.tensor_group, .out = logits});
  }

 private:
  /// Of a split table, each rank gives the rows that it has, and zeros for the others.
  Tensor embed(const Tensor& ids) const {
    if (!shard_.splits_tensors()) return embedding(ids, weights_.embedding, {.dtype = DType::f32});
    const Tensor offsets = subtract(ids, shard_.vocabulary.first);
    const Tensor nearest = clip(offsets, 0, shard_.vocabulary.size() - 1);
    const Tensor rows = embedding(nearest, weights_.embedding, {.dtype = DType::f32});
    return all_reduce(where(equal(offsets, nearest).expand_dims(2), rows, 0), {.group = shard_.tensor_group});
  }

  Tensor layer_normed(const Part& norm) const { return layer_norm(x_, norm.weight, norm.bias, {.eps = model_.eps}); }

  void add_product(const Tensor& input, const Part& part) const {
    shard_.splits_tensors()
        ? matmul_all_reduce(input, part.weight, x_, part.bias, {.group = shard_.tensor_group, .out = x_})
        : linear_add(input, part.weight, x_, part.bias, {.out = x_});
  }

  Tensor project_and_store(const Layer& layer, const Tensor& keys, const Tensor& values) const {
    if (model_.block == Block::llama) {
      return norm_qkv_rope(x_, layer.attention_norm.weight, layer.q.weight, layer.k.weight, layer.v.weight, keys,
                           values, cache_.page_table, positions_, weights_.frequencies,
                           {layer.q.bias, layer.k.bias, layer.v.bias, layer.q_norm.weight, layer.k_norm.weight,
                            model_.eps, model_.rope_style});
    }
    const Tensor qkv = linear(layer_normed(layer.attention_norm), layer.qkv.weight, layer.qkv.bias)
                           .reshape({x_.size(0), -1, 3, shard_.heads.size(), model_.head_dim});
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

  static Tensor run_experts(const Layer& layer, const Tensor& rows, const Tensor& counts) {
    const Tensor hidden = grouped_matmul(rows, layer.gate.weight, counts);
    silu_mul(hidden, grouped_matmul(rows, layer.up.weight, counts), {.out = hidden});
    return grouped_matmul(hidden, layer.down.weight, counts);
  }

  /// Ranks that hold different experts each route their share of the tokens.
  void add_experts(const Layer& layer) const {
    const Group& group = shard_.expert_group;
    const Tensor all = as_rows(x_);
    const Tensor x = all.slice(0, group.share(all.size(0)).first, group.share(all.size(0)).last);
    const Tensor normed = rms_norm(x, layer.feed_forward_norm.weight, {.eps = model_.eps});
    const auto [gates, ids] = moe_route(linear(normed, layer.router.weight), model_.experts_per_token,
                                        {.renormalize = model_.renormalizes_gates});
    if (shard_.splits_experts()) {
      // With at most a token on each rank, this capacity is enough, and a decoding step's counts stay on the device.
      const auto capacity = all.size(0) <= group.size() ? std::optional(model_.experts_per_token) : std::nullopt;
      const auto [rows, counts, route] =
          moe_dispatch(normed, ids, model_.experts, {.capacity = capacity, .group = group});
      const Tensor own =
          moe_combine(run_experts(layer, rows, counts), route, gates, x, {.capacity = capacity, .group = group});
      all_gather(own, {.group = group, .out = all});
      return;
    }
    const auto [rows, counts, route] = moe_permute(normed, ids, model_.experts);
    const Tensor products = run_experts(layer, rows, counts);
    shard_.splits_tensors()
        ? add(x, all_reduce(moe_unpermute(products, route, gates), {.group = shard_.tensor_group}), {.out = x})
        : moe_unpermute(products, route, gates, x, {.out = x});
  }

  const Architecture& model_;
  const Weights& weights_;
  const Shard& shard_;
  const KvCache& cache_;
  Tensor positions_;
  Tensor x_;
};

}  // namespace

Tensor KvCache::describe(const ModelState& model, int64_t tokens, std::optional<DType> dtype, int64_t sequences) {
  const Architecture& sizes = model.architecture;
  const DType chosen = dtype.value_or(usual_cache_dtype(model));
  if (!is_float(chosen) || chosen == DType::f64) {
    fail(ErrorKind::type, "the cache's dtype is {}, expected f16, bf16 or f32", chosen);
  }
  const int64_t count = sequences * ceil_div(tokens, kPageSize);
  return Tensor::describe({sizes.layers, 2, count, model.weights.shard.kv_heads.size(), kPageSize, sizes.head_dim},
                          chosen);
}

KvCache::KvCache(const ModelState& model, int64_t tokens, std::optional<DType> dtype, int64_t sequences) {
  const Tensor described = describe(model, tokens, dtype, sequences);
  pages = with_subject(fmt::format("a cache of {} tokens", sequences * tokens),
                       [&] { return Tensor::empty(described.shape(), described.dtype(), model.device); });
  page_table = arange(pages.size(2), {}, 1, {.dtype = DType::i32, .device = model.device})
                   .reshape({sequences, pages.size(2) / sequences});
}

KvCache KvCache::with_table(const Tensor& table) const {
  KvCache other = *this;
  other.page_table = table;
  return other;
}

int64_t checked_context(const ModelState& model, std::optional<int64_t> asked) {
  constexpr int64_t kUsualContext = 4096;
  const int64_t context = asked.value_or(std::min(kUsualContext, model.info.context));
  require(context >= 1 && context <= model.info.context, "the context is {} tokens, expected 1 to the model's {}",
          context, model.info.context);
  return context;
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
    pass.run_layer(layer, (layer + 1 < layers ? input.elements() / 2 : logits.size(0)) / cache.page_table.size(0));
    if (after_layer) after_layer(layer);
  }
  pass.finish(logits);
}

void read_prompt(const ModelState& model, const KvCache& cache, std::span<const Token> ids, int64_t& length,
                 const Tensor& logits, const Progress& progress) {
  const int64_t count = std::ssize(ids);
  for (int64_t done = 0; done < count; done += kChunkTokens) {
    const int64_t more = std::min(kChunkTokens, count - done);
    const auto after_layer = [&](int64_t layer) {
      io::report(progress, "reading the prompt", done + more * (layer + 1) / model.info.layers, count);
    };
    const Tensor input = Tensor::from_vector(decoder_input(ids.subspan(done, more), length), model.device);
    run_decoder(model, cache, input, logits.slice(0, 0, done + more == count ? 1 : 0), after_layer);
    length += more;
  }
}

Tensor hand_over(const Tensor& result, const Stream& source) {
  source.synchronize();
  Tensor copied = copy(result);
  Stream::current(result.device()).synchronize();
  return copied;
}

}  // namespace frit::llm
