// Choosing a product for matmul, linear and the fused operators of a layer. Where there is none, a fused operator
// decomposes.
#include "ops/linear/linear.hpp"

#include "vulkan/attention/rope_and_cache.hpp"
#include "vulkan/linear/products.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

/// One matrix with dense rows, by a few vectors.
bool plan_as_matvec(PlanBuilder& plan, const Tensor& vectors, const Tensor& matrix, const Tensor& y) {
  const auto is_narrow_float = [](const Tensor& x) { return lane_of(x.dtype()) == DType::f32; };
  return y.size(0) == 1 && is_narrow_float(vectors) && is_narrow_float(matrix) && is_narrow_float(y) &&
         ops::has_dense_rows(matrix) && ops::has_dense_rows(y) &&
         plan_matvec({.x = vectors, .matrices = {{matrix.select(0, 0), {}, y}}}, plan);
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

bool plan_projection(const Projection& call, PlanBuilder& plan) {
  if (plan_matvec(call, plan)) return true;
  if (!call.attention) return plan_on_matrix_units(call, plan) || plan_tiles(call, plan);
  const Projection split = call.with_separate_rope(plan);
  Projection products = split;
  products.attention.reset();
  if (!plan_matvec(products, plan) && !plan_on_matrix_units(products, plan)) return false;
  plan_rope_and_cache(split, plan);
  return true;
}

const Kernel<ops::Matmul> matmul(kElements, plan_matmul);
const kernels::ProjectionRegistration projection_kernels(kernel_table(), plan_projection);

}  // namespace
}  // namespace frit::vulkan
