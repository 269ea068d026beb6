#include "llm/layers/latent_attention.hpp"

#include <cmath>

#include "frit/ops.hpp"

namespace frit::llm {
namespace {

/// Each head of `x` [tokens, 1, heads, dim] by its own matrix.
Tensor multiply_heads(const Tensor& x, const Module& matrices) {
  const int64_t tokens = x.size(0);
  const int64_t heads = x.size(2);
  const Tensor counts = full({heads}, tokens, {.dtype = DType::i32, .device = x.device()});
  const Tensor y = grouped_matmul(x.swap_axes(0, 2).reshape({heads * tokens, x.size(3)}), matrices.weight(), counts, {},
                                  {.precision = kLayerPrecision});
  return y.reshape({heads, 1, tokens, y.size(1)}).swap_axes(0, 2);
}

void store_latents(const LatentAttention& block, const Pass& pass, const Tensor& cache) {
  const int64_t latent = cache.size(3) - block.rotary_dim;
  const Tensor kv = block.norm.project(pass.x, block.kv_down).expand_dims(2);
  rms_norm(kv.slice(3, 0, latent), block.kv_norm.scale.weight(),
           {.eps = block.kv_norm.eps, .out = kv.slice(3, 0, latent)});
  block.rope.rotate(pass, kv.slice(3, latent, cache.size(3)));
  write_cache(kv, cache, pass.places.pages.of_tokens, pass.places.positions);
}

Tensor attend_to_latents(const LatentAttention& block, const Pass& pass, const Tensor& cache) {
  const int64_t head_dim = block.plain_dim + block.rotary_dim;
  const Tensor projected = block.q_down ? block.q_norm.project(block.norm.project(pass.x, block.q_down), block.q)
                                        : block.norm.project(pass.x, block.q);
  const Tensor q = projected.reshape({pass.x.size(0), 1, projected.size(2) / head_dim, head_dim});
  const Tensor rotary = q.slice(3, block.plain_dim, head_dim);
  block.rope.rotate(pass, rotary);
  const Tensor queries = concat({multiply_heads(q.slice(3, 0, block.plain_dim), block.k_up), rotary}, {.axis = 3});
  const double scale = std::pow(block.rope.whole_magnitude, 2) / std::sqrt(head_dim);
  const Tensor values = cache.slice(3, 0, cache.size(3) - block.rotary_dim);
  return multiply_heads(pass.attend(queries, cache, values, {.scale = scale}), block.v_up);
}

}  // namespace

StateSpec LatentAttention::state() const { return {.paged = {{1, kv_down.weight().size(0)}}}; }

void LatentAttention::run(Pass& pass, std::span<const Tensor> caches, const Tensor& kept) const {
  store_latents(*this, pass, caches[0]);
  pass.keep(kept, pass.x);
  const int64_t columns = output.weight().size(1);
  const Tensor heads = columns > 0 ? attend_to_latents(*this, pass, caches[0]) : pass.x.slice(2, 0, 0);
  pass.add_projection(heads.reshape({pass.x.size(0), 1, columns}), output);
}

}  // namespace frit::llm
