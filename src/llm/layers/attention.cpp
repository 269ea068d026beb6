#include "llm/layers/attention.hpp"

#include "frit/ops.hpp"

namespace frit::llm {
namespace {

/// Stores the keys and values, and returns the queries as [tokens, 1, heads, dim].
Tensor project_and_store(const Attention& block, const Pass& pass, const Tensor& keys, const Tensor& values) {
  const Tensor& page_table = pass.places.page_table;
  const Tensor& positions = pass.places.positions;
  if (block.qkv) {
    const Tensor qkv = linear(block.norm(pass.x), block.qkv.weight(), block.qkv.bias(), {.precision = kLayerPrecision})
                           .reshape({pass.x.size(0), -1, 3, keys.size(1), block.head_dim});
    write_cache(qkv.select(2, 1), keys, page_table, positions);
    write_cache(qkv.select(2, 2), values, page_table, positions);
    return qkv.select(2, 0);
  }
  const Rope& rope = block.rope;
  const bool is_long = rope.long_frequencies && pass.context > rope.short_context;
  Tensor frequencies = (is_long ? rope.long_frequencies : rope.frequencies).weight();
  if (!frequencies) frequencies = Tensor::empty({0}, DType::f32, keys.device());
  return norm_qkv_rope(pass.x, block.norm.scale.weight(), block.q.weight(), block.k.weight(), block.v.weight(), keys,
                       values, page_table, positions, frequencies,
                       {.q_bias = block.q.bias(),
                        .k_bias = block.k.bias(),
                        .v_bias = block.v.bias(),
                        .q_norm_weight = block.q_norm.weight(),
                        .k_norm_weight = block.k_norm.weight(),
                        .eps = block.norm.eps,
                        .style = rope.style,
                        .out = pass.scratch("queries", {block.q.weight().size(0) / block.head_dim, block.head_dim}),
                        .magnitude = rope.magnitude,
                        .precision = kLayerPrecision});
}

Tensor attend(const Attention& block, const Pass& pass, const Tensor& q, std::span<const Tensor> caches) {
  const auto& [positions, page_table, singles, chunk_table, chunk_starts] = pass.places;
  Tensor y = pass.scratch("heads", {q.size(2), q.size(3)});
  const auto single = [count = singles](const Tensor& all) { return all.slice(0, 0, count); };
  const auto chunked = [first = singles](const Tensor& all) {
    return all.slice(0, first, all.size(0)).swap_axes(0, 1);
  };
  if (singles > 0) {
    paged_attention(single(q), caches[0], caches[1], single(page_table), single(positions),
                    {.scale = block.scale, .window = block.window, .out = single(y)});
  }
  if (singles < q.size(0)) {
    paged_attention(chunked(q), caches[0], caches[1], chunk_table, chunked(positions),
                    {.scale = block.scale, .window = block.window, .out = chunked(y), .starts = chunk_starts});
  }
  return y;
}

}  // namespace

StateSpec Attention::state() const {
  const Shape token{(qkv ? qkv.weight().size(0) / 3 : k.weight().size(0)) / head_dim, head_dim};
  return {.paged = {token, token}};
}

void Attention::run(Pass& pass, std::span<const Tensor> caches, const Tensor& kept) const {
  // A rank may have no heads, and still takes part in the sum.
  const int64_t columns = output.weight().size(1);
  Tensor heads = columns > 0 ? project_and_store(*this, pass, caches[0], caches[1]) : pass.x.slice(2, 0, 0);
  if (kept) {
    heads = take(heads, kept, {.axis = 0});
    pass.keep(kept);
  }
  if (columns > 0) heads = attend(*this, pass, heads, caches);
  pass.add_projection(heads.reshape({pass.x.size(0), 1, columns}), output);
}

}  // namespace frit::llm
