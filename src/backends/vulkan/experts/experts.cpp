// Planning a mixture of experts. A few tokens go through the mat-vec, which reads the chosen ids itself. For more,
// moe_experts decomposes, and its rows are grouped by expert.
#include "kernels/experts.hpp"

#include "core/independent_rows.hpp"
#include "vulkan/linear/products.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

bool plan_route(const ops::MoeRoute& op, PlanBuilder& plan) {
  constexpr int64_t kMaxExperts = 1024;
  if (op.logits.size(-1) > kMaxExperts) return false;
  const Tensor logits = ops::input_rows(plan, op.logits);
  const Tensor bias = ops::dense_rows(plan, op.bias);
  const Tensor expert_scale = ops::dense_rows(plan, op.expert_scale);
  const Tensor gates = ops::output_as(plan, op.gates, {op.gates.elements()});
  const Tensor ids = ops::output_as(plan, op.expert_ids, gates.shape());
  plan.launch([=](const Run& run) {
    Dispatch d(run);
    const shaders::Route shader{.logits = d.reads(logits),
                                .bias = d.reads(bias),
                                .expert_scale = d.reads(expert_scale),
                                .gates = d.writes(gates),
                                .expert_ids = d.writes(ids),
                                .experts = logits.size(1),
                                .k = op.k,
                                .expert_groups = ops::limits_groups(op) ? op.groups : 1,
                                .top_groups = op.top_groups,
                                .scale = op.scale,
                                .is_softmax = op.scoring == "softmax",
                                .renormalize = op.renormalize,
                                .options = {.ranks_by_score = op.bias || ops::limits_groups(op)}};
    d.launch(logits.size(0), shader);
  });
  return true;
}

void plan_combining(const ops::MoeUnpermute& given, PlanBuilder& plan) {
  plan.launch([op = kernels::staged(given, plan)](const Run& run) {
    Dispatch d(run);
    const shaders::Combine shader{
        .rows = d.reads(op.rows),
        .route = d.reads(op.route),
        .gates = d.reads(op.gates),
        .residual = d.reads(op.shared),
        .y = d.writes(op.y),
        .faults = d.faults(),
        .row_count = op.rows.size(0),
        .tokens = op.y.size(0),
        .k = (op.route ? op.route : op.gates).size(1),
        .width = op.y.size(1),
        .options = {.aligned = is_aligned(op.rows) && is_aligned(op.shared) && is_aligned(op.y)}};
    d.launch_threads(op.y.size(0) * ceil_div(op.y.size(1), 8), shader);
  });
}

bool plan_unpermute(const ops::MoeUnpermute& op, PlanBuilder& plan) {
  plan_combining(op, plan);
  return true;
}

bool plan_permute(const ops::MoePermute& op, PlanBuilder& plan) {
  const int64_t choices = op.expert_ids.elements();
  const Tensor ids = ops::contiguous(plan, op.expert_ids);
  const Tensor mask = ops::contiguous(plan, ops::choice_mask(op.mask, op.expert_ids));
  const Tensor counts = ops::output_as(plan, op.counts, op.counts.shape());
  const Tensor route = ops::output_as(plan, op.route, {choices});
  const Tensor tokens = plan.temporary({choices, 1}, DType::i32);
  plan.launch([=](const Run& run) {
    Dispatch d(run);
    const shaders::Group shader{.expert_ids = d.reads(ids),
                                .mask = d.reads(mask),
                                .counts = d.writes(counts),
                                .route = d.writes(route),
                                .tokens = d.writes(tokens),
                                .faults = d.faults(),
                                .choices = choices,
                                .k = ids.size(1),
                                .experts = counts.size(0)};
    d.launch(counts.size(0) + 1, shader);
  });
  plan(ops::MoeUnpermute{.rows = op.x, .route = tokens, .y = op.rows});
  return true;
}

bool plan_grouped(const ops::GroupedMatmul& op, PlanBuilder& plan) {
  return plan_grouped_tiles(kernels::as_projection(op, plan), plan);
}

bool plan_experts(const ops::MoeExperts& op, PlanBuilder& plan) {
  // Each choice reads its expert's weights again.
  constexpr int64_t kMostChoicesEach = 3;
  const int64_t experts = ops::expert_count(op);
  const int64_t choices = op.expert_ids.elements();
  if (choices == 0 || choices > kMostChoicesEach * experts) return false;
  auto [gate_up, down] = kernels::ExpertProducts(op, {}, plan);
  if (!takes_chosen_rows(gate_up, plan.device()) || !takes_chosen_rows(down, plan.device())) return false;
  plan_chosen_rows(gate_up, {experts, op.expert_ids}, plan);
  if (joins_choices(down, op.expert_ids.size(1), plan.device())) {
    down.matrices[0].y = op.y;
    down.residual = op.residual;
    plan_chosen_rows(down, {experts, op.expert_ids, op.gates}, plan);
    return true;
  }
  plan_chosen_rows(down, {experts, op.expert_ids}, plan);
  plan_combining({.rows = down.matrices[0].y, .gates = op.gates, .shared = op.residual, .y = op.y}, plan);
  return true;
}

bool plan_head_linear(const ops::HeadLinear& op, PlanBuilder& plan) {
  const bool is_ready = !is_block(op.weight.dtype()) || op.weight.is_packed();
  if (op.x.size(0) > kIndependentRows || !is_ready ||
      !takes_chosen_rows({.x = op.x, .matrices = {{op.weight.rank() == 3 ? op.weight.select(0, 0) : op.weight}}},
                         plan.device()))
    return false;
  plan_chosen_rows({.x = op.x, .matrices = {{kernels::stacked_weights(plan, op.weight), {}, op.y}}},
                   {.experts = op.x.size(1)}, plan);
  return true;
}

const Kernel<ops::HeadLinear> head_linear(kWeights, plan_head_linear);
const Kernel<ops::MoeRoute> moe_route(kFloats, plan_route);
const Kernel<ops::MoePermute> moe_permute(kFloats, plan_permute);
const Kernel<ops::MoeUnpermute> moe_unpermute(kFloats, plan_unpermute);
const Kernel<ops::GroupedMatmul> grouped_matmul(kWeights, plan_grouped);
const Kernel<ops::MoeExperts> moe_experts(kWeights, plan_experts);

}  // namespace
}  // namespace frit::vulkan
