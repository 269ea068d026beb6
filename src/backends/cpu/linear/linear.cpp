// linear and the fused operators of a layer, as projections.
#include "ops/linear/linear.hpp"

#include "args/ops/rms_norm.hpp"
#include "cpu/linear/projection.hpp"
#include "ops/layer/layer.hpp"

namespace frit::cpu {
namespace {

using shared::kWeights;

Tensor normalised_input(PlanBuilder& plan, const auto& op) {
  return plan(ops::RmsNorm{.x = ops::widened(plan, op.x), .weight = ops::widened(plan, op.norm_weight), .eps = op.eps});
}

const Kernel<ops::Linear> linear(kWeights, [](const ops::Linear& op, PlanBuilder& plan) {
  plan_projection(plan, op.x, {{op.weight, op.bias, op.y}});
  return true;
});

const Kernel<ops::LinearAdd> linear_add(kWeights, [](const ops::LinearAdd& op, PlanBuilder& plan) {
  plan_projection(plan, op.x, {{.weight = op.weight, .bias = op.bias, .y = op.y, .residual = op.residual}});
  return true;
});

const Kernel<ops::NormLinear> norm_linear(kWeights, [](const ops::NormLinear& op, PlanBuilder& plan) {
  plan_projection(plan, normalised_input(plan, op), {{op.weight, {}, op.y}});
  return true;
});

const Kernel<ops::NormGateUp> norm_gate_up(kWeights, [](const ops::NormGateUp& op, PlanBuilder& plan) {
  plan_projection(plan, normalised_input(plan, op), {{op.gate_weight, {}, op.y, op.up_weight}});
  return true;
});

const Kernel<ops::NormQkvRope> norm_qkv_rope(kWeights, [](const ops::NormQkvRope& op, PlanBuilder& plan) {
  if (op.positions.elements() == 0) return false;
  const Shape kv_shape = op.x.shape().with(-1, op.k_weight.size(0));
  const Tensor q = ops::query_buffer(plan, op);
  const Tensor k = plan.temporary(kv_shape, DType::f32);
  const Tensor v = plan.temporary(kv_shape, DType::f32);
  plan_projection(plan, normalised_input(plan, op),
                  {{op.q_weight, op.q_bias, q}, {op.k_weight, op.k_bias, k}, {op.v_weight, op.v_bias, v}});
  ops::rotate_and_store(plan, op, q, k, v);
  return true;
});

}  // namespace
}  // namespace frit::cpu
