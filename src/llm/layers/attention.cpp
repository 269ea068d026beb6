#include "llm/layers/attention.hpp"

#include "frit/ops.hpp"

namespace frit::llm {
namespace {

/// Stores the keys and values, and returns the queries as [sequences, tokens, heads, dim].
Tensor project_and_store(const Attention& block, const Pass& pass, const Tensor& keys, const Tensor& values) {
  if (block.qkv) {
    const Tensor qkv = linear(block.norm(pass.x), block.qkv.weight(), block.qkv.bias(), {.precision = kLayerPrecision})
                           .reshape({pass.x.size(0), -1, 3, keys.size(1), block.head_dim});
    write_cache(qkv.select(2, 1), keys, pass.page_table, pass.positions);
    write_cache(qkv.select(2, 2), values, pass.page_table, pass.positions);
    return qkv.select(2, 0);
  }
  const Rope& rope = block.rope;
  const bool is_long = rope.long_frequencies && pass.context > rope.short_context;
  Tensor frequencies = (is_long ? rope.long_frequencies : rope.frequencies).weight();
  if (!frequencies) frequencies = Tensor::empty({0}, DType::f32, keys.device());
  return norm_qkv_rope(pass.x, block.norm.scale.weight(), block.q.weight(), block.k.weight(), block.v.weight(), keys,
                       values, pass.page_table, pass.positions, frequencies,
                       {.q_bias = block.q.bias(),
                        .k_bias = block.k.bias(),
                        .v_bias = block.v.bias(),
                        .q_norm_weight = block.q_norm.weight(),
                        .k_norm_weight = block.k_norm.weight(),
                        .eps = block.norm.eps,
                        .style = rope.style,
                        .magnitude = rope.magnitude,
                        .precision = kLayerPrecision});
}

}  // namespace

StateSpec Attention::state() const {
  const Shape token{(qkv ? qkv.weight().size(0) / 3 : k.weight().size(0)) / head_dim, head_dim};
  return {.paged = {token, token}};
}

void Attention::run(Pass& pass, std::span<const Tensor> caches, int64_t kept) const {
  // A rank may have no heads, and still takes part in the sum.
  const int64_t columns = output.weight().size(1);
  Tensor heads = columns > 0 ? project_and_store(*this, pass, caches[0], caches[1]) : pass.x.slice(2, 0, 0);
  heads = heads.slice(1, heads.size(1) - kept, heads.size(1));
  pass.keep_last(kept);
  if (columns > 0) {
    heads = paged_attention(heads, caches[0], caches[1], pass.page_table, pass.positions,
                            {.scale = scale, .window = window});
  }
  pass.add_projection(heads.reshape({pass.x.size(0), kept, columns}), output);
}

}  // namespace frit::llm
