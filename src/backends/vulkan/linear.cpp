// Planning matmul, linear and the fused operators of a layer. A few tokens go through the mat-vec. For more, a fused
// operator decomposes, and linear is a tiled product.
#include "ops/linear/linear.hpp"

#include "args/elementwise.hpp"
#include "ops/layer/layer.hpp"
#include "shared/element.hpp"
#include "shared/lookup.hpp"
#include "vulkan/dispatch.hpp"

namespace frit::vulkan {
namespace {

using shared::kWeights;

constexpr int64_t kFewTokens = 8;
constexpr int64_t kTileSide = 128;
/// A longer sum takes several dispatches, so that none runs for long.
constexpr int64_t kMaxDepth = 16384;

/// How a tile's runs of four lie in `x` [batch, rows, depth], as matmul.comp numbers the ways.
uint32_t runs_of(const Tensor& x) {
  const Shape& strides = x.byte_strides();
  const int axis = std::abs(strides[1]) < std::abs(strides[2]) && x.size(1) > 1 ? 1 : 2;
  const bool whole =
      x.size(axis) % 4 == 0 &&
      fits_fours(x.dtype(), strides[axis], ops::address_bits(x) | (x.size(0) > 1 ? strides[0] : 0) | strides[3 - axis]);
  return (axis == 1 ? 1 : 0) + (whole ? 2 : 0);
}

/// `y = a @ b.T + bias`, for [batch, m, k] and [batch, n, k]. With a layout of `blocks`, `b` is the bytes of a weight.
void plan_tiles(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y, const Tensor& bias,
                uint32_t blocks = 0) {
  const int64_t m = y.size(1);
  const int64_t n = y.size(2);
  require(std::max(m, n) <= INT32_MAX, "a product of shape {} has an extent above the limit of 2^31 - 1", y.shape());
  plan.launch([=](const Run& run) {
    Dispatch(run, "matmul", lane_of(y.dtype()))
        .reads(a)
        .reads(b)
        .writes(y)
        .reads(bias)
        .add(static_cast<int>(m), static_cast<int>(n), static_cast<int>(a.size(2)))
        .options(runs_of(a), blocks != 0 ? 0 : runs_of(b), blocks)
        .launch(y.size(0) * ceil_div(m, kTileSide) * ceil_div(n, kTileSide));
  });
}

void plan_dense(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y) {
  const int64_t depth = a.size(2);
  if (depth <= kMaxDepth) return plan_tiles(plan, a, b, y, {});
  const PlanBuilder::Scope scope(plan);
  const Tensor total = plan.temporary(y.shape(), lane_of(y.dtype()));
  const Tensor part = plan.temporary(y.shape(), total.dtype());
  for (int64_t first = 0; first < depth; first += kMaxDepth) {
    const int64_t last = std::min(depth, first + kMaxDepth);
    plan_tiles(plan, a.slice(2, first, last), b.slice(2, first, last), first == 0 ? total : part, {});
    if (first > 0) plan(ops::Add{total, part, total});
  }
  ops::copy_into(plan, total, y);
}

struct MatVec {
  Tensor x;
  Tensor weight;
  Tensor y;
  Tensor bias{};
  Tensor residual{};
  /// If given, `x` goes through an RMS norm first.
  Tensor norm_weight{};
  double eps = 0;
  /// If given, `y` is `silu_mul` of the two products.
  Tensor up_weight{};
};

bool has_few_tokens(const Tensor& x) { return ops::row_shape(x)[0] <= kFewTokens && x.size(-1) > 0; }

bool plan_matvec(const MatVec& call, PlanBuilder& plan) {
  if (!has_few_tokens(call.x) || std::max(call.weight.size(0), call.weight.size(1)) > INT32_MAX) return false;
  const Tensor x = ops::input_rows(plan, call.x);
  const Tensor norm_weight = ops::dense_rows(plan, call.norm_weight);
  const Tensor weight = shared::weight_rows(plan, call.weight);
  const Tensor up_weight = shared::weight_rows(plan, call.up_weight);
  const Tensor bias = ops::dense_rows(plan, call.bias);
  const Tensor residual = ops::input_rows(plan, call.residual);
  const Tensor y = ops::output_rows(plan, call.y);
  const bool aligned = is_aligned(x, 16) && is_aligned(norm_weight) && is_aligned(weight) && is_aligned(up_weight);
  plan.launch([=, eps = static_cast<float>(call.eps)](const Run& run) {
    Dispatch(run, "matvec")
        .reads(x)
        .reads(norm_weight)
        .reads(weight)
        .reads(up_weight)
        .reads(bias)
        .reads(residual)
        .writes(y)
        .add(static_cast<int>(x.size(0)), static_cast<int>(y.size(1)), static_cast<int>(x.size(1)), eps)
        .options(layout_of(weight), layout_of(up_weight), aligned, static_cast<bool>(norm_weight))
        .launch(x.size(0) * ceil_div(y.size(1), up_weight ? 2 : 4));
  });
  return true;
}

const Kernel<ops::Matmul> matmul(shared::kElements, [](const ops::Matmul& op, PlanBuilder& plan) {
  for (const auto& [a, b, y] : ops::batched_products(plan, op.x1, op.x2, op.y))
    plan_dense(plan, a, b.matrix_transpose(), y);
  return true;
});

const Kernel<ops::Linear> linear(kWeights, [](const ops::Linear& op, PlanBuilder& plan) {
  if (plan_matvec({.x = op.x, .weight = op.weight, .y = op.y, .bias = op.bias}, plan)) return true;
  if (op.x.size(-1) > 2 * kMaxDepth) return false;
  const Tensor& weight = op.weight;
  const Tensor x = ops::reshaped(plan, op.x, ops::row_shape(op.x)).expand_dims(0);
  const Tensor y = ops::output_rows(plan, op.y).expand_dims(0);
  if (!is_block(weight.dtype())) {
    plan_tiles(plan, x, weight.expand_dims(0), y, op.bias);
    return true;
  }
  const int64_t row_bytes = weight.size(1) / info(weight.dtype()).values *
                            (weight.is_packed() ? packed_block_bytes(weight.dtype()) : info(weight.dtype()).bytes);
  plan_tiles(plan, x, TensorAccess::bytes_of(weight, {1, weight.size(0), row_bytes}, {0, weight.byte_strides()[0], 1}),
             y, op.bias, layout_of(weight));
  return true;
});

const Kernel<ops::LinearAdd> linear_add(kWeights, [](const ops::LinearAdd& op, PlanBuilder& plan) {
  return plan_matvec({.x = op.x, .weight = op.weight, .y = op.y, .bias = op.bias, .residual = op.residual}, plan);
});

const Kernel<ops::NormLinear> norm_linear(kWeights, [](const ops::NormLinear& op, PlanBuilder& plan) {
  return plan_matvec({.x = op.x, .weight = op.weight, .y = op.y, .norm_weight = op.norm_weight, .eps = op.eps}, plan);
});

const Kernel<ops::NormGateUp> norm_gate_up(kWeights, [](const ops::NormGateUp& op, PlanBuilder& plan) {
  return plan_matvec({.x = op.x,
                      .weight = op.gate_weight,
                      .y = op.y,
                      .norm_weight = op.norm_weight,
                      .eps = op.eps,
                      .up_weight = op.up_weight},
                     plan);
});

/// The three products depend on nothing of each other's, so no barrier stands between them.
const Kernel<ops::NormQkvRope> norm_qkv_rope(kWeights, [](const ops::NormQkvRope& op, PlanBuilder& plan) {
  const Shape kv_shape = op.x.shape().with(-1, op.k_weight.size(0));
  const Tensor q = ops::query_buffer(plan, op);
  const Tensor k = plan.temporary(kv_shape, DType::f32);
  const Tensor v = plan.temporary(kv_shape, DType::f32);
  const auto project = [&](const Tensor& weight, const Tensor& bias, const Tensor& y) {
    return plan_matvec(
        {.x = op.x, .weight = weight, .y = y, .bias = bias, .norm_weight = op.norm_weight, .eps = op.eps}, plan);
  };
  if (!project(op.q_weight, op.q_bias, q) || !project(op.k_weight, op.k_bias, k) || !project(op.v_weight, op.v_bias, v))
    return false;
  ops::rotate_and_store(plan, op, q, k, v);
  return true;
});

}  // namespace
}  // namespace frit::vulkan
