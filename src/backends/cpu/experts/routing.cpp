// A mixture of experts. One thread owns a token.
#include "kernels/experts.hpp"

#include <utility>

#include "cpu/linear/projection.hpp"
#include "cpu/vector/rows.hpp"

namespace frit::cpu {
namespace {

void route_token(const kernels::Routing& r, int64_t token) {
  const Floats logits = r.logits[token];
  const std::span gates(r.gates + token * r.k, r.k);
  uint64_t previous = ~uint64_t{0};
  for (int place = 0; place < r.k; ++place) {
    uint64_t best = 0;
    for (int expert = 0; expert < r.experts; ++expert) {
      if (const uint64_t key = r.key_of(logits[expert], expert); key < previous) best = std::max(best, key);
    }
    previous = best;
    gates[place] = logits[r.expert_ids[token * r.k + place] = r.experts - static_cast<int>(best & UINT32_MAX)];
  }
  const float top = gates[0];
  float total = 0;
  for (float& gate : gates) total += gate = r.score(gate, top);
  if (!r.renormalize) {
    total = r.is_softmax ? 0 : 1;
    for (int expert = 0; r.is_softmax && expert < r.experts; ++expert) total += r.score(logits[expert], top);
  }
  for (float& gate : gates) gate /= total;
}

bool plan_route(const ops::MoeRoute& op, PlanBuilder& plan) {
  kernels::plan_route(op, plan, [](const Run& /*run*/, int64_t tokens, const kernels::Routing& routing) {
    for_each_item(tokens, int64_t{routing.experts} * (routing.k + 8), thread_count(),
                  [&](int64_t token, int) { route_token(routing, token); });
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
