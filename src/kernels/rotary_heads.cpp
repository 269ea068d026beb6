#include "kernels/rotary_heads.hpp"

#include "ops/staging.hpp"

namespace frit::kernels {
namespace {

RotaryHeads with_parts(const auto& op, const std::array<RotaryHeads::Part, 3>& parts, PlanBuilder& plan) {
  return {parts,
          ops::contiguous(plan, op.page_table),
          ops::contiguous(plan, op.positions),
          ops::contiguous(plan, op.frequencies),
          op.eps,
          op.magnitude,
          op.style == "interleaved"};
}

}  // namespace

RotaryHeads RotaryHeads::of(const ops::NormQkvRope& op, std::span<const Tensor> products, PlanBuilder& plan) {
  const auto part = [&](const Tensor& x, const Tensor& norm_weight, const Tensor& y, int64_t heads) {
    return Part{x.try_reshape({op.positions.elements() * heads, op.q.size(3)}), ops::dense_rows(plan, norm_weight), y,
                heads};
  };
  return with_parts(op,
                    {part(products[0], op.q_norm_weight, ops::output_rows(plan, op.q), op.q.size(2)),
                     part(products[1], op.k_norm_weight, op.key_cache, op.key_cache.size(1)),
                     part(products[2], op.v_norm_weight, op.value_cache, op.key_cache.size(1))},
                    plan);
}

RotaryHeads RotaryHeads::of(const ops::LatentRope& op, PlanBuilder& plan) {
  const Tensor kv = ops::input_rows(plan, ops::widened(plan, op.kv));
  const int64_t latent = op.norm_weight.size(0);
  return with_parts(
      op,
      {Part{ops::input_rows(plan, ops::widened(plan, op.q)), {}, ops::output_rows(plan, op.y), op.q.size(2)},
       Part{kv.slice(1, latent, kv.size(1)), {}, op.cache.slice(3, latent, kv.size(1)), 1},
       Part{kv.slice(1, 0, latent), ops::dense_rows(plan, op.norm_weight), op.cache.slice(3, 0, latent), 1}},
      plan);
}

}  // namespace frit::kernels
