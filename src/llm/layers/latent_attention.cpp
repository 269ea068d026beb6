#include "llm/layers/latent_attention.hpp"

#include <cmath>

#include "frit/ops.hpp"

namespace frit::llm {
namespace {

/// Stores the latents, and returns the queries as [tokens, 1, heads, latent + rotary_dim].
Tensor absorbed_queries(const LatentAttention& block, const Pass& pass, const Tensor& cache) {
  const int64_t head_dim = block.plain_dim + block.rotary_dim;
  const int64_t heads = block.q.weight().size(0) / head_dim;
  const int64_t latent = cache.size(3) - block.rotary_dim;
  const auto [first_product, kv] =
      block.norm.project_all(pass.x, {block.q_down ? block.q_down : block.q, block.kv_down});
  const Tensor q = (block.q_down ? block.q_norm.project(first_product, block.q) : first_product)
                       .reshape({pass.x.size(0), 1, heads, head_dim});
  Tensor queries = pass.scratch("queries", {heads, cache.size(3)});
  latent_rope(q.slice(3, block.plain_dim, head_dim), kv, block.kv_norm.scale.weight(), cache,
              pass.places.pages.of_tokens, pass.places.positions, block.rope.frequencies_for(pass),
              {.eps = block.kv_norm.eps,
               .style = block.rope.style,
               .magnitude = block.rope.magnitude,
               .out = queries.slice(3, latent, cache.size(3))});
  head_linear(q.select(1, 0).slice(2, 0, block.plain_dim), block.k_up.weight(),
              {.precision = kLayerPrecision, .out = queries.select(1, 0).slice(2, 0, latent)});
  return queries;
}

}  // namespace

StateSpec LatentAttention::state() const { return {.paged = {{1, kv_down.weight().size(0)}}}; }

void LatentAttention::run(Pass& pass, std::span<const Tensor> caches, const Tensor& kept) const {
  // A rank may have no heads, and still takes part in the sum.
  const int64_t columns = output.weight().size(1);
  Tensor heads = pass.keep(kept, columns > 0 ? absorbed_queries(*this, pass, caches[0]) : pass.x.slice(2, 0, 0));
  if (columns > 0) {
    const double scale = std::pow(rope.whole_magnitude, 2) / std::sqrt(plain_dim + rotary_dim);
    const Tensor latents = caches[0].slice(3, 0, caches[0].size(3) - rotary_dim);
    heads = pass.attend(heads, caches[0], latents, {.scale = scale});
    heads = head_linear(heads.select(1, 0), v_up.weight(), {.precision = kLayerPrecision});
  }
  pass.add_projection(heads.reshape({pass.x.size(0), 1, columns}), output);
}

}  // namespace frit::llm
