// Choosing a kernel for a projection. A few rows go through the mat-vec, and on Hopper several go through the
// dequantising matmul. For more, a fused operator decomposes, and linear hands cuBLASLt its weight a tile at a time.
#include "cuda/linear/projection.hpp"

#include "args/quantized.hpp"
#include "cuda/array/elementwise.hpp"
#include "cuda/linear/blas.hpp"
#include "cuda/linear/dequant_matmul_hopper.hpp"
#include "cuda/linear/matvec.hpp"

namespace frit::cuda {
namespace {

/// This many weights are converted at a time.
constexpr int64_t kTileValues = int64_t{1} << 26;
constexpr int64_t kTileRowMultiple = 256;

void plan_many_rows(const Projection& call, PlanBuilder& plan) {
  const Projection::Matrix& matrix = call.matrices[0];
  const DType stored = matrix.weight.dtype();
  // Unlike dtypes meet in f32, which loses nothing. Only a quantised product may round.
  const bool is_tf32 = is_block(stored) && call.is_precise;
  const DType common = is_block(stored) && !is_tf32 ? DType::bf16 : stored == call.x.dtype() ? stored : DType::f32;
  const Tensor x = ops::as_dtype(plan, ops::input_rows(plan, call.x), common).expand_dims(0);
  const Tensor y = ops::output_rows(plan, matrix.y);
  const bool direct = y.dtype() == DType::f32 || (y.dtype() == common && !matrix.bias);
  const Tensor sums = direct ? y : plan.temporary(y.shape(), DType::f32);
  const int64_t rows = matrix.weight.size(0);
  const int64_t tile =
      stored == common ? rows : round_up(ceil_div(kTileValues, std::max<int64_t>(x.size(2), 1)), kTileRowMultiple);
  for (int64_t first = 0; first < rows; first += tile) {
    const PlanBuilder::Scope scope(plan);
    const int64_t last = std::min(rows, first + tile);
    const Tensor part = matrix.weight.slice(0, first, last);
    const Tensor weight = is_block(stored) ? plan(ops::Dequantize{part, common}) : ops::as_dtype(plan, part, common);
    (is_tf32 ? plan_tf32_product : plan_product)(plan, x, weight.swap_axes(0, 1).expand_dims(0),
                                                 sums.slice(1, first, last).expand_dims(0));
  }
  if (matrix.bias) return plan_map({ops::Function::add, {y, sums, matrix.bias}}, plan);
  if (!direct) ops::copy_into(plan, sums, y);
}

bool plan_projection(const Projection& call, PlanBuilder& plan) {
  if (plan_dequant_matmul(call, plan) || plan_matvec(call, plan)) return true;
  if (call.norm_weight || call.epilogue != Epilogue::store) return false;
  plan_many_rows(call, plan);
  return true;
}

const kernels::ProjectionRegistration projection_kernels(kernel_table(), plan_projection);

}  // namespace

Projection with_staged_inputs(Projection call, PlanBuilder& plan) {
  constexpr int kAlignment = 16;
  call.x = ops::input_rows(plan, call.x, kAlignment);
  call.norm_weight = ops::dense_rows(plan, call.norm_weight, kAlignment);
  for (auto& [weight, bias, y] : call.matrices) {
    if (is_block(weight.dtype()) && !weight.is_packed()) weight = plan(ops::Pack{weight});
    bias = ops::dense_rows(plan, bias);
  }
  return call;
}

}  // namespace frit::cuda
