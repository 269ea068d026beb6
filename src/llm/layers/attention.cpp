#include "llm/layers/attention.hpp"

#include "frit/ops.hpp"

namespace frit::llm {
namespace {

// These store any keys and values, and return the queries as [tokens, 1, heads, dim].

Tensor project_joined(const Attention& block, const Pass& pass, const Tensor& table, std::span<const Tensor> caches) {
  const Tensor qkv =
      block.norm.project(pass.x, block.qkv).reshape({pass.x.size(0), -1, 3, caches[0].size(1), block.head_dim});
  write_cache(qkv.select(2, 1), caches[0], table, pass.places.positions);
  write_cache(qkv.select(2, 2), caches[1], table, pass.places.positions);
  return qkv.select(2, 0);
}

Tensor project_queries(const Attention& block, const Pass& pass) {
  const int64_t heads = block.q.weight().size(0) / block.head_dim;
  const Tensor q = block.norm.project(pass.x, block.q).reshape({pass.x.size(0), 1, heads, block.head_dim});
  return block.rope.rotate(pass, rms_norm(q, block.q_norm.weight(), {.eps = block.norm.eps, .out = q}));
}

Tensor project_and_store(const Attention& block, const Pass& pass, std::span<const Tensor> caches) {
  const Tensor& table = pass.pages(block.window.has_value()).of_tokens;
  if (block.qkv) return project_joined(block, pass, table, caches);
  if (block.borrowed_layer) return project_queries(block, pass);
  const Module& v = block.v ? block.v : block.k;
  return norm_qkv_rope(pass.x, block.norm.scale.weight(), block.q.weight(), block.k.weight(), v.weight(), caches[0],
                       caches[1], table, pass.places.positions, block.rope.frequencies_for(pass),
                       {.q_bias = block.q.bias(),
                        .k_bias = block.k.bias(),
                        .v_bias = v.bias(),
                        .q_norm_weight = block.q_norm.weight(),
                        .k_norm_weight = block.k_norm.weight(),
                        .eps = block.norm.eps,
                        .style = block.rope.style,
                        .out = pass.scratch("queries", {block.q.weight().size(0) / block.head_dim, block.head_dim}),
                        .magnitude = block.rope.magnitude,
                        .precision = kLayerPrecision,
                        .v_norm_weight = block.v_norm ? block.v_norm.weight().to(pass.x.device()) : Tensor()});
}

void grow_queries(const Attention& block, const Pass& pass, const Tensor& q, int64_t page_size) {
  const int64_t span = block.rope.original_context;
  if (block.query_growth == 0 || pass.places.pages.of_tokens.size(1) * page_size <= span) return;
  const Tensor spans = floor_divide(clip(pass.places.positions, 0), span).astype(DType::f32);
  multiply(q, add(multiply(log1p(spans), block.query_growth), 1).reshape({q.size(0), 1, 1, 1}), {.out = q});
}

}  // namespace

StateSpec Attention::state() const {
  if (borrowed_layer) return {.borrowed_layer = borrowed_layer};
  const Shape token{(qkv ? qkv.weight().size(0) / 3 : k.weight().size(0)) / head_dim, head_dim};
  return {.paged = {token, token}, .window = window};
}

void Attention::run(Pass& pass, std::span<const Tensor> caches, const Tensor& kept) const {
  // A rank may have no heads, and still takes part in the sum.
  const int64_t columns = output.weight().size(1);
  Tensor heads = pass.keep(kept, columns > 0 ? project_and_store(*this, pass, caches) : pass.x.slice(2, 0, 0));
  if (columns > 0) {
    grow_queries(*this, pass, heads, caches[0].size(2));
    heads = pass.attend(heads, caches[0], caches[1], {.scale = scale, .window = window, .sinks = sinks.weight()});
  }
  heads = heads.reshape({pass.x.size(0), 1, columns});
  if (gate && columns > 0) sigmoid_mul(norm.project(pass.x, gate), heads, {.out = heads});
  pass.add_projection(heads, output, post_norm);
}

}  // namespace frit::llm
