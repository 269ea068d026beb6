#include "ops/recurrent/runs.hpp"

#include "args/ops/arange.hpp"
#include "args/ops/equal.hpp"
#include "args/ops/less.hpp"
#include "args/ops/less_equal.hpp"
#include "args/ops/subtract.hpp"
#include "args/ops/sum.hpp"
#include "args/ops/take.hpp"
#include "args/ops/where.hpp"
#include "ops/faults.hpp"

namespace frit::ops {
namespace {

Tensor slots_in_range(PlanBuilder& plan, const Tensor& slots, int64_t count) {
  report_unless_below(plan, plan(Where{plan(Equal{slots, Operand(-1)}), Operand(0), slots}), count, Fault::take_index);
  return plan(Where{plan(Less{slots, Operand(count)}), plan(Where{plan(Less{slots, Operand(0)}), Operand(-1), slots}),
                    Operand(-1)});
}

}  // namespace

void check_runs(const Check& check, const Tensor& starts, const Tensor& from_slots, const Tensor& to_slots,
                int64_t tokens) {
  constexpr int64_t kMaxTokens = int64_t{1} << 30;
  check.rank(from_slots, 1, "[runs]");
  const int64_t runs = from_slots.size(0);
  require(runs > 0 || tokens == 0, "from_slots is empty, so there is no run for the {} tokens", tokens);
  require(std::max(runs, tokens) <= kMaxTokens, "there are {} tokens in {} runs, above the limit of {}", tokens, runs,
          kMaxTokens);
  check.shape(starts, {runs + 1}, "one more than from_slots");
  check.shape(to_slots, {tokens}, "one for each token");
}

TokenPlaces::TokenPlaces(PlanBuilder& plan, const Runs& runs) {
  const int64_t count = runs.from_slots.size(0);
  const int64_t tokens = runs.to_slots.size(0);
  report_unless_running_sum(plan, runs.starts, tokens);
  const Tensor token = plan(Arange{.start = tokens});
  const Tensor has_begun = plan(LessEqual{runs.starts.slice(0, 1, count), token.expand_dims(1)});
  const Tensor run = plan(Sum{.x = has_begun, .axis = Shape{1}});
  offsets = plan(Subtract{token, plan(Take{.x = runs.starts, .indices = run})});
  from_slots = slots_in_range(plan, plan(Take{.x = runs.from_slots, .indices = run}), runs.slots);
  to_slots = slots_in_range(plan, runs.to_slots, runs.slots);
}

}  // namespace frit::ops
