// A mixture of experts. One thread owns a token.
#include "kernels/experts.hpp"

#include <utility>

#include "cpu/linear/projection.hpp"
#include "cpu/vector/rows.hpp"

namespace frit::cpu {
namespace {

struct OneLane {
  static int first() { return 0; }
  static int step() { return 1; }
  static uint64_t largest(uint64_t key) { return key; }
  static float total(float sum) { return sum; }
};

void route_tokens(const Run& /*run*/, int64_t tokens, const kernels::Routing& routing) {
  for_each_item(tokens, int64_t{routing.experts} * (routing.k + 8), thread_count(),
                [&](int64_t token, int) { routing.route(token, OneLane()); });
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
  const Tensor bias = op.bias ? ops::reshaped(plan, op.bias, {op.bias.elements()}) : op.bias;
  plan_products({.x = op.x, .matrices = {{kernels::stacked_weights(plan, op.weight), bias, op.y}}}, plan, op.counts);
  return true;
}

const Kernel<ops::MoeRoute> moe_route(kFloats, kernels::plan_route<route_tokens>);
const Kernel<ops::MoePermute> moe_permute(kFloats, kernels::plan_permute<group_choices>);
const Kernel<ops::MoeUnpermute> moe_unpermute(kFloats, plan_unpermute);
const Kernel<ops::GroupedMatmul> grouped_matmul(kWeights, plan_grouped);

}  // namespace
}  // namespace frit::cpu
