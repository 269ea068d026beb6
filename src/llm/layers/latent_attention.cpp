#include "llm/layers/latent_attention.hpp"

#include <cmath>

#include "frit/ops.hpp"

namespace frit::llm {
namespace {

/// `kv` is [tokens, 1, latent + rotary_dim], and is overwritten.
void store_latents(const LatentAttention& block, const Pass& pass, const Tensor& kv, const Tensor& cache) {
  const int64_t width = cache.size(3) - block.rotary_dim;
  const Tensor head = kv.expand_dims(2);
  const Tensor latent = head.slice(3, 0, width);
  rms_norm(latent, block.kv_norm.scale.weight(), {.eps = block.kv_norm.eps, .out = latent});
  block.rope.rotate(pass, head.slice(3, width, cache.size(3)));
  write_cache(head, cache, pass.places.pages.of_tokens, pass.places.positions);
}

/// `projected` is [tokens, 1, heads * (plain_dim + rotary_dim)].
Tensor attend_to_latents(const LatentAttention& block, const Pass& pass, const Tensor& projected, const Tensor& cache) {
  const int64_t head_dim = block.plain_dim + block.rotary_dim;
  const int64_t width = cache.size(3) - block.rotary_dim;
  const Tensor q = projected.reshape({pass.x.size(0), projected.size(2) / head_dim, head_dim});
  const Tensor queries = pass.scratch("queries", {q.size(1), cache.size(3)});
  const Tensor absorbed = queries.select(1, 0);
  // With its heads in the place of a sequence's tokens, the rotary part has dense rows.
  block.rope.rotate(pass, q.slice(2, block.plain_dim, head_dim).expand_dims(2),
                    absorbed.slice(2, width, cache.size(3)).expand_dims(2));
  head_linear(q.slice(2, 0, block.plain_dim), block.k_up.weight(),
              {.precision = kLayerPrecision, .out = absorbed.slice(2, 0, width)});
  const double scale = std::pow(block.rope.whole_magnitude, 2) / std::sqrt(head_dim);
  const Tensor latents = pass.attend(queries, cache, cache.slice(3, 0, width), {.scale = scale});
  return head_linear(latents.select(1, 0), block.v_up.weight(), {.precision = kLayerPrecision});
}

}  // namespace

StateSpec LatentAttention::state() const { return {.paged = {{1, kv_down.weight().size(0)}}}; }

void LatentAttention::run(Pass& pass, std::span<const Tensor> caches, const Tensor& kept) const {
  const auto [first_product, kv] = norm.project_all(pass.x, {q_down ? q_down : q, kv_down});
  store_latents(*this, pass, kv, caches[0]);
  const Tensor queries = pass.keep(kept, first_product);
  const int64_t columns = output.weight().size(1);
  const Tensor heads = columns > 0
                           ? attend_to_latents(*this, pass, q_down ? q_norm.project(queries, q) : queries, caches[0])
                           : pass.x.slice(2, 0, 0);
  pass.add_projection(heads.reshape({pass.x.size(0), 1, columns}), output);
}

}  // namespace frit::llm
