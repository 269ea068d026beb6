// Choosing a kernel for a projection. A router's small matrix has its own, and for any other it goes by the rows:
//   one        the mat-vec
//   a few      few_rows.cu, unless dense weights must meet f32 rows exactly; those go through the mat-vec one by one
//   more       on Hopper the dequantising matmul for block formats or the FP8 one, and otherwise cuBLASLt
#include "cuda/linear/projection.hpp"

#include "cuda/attention/rope_and_cache.hpp"
#include "cuda/linear/dequant_matmul_hopper.hpp"
#include "cuda/linear/few_outputs.hpp"
#include "cuda/linear/few_rows.hpp"
#include "cuda/linear/many_rows.hpp"
#include "cuda/linear/matvec.hpp"

namespace frit::cuda {
namespace {

using Planner = void (*)(const Projection& call, PlanBuilder& plan);

/// Beyond this many tokens, dequantising the weights once for cuBLASLt is quicker: on Hopper, and before.
int64_t most_dequantised_tokens(const Projection& call) { return has_codebooks(call) ? 1024 : 2048; }
constexpr int64_t kMostTokensInPasses = 6 * kFewRows;

/// The kernels count in 32 bits.
bool has_modest_extents(const Projection& call) {
  constexpr int64_t kMaxExtent = 1 << 26;
  const auto fits = [](const Projection::Matrix& each) { return each.weight.size(0) <= kMaxExtent; };
  return call.x.size(-1) > 0 && std::max(call.x.size(-1), call.tokens()) <= kMaxExtent &&
         std::ranges::all_of(call.matrices, fits);
}

/// Null if none takes the call.
Planner planner_for_tensor_cores(const Projection& call, const Gpu& gpu) {
  const int64_t tokens = call.tokens();
  if (!has_modest_extents(call)) return nullptr;
  if (call.attention && (!Rotary::covers(*call.attention) || tokens > kMaxRotaryTokens)) return nullptr;
  if (has_narrow_weights(call)) return tokens <= kFewRows ? plan_few_rows : plan_narrow_products;
  if (!has_block_weights(call)) return nullptr;
  if (tokens <= (gpu.is_hopper() ? kFewRows : kMostTokensInPasses)) return plan_few_rows;
  const bool stays_in_float8 = has_float8_weights(call) && call.precision == Precision::low;
  if (gpu.is_hopper() && (tokens <= most_dequantised_tokens(call) || stays_in_float8)) return plan_dequant_matmul;
  return call.precision == Precision::high ? nullptr : plan_narrow_products;
}

void plan_staged(const Projection& given, Planner planner, PlanBuilder& plan) {
  Projection call = with_staged_inputs(given, plan);
  std::vector<Tensor> products;
  for (auto& [weight, bias, y] : call.matrices) {
    if (call.attention) {
      y = products.emplace_back(plan.temporary({call.tokens(), weight.size(0)}, DType::f32));
    } else if (y) {
      y = ops::output_rows(plan, y);
    }
  }
  if (std::exchange(call.attention, {})) call.epilogue = Epilogue::store;
  planner(call, plan);
  if (given.attention) plan_rotary(*given.attention, products, plan);
}

void plan_bare_matvec(const Projection& call, PlanBuilder& plan) { plan_matvec(call, plan); }

bool plan_as_matvec(const Projection& call, PlanBuilder& plan) {
  if (!is_quicker_without_rotary(call)) return plan_matvec(call, plan);
  plan_staged(call, plan_bare_matvec, plan);
  return true;
}

bool plan_projection(const Projection& call, PlanBuilder& plan) {
  if (plan_few_outputs(call, plan) || (call.tokens() == 1 && plan_as_matvec(call, plan))) return true;
  Planner planner = planner_for_tensor_cores(call, Gpu::of(plan));
  if (planner == nullptr) {
    if (plan_as_matvec(call, plan)) return true;
    if (call.norm_weight || call.matrices.size() > 1) return false;
    planner = plan_wide_product;
  }
  plan_staged(call, planner, plan);
  return true;
}

const kernels::ProjectionRegistration projection_kernels(kernel_table(), plan_projection);

}  // namespace

bool takes_grouped_projection(const Projection& call) {
  return has_modest_extents(call) && (has_block_weights(call) || has_narrow_weights(call));
}

void plan_grouped_projection(const Projection& call, PlanBuilder& plan) {
  // With more rows than this for each, many experts would be read twice.
  constexpr int64_t kFewRowsEach = kFewRows * 5 / 8;
  const bool is_many =
      Gpu::of(plan).is_hopper() && has_block_weights(call) && call.tokens() > kFewRowsEach * call.experts();
  plan_staged(call, is_many || call.interleaves_experts ? plan_dequant_matmul : plan_few_rows, plan);
}

}  // namespace frit::cuda
