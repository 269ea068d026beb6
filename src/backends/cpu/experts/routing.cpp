// A mixture of experts. One thread owns a token.
#include "kernels/experts.hpp"

#include <algorithm>
#include <utility>

#include "cpu/linear/projection.hpp"
#include "cpu/vector/rows.hpp"

namespace frit::cpu {
namespace {

/// `keys` has room for those of the experts and then of the groups, and `scores` and `ranks` for one of each expert.
void route_token(const kernels::Routing& r, int64_t token, uint64_t* keys, float* scores, float* ranks) {
  widen(r.logits[token], r.experts, ranks);
  const bool needs_total = r.is_softmax && (!r.renormalize || r.ranks_by_score());
  const float top = max_row(ranks, r.experts);
  float total = needs_total ? 0 : 1;
  for (int expert = 0; (needs_total || r.ranks_by_score()) && expert < r.experts; ++expert) {
    scores[expert] = r.score(ranks[expert], top);
    if (needs_total) total += scores[expert];
  }
  for (int expert = 0; r.ranks_by_score() && expert < r.experts; ++expert)
    ranks[expert] = r.biased(scores[expert] / total, expert);

  uint64_t* group_keys = keys + r.experts;
  for (int group = 0; r.groups > 1 && group < r.groups; ++group) group_keys[group] = r.key_of_group(ranks, group);
  for (int expert = 0; expert < r.experts; ++expert)
    keys[expert] = r.groups > 1 ? r.key_in_groups(ranks[expert], expert, group_keys) : r.key_of(ranks[expert], expert);
  std::partial_sort(keys, keys + r.k, keys + r.experts, std::greater());

  float* gates = r.gates + token * r.k;
  int32_t* ids = r.expert_ids + token * r.k;
  if (r.renormalize) total = 0;
  for (int place = 0; place < r.k; ++place) {
    ids[place] = r.experts - static_cast<int>(keys[place] & UINT32_MAX);
    gates[place] = r.score(r.logits[token][ids[place]], top);
    if (r.renormalize) total += gates[place];
  }
  for (int place = 0; place < r.k; ++place) gates[place] = gates[place] / total * r.scale_of(ids[place]);
}

bool plan_route(const ops::MoeRoute& op, PlanBuilder& plan) {
  const int64_t experts = op.logits.size(-1);
  const Workers workers(plan, op.logits.elements() / experts, 2 * experts + 2 * (experts + op.groups));
  kernels::plan_route(op, plan, [=](const Run& run, int64_t tokens, const kernels::Routing& routing) {
    for_each_item(tokens, 16 * experts, workers.count(), [&](int64_t token, int worker) {
      float* scores = workers.scratch(run, worker);
      route_token(routing, token, workers.scratch<uint64_t>(run, worker) + experts, scores, scores + experts);
    });
  });
  return true;
}

void group_choices(const Run& /*run*/, const kernels::Grouping& grouping, int32_t* next_rows) {
  const std::span next(next_rows, grouping.experts + 1);
  std::ranges::fill(next, 0);
  for (int choice = 0; choice < grouping.choices; ++choice) ++next[grouping.group_of(choice)];
  std::copy_n(next.begin(), grouping.experts, grouping.counts);
  int32_t first = 0;
  for (int32_t& count : next) first += std::exchange(count, first);
  for (int choice = 0; choice < grouping.choices; ++choice) {
    const int group = grouping.group_of(choice);
    grouping.place(choice, group, next[group]++);
  }
}

bool plan_unpermute(const ops::MoeUnpermute& given, PlanBuilder& plan) {
  const ops::MoeUnpermute op = kernels::staged(given, plan);
  const int64_t width = op.y.size(1);
  const Workers workers(plan, op.y.size(0), 2 * width);
  plan.launch([=](const Run& run) {
    const kernels::Combining call = kernels::bind_combining(run, op);
    for_each_item(op.y.size(0), width * call.k, workers.count(), [&](int64_t token, int worker) {
      float* sums = workers.scratch(run, worker);
      if (call.shared) {
        widen(call.shared[token], width, sums);
      } else {
        std::fill_n(sums, width, 0.0F);
      }
      call.for_each_choice(token, [&](Floats row, float gate) {
        affine_row(widened(row, width, sums + width), width, 0, gate, nullptr, sums, sums);
      });
      narrow(sums, width, call.y[token]);
    });
  });
  return true;
}

bool plan_grouped(const ops::GroupedMatmul& op, PlanBuilder& plan) {
  plan_products(kernels::as_projection(op, plan), plan);
  return true;
}

const Kernel<ops::MoeRoute> moe_route(kFloats, plan_route);
const Kernel<ops::MoePermute> moe_permute(kFloats, kernels::plan_permute<group_choices>);
const Kernel<ops::MoeUnpermute> moe_unpermute(kFloats, plan_unpermute);
const Kernel<ops::GroupedMatmul> grouped_matmul(kWeights, plan_grouped);
const Kernel<ops::MoeExperts> moe_experts(kWeights, kernels::plan_experts<plan_products>);

}  // namespace
}  // namespace frit::cpu
