// Choosing a product for matmul, linear and the fused operators of a layer. Where there is none, a fused operator
// decomposes.
#include "ops/linear/linear.hpp"

#include "args/norm.hpp"
#include "kernels/formats/element.hpp"
#include "ops/layer/layer.hpp"
#include "vulkan/linear/products.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

using shared::kWeights;

/// One matrix with dense rows, by a few vectors.
bool plan_as_matvec(PlanBuilder& plan, const Tensor& vectors, const Tensor& matrix, const Tensor& y) {
  const auto is_narrow_float = [](const Tensor& x) { return lane_of(x.dtype()) == DType::f32; };
  return y.size(0) == 1 && is_narrow_float(vectors) && is_narrow_float(matrix) && is_narrow_float(y) &&
         ops::has_dense_rows(matrix) && ops::has_dense_rows(y) &&
         plan_matvec({.x = vectors, .weight = matrix.select(0, 0), .y = y}, plan);
}

bool plan_matmul(const ops::Matmul& op, PlanBuilder& plan) {
  for (const auto& [a, b, y] : ops::batched_products(plan, op.x1, op.x2, op.y)) {
    const Tensor rows = b.matrix_transpose();
    if (plan_as_matvec(plan, a, rows, y)) continue;
    if (y.size(2) == 1 && plan_as_matvec(plan, rows, a, y.matrix_transpose())) continue;
    plan_dense(plan, a, rows, y);
  }
  return true;
}

bool plan_linear(const ops::Linear& op, PlanBuilder& plan) {
  const Projection call{.x = op.x, .weight = op.weight, .y = op.y, .bias = op.bias};
  return plan_matvec(call, plan) || plan_on_matrix_units({&call, 1}, plan) || plan_tiles(call, plan);
}

bool plan_linear_add(const ops::LinearAdd& op, PlanBuilder& plan) {
  const Projection call{.x = op.x, .weight = op.weight, .y = op.y, .bias = op.bias, .residual = op.residual};
  return plan_matvec(call, plan) || plan_on_matrix_units({&call, 1}, plan);
}

Projection normalised(const auto& op, const Tensor& weight, const Tensor& y, const Tensor& bias = {}) {
  return {.x = op.x, .weight = weight, .y = y, .bias = bias, .norm_weight = op.norm_weight, .eps = op.eps};
}

bool plan_norm_linear(const ops::NormLinear& op, PlanBuilder& plan) {
  return plan_matvec(normalised(op, op.weight, op.y), plan);
}

bool plan_norm_gate_up(const ops::NormGateUp& op, PlanBuilder& plan) {
  Projection call = normalised(op, op.gate_weight, op.y);
  call.up_weight = op.up_weight;
  return plan_matvec(call, plan);
}

/// The mat-vec turns and stores the heads itself, unless each must first be normalised whole.
bool plan_fused_heads(const ops::NormQkvRope& op, PlanBuilder& plan) {
  const int64_t dim = op.key_cache.size(3);
  if (op.q_norm_weight || op.k_norm_weight || dim % 2 != 0 || !ops::has_dense_rows(op.key_cache) ||
      !ops::has_dense_rows(op.value_cache))
    return false;
  const auto project = [&](Projection call, const Tensor& frequencies, const Tensor& page_table) {
    call.heads = {op.positions, frequencies, page_table, dim, op.style == "interleaved"};
    return plan_matvec(call, plan);
  };
  return project(normalised(op, op.q_weight, op.q, op.q_bias), op.frequencies, {}) &&
         project(normalised(op, op.k_weight, op.key_cache, op.k_bias), op.frequencies, op.page_table) &&
         project(normalised(op, op.v_weight, op.value_cache, op.v_bias), {}, op.page_table);
}

/// The three products depend on nothing of each other's, so no barrier stands between them.
bool plan_norm_qkv_rope(const ops::NormQkvRope& op, PlanBuilder& plan) {
  if (op.positions.elements() == 0) return false;
  if (plan_fused_heads(op, plan)) return true;
  const Shape kv_shape = op.x.shape().with(-1, op.k_weight.size(0));
  std::array calls{normalised(op, op.q_weight, ops::query_buffer(plan, op), op.q_bias),
                   normalised(op, op.k_weight, plan.temporary(kv_shape, DType::f32), op.k_bias),
                   normalised(op, op.v_weight, plan.temporary(kv_shape, DType::f32), op.v_bias)};
  if (!std::all_of(calls.begin(), calls.end(), [&](const Projection& call) { return plan_matvec(call, plan); })) {
    calls[0].x =
        plan(ops::RmsNorm{.x = ops::widened(plan, op.x), .weight = ops::widened(plan, op.norm_weight), .eps = op.eps});
    if (!plan_on_matrix_units(calls, plan)) return false;
  }
  ops::rotate_and_store(plan, op, calls[0].y, calls[1].y, calls[2].y);
  return true;
}

const Kernel<ops::Matmul> matmul(shared::kElements, plan_matmul);
const Kernel<ops::Linear> linear(kWeights, plan_linear);
const Kernel<ops::LinearAdd> linear_add(kWeights, plan_linear_add);
const Kernel<ops::NormLinear> norm_linear(kWeights, plan_norm_linear);
const Kernel<ops::NormGateUp> norm_gate_up(kWeights, plan_norm_gate_up);
const Kernel<ops::NormQkvRope> norm_qkv_rope(kWeights, plan_norm_qkv_rope);

}  // namespace
}  // namespace frit::vulkan
