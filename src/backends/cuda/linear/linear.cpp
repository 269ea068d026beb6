// linear and the fused operators of a layer. A few rows go through the mat-vec, and on Hopper several go through
// the decoding tiles. For more, a fused operator decomposes, and linear hands cuBLASLt its weight a tile at a time.
#include "ops/linear/linear.hpp"

#include "args/quantized.hpp"
#include "cuda/array/elementwise.hpp"
#include "cuda/linear/blas.hpp"
#include "cuda/linear/dequant_matmul_hopper.hpp"
#include "cuda/linear/matvec.hpp"

namespace frit::cuda {
namespace {

using shared::kWeights;

/// This many weights are converted at a time.
constexpr int64_t kTileValues = int64_t{1} << 26;
constexpr int64_t kTileRowMultiple = 256;

/// So many rows of logits score a text. Fewer are a step of several sequences, where speed matters more.
bool scores_text(const Tensor& x, const Tensor& weight) {
  constexpr int64_t kMaxSequences = 128;
  return is_block(weight.dtype()) && ops::gives_logits(weight.size(0), weight.size(1)) &&
         ops::row_shape(x)[0] > kMaxSequences;
}

void plan_many_rows(const ops::Linear& op, PlanBuilder& plan) {
  const DType stored = op.weight.dtype();
  // Unlike dtypes meet in f32, which loses nothing. Only a quantised product may round.
  const bool is_tf32 = scores_text(op.x, op.weight);
  const DType common = is_block(stored) && !is_tf32 ? DType::bf16 : stored == op.x.dtype() ? stored : DType::f32;
  const Tensor x = ops::as_dtype(plan, ops::input_rows(plan, op.x), common).expand_dims(0);
  const Tensor y = ops::output_rows(plan, op.y);
  const bool direct = y.dtype() == DType::f32 || (y.dtype() == common && !op.bias);
  const Tensor sums = direct ? y : plan.temporary(y.shape(), DType::f32);
  const int64_t rows = op.weight.size(0);
  const int64_t tile =
      stored == common ? rows : round_up(ceil_div(kTileValues, std::max<int64_t>(x.size(2), 1)), kTileRowMultiple);
  for (int64_t first = 0; first < rows; first += tile) {
    const PlanBuilder::Scope scope(plan);
    const int64_t last = std::min(rows, first + tile);
    const Tensor part = op.weight.slice(0, first, last);
    const Tensor weight = is_block(stored) ? plan(ops::Dequantize{part, common}) : ops::as_dtype(plan, part, common);
    (is_tf32 ? plan_tf32_product : plan_product)(plan, x, weight.swap_axes(0, 1).expand_dims(0),
                                                 sums.slice(1, first, last).expand_dims(0));
  }
  if (op.bias) return plan_map({ops::Function::add, {y, sums, op.bias}}, plan);
  if (!direct) ops::copy_into(plan, sums, y);
}

bool plan_projection(const ProjectionCall& call, PlanBuilder& plan) {
  if (call.weights.size() == 1 && scores_text(call.x, call.weights[0])) return false;
  return plan_decoding_tiles(call, plan) || plan_matvec(call, plan);
}

const Kernel<ops::Linear> linear(kWeights, [](const ops::Linear& op, PlanBuilder& plan) {
  if (!plan_projection({.x = op.x, .weights = {op.weight}, .biases = {op.bias}, .y = op.y}, plan))
    plan_many_rows(op, plan);
  return true;
});

const Kernel<ops::LinearAdd> linear_add(kWeights, [](const ops::LinearAdd& op, PlanBuilder& plan) {
  return plan_projection({.x = op.x, .weights = {op.weight}, .biases = {op.bias}, .residual = op.residual, .y = op.y},
                         plan);
});

const Kernel<ops::NormLinear> norm_linear(kWeights, [](const ops::NormLinear& op, PlanBuilder& plan) {
  return plan_projection({.x = op.x, .norm_weight = op.norm_weight, .eps = op.eps, .weights = {op.weight}, .y = op.y},
                         plan);
});

const Kernel<ops::NormGateUp> norm_gate_up(kWeights, [](const ops::NormGateUp& op, PlanBuilder& plan) {
  return plan_projection(
      {.x = op.x, .norm_weight = op.norm_weight, .eps = op.eps, .weights = {op.gate_weight, op.up_weight}, .y = op.y},
      plan);
});

const Kernel<ops::NormQkvRope> norm_qkv_rope(kWeights, [](const ops::NormQkvRope& op, PlanBuilder& plan) {
  return plan_projection({.x = op.x,
                          .norm_weight = op.norm_weight,
                          .eps = op.eps,
                          .weights = {op.q_weight, op.k_weight, op.v_weight},
                          .biases = {op.q_bias, op.k_bias, op.v_bias},
                          .y = op.q,
                          .attention = &op},
                         plan);
});

}  // namespace

ProjectionCall with_staged_inputs(const ProjectionCall& given, PlanBuilder& plan) {
  constexpr int kAlignment = 16;
  ProjectionCall call = given;
  call.x = ops::input_rows(plan, call.x, kAlignment);
  call.norm_weight = ops::dense_rows(plan, call.norm_weight, kAlignment);
  for (Tensor& weight : call.weights) {
    if (is_block(weight.dtype()) && !weight.is_packed()) weight = plan(ops::Pack{weight});
  }
  for (Tensor& bias : call.biases) bias = ops::dense_rows(plan, bias);
  call.attention = nullptr;
  return call;
}

}  // namespace frit::cuda
