// moe_experts. Tokens that seldom share an expert go through the mat-vec, which reads the chosen ids itself. More are
// grouped by expert, and the first product gathers their rows. head_linear is alike, with a head for an expert.
#include "args/ops/full.hpp"
#include "cuda/experts/grouped_matmul_hopper.hpp"
#include "cuda/experts/routing.hpp"
#include "cuda/linear/matvec.hpp"
#include "cuda/linear/projection.hpp"

namespace frit::cuda {
namespace {

bool plan_experts(const ops::MoeExperts& op, PlanBuilder& plan) {
  if (op.expert_ids.elements() == 0) return false;
  if (plan_expert_matvecs(op, plan)) return true;
  const int64_t experts = ops::expert_count(op);
  const ops::MoePermute grouping{.expert_ids = op.expert_ids,
                                 .experts = experts,
                                 .counts = plan.temporary({experts}, DType::i32),
                                 .route = plan.temporary(op.expert_ids.shape(), DType::i32)};
  auto [gate_up, down] = kernels::ExpertProducts(op, grouping.counts, plan);
  if (!takes_grouped_projection(gate_up) || !takes_grouped_projection(down) || takes_dense_tiles(down, plan))
    return false;
  gate_up.sources = plan_grouping(grouping, plan);
  plan_grouped_projection(gate_up, plan);
  plan_grouped_projection(down, plan);
  ops::combine_experts(plan, op, down.matrices[0].y, grouping.route);
  return true;
}

/// Hopper's tiles read and write each head's rows where they lie.
bool plan_head_linear(const ops::HeadLinear& op, PlanBuilder& plan) {
  if (plan_head_matvecs(op, plan)) return true;
  if (!Gpu::of(plan).is_hopper() || !op.weight.is_packed() || op.y.elements() == 0) return false;
  const Projection call{.x = op.x,
                        .matrices = {{op.weight, {}, op.y}},
                        .precision = kernels::precision_called(op.precision),
                        .counts = plan.temporary({op.x.size(1)}, DType::i32),
                        .interleaves_experts = true};
  if (!takes_grouped_projection(call)) return false;
  plan(ops::Full{.shape = call.counts.shape(), .fill_value = op.x.size(0), .dtype = DType::i32, .y = call.counts});
  plan_grouped_projection(call, plan);
  return true;
}

const Kernel<ops::HeadLinear> head_linear(kWeights, plan_head_linear);
const Kernel<ops::MoeExperts> moe_experts(kWeights, plan_experts);

}  // namespace
}  // namespace frit::cuda
