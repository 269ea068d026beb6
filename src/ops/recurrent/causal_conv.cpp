#include "args/ops/causal_conv.hpp"

#include "args/ops/add.hpp"
#include "args/ops/arange.hpp"
#include "args/ops/concat.hpp"
#include "args/ops/equal.hpp"
#include "args/ops/less.hpp"
#include "args/ops/max.hpp"
#include "args/ops/multiply.hpp"
#include "args/ops/take.hpp"
#include "args/ops/where.hpp"
#include "ops/recurrent/runs.hpp"
#include "ops/staging.hpp"
#include "ops/term.hpp"

namespace frit::ops {
namespace {

/// [tokens, taps, channels]: the input that each tap meets. They are rows of one table, which holds the tokens, all
/// states, and last a row of zeros.
Tensor gather_windows(PlanBuilder& plan, const CausalConv& op, const TokenPlaces& places) {
  const int64_t tokens = op.x.size(0);
  const int64_t kept = op.states.size(1);
  const int64_t channels = op.x.size(1);
  const Tensor zeros = plan.temporary({1, channels}, DType::f32);
  copy_into(plan, Operand(0).broadcast_to(zeros.shape()), zeros);
  const Tensor states = reshaped(plan, op.states, {op.states.size(0) * kept, channels});
  const Tensor table = plan(Concat{.arrays = {widened(plan, op.x), states, zeros}, .axis = 0});

  const Tensor steps = plan(Arange{.start = -kept, .stop = 1});
  const Tensor in_run = plan(Add{places.offsets.expand_dims(1), steps});
  const Tensor slots = as_dtype(plan, places.from_slots, DType::i64).expand_dims(1);
  const Tensor state_ends = plan(Add{plan(Multiply{slots, Operand(kept)}), Operand(tokens + kept)});
  const Tensor earlier = plan(Where{plan(Less{slots, Operand(0)}), Operand(-1), plan(Add{state_ends, in_run})});
  const Tensor own = plan(Add{plan(Arange{.start = tokens}).expand_dims(1), steps});
  return plan(Take{.x = table, .indices = plan(Where{plan(Less{in_run, Operand(0)}), earlier, own}), .axis = 0});
}

/// There is no scatter, so each slot looks for the token that writes it.
void scatter_states(PlanBuilder& plan, const Tensor& of_tokens, const Tensor& to_slots, const Tensor& states) {
  const Tensor matches = plan(Equal{plan(Arange{.start = states.size(0)}).expand_dims(1), to_slots});
  const Tensor tokens = plan(Where{matches, plan(Arange{.start = to_slots.size(0)}), Operand(-1)});
  const Tensor writers = plan(Max{.x = tokens, .axis = Shape{1}});
  const Tensor is_kept = plan(Less{writers, Operand(0)}).expand_dims(1).expand_dims(2);
  plan(Where{is_kept, states, plan(Take{.x = of_tokens, .indices = writers, .axis = 0}), states});
}

}  // namespace

void infer(CausalConv& op, const Check& check) {
  check.rank(op.x, 2, "[tokens, channels]");
  check.rank(op.weight, 2, "[channels, taps]");
  check.rank(op.states, 3, "[slots, taps - 1, channels]");
  const int64_t channels = op.x.size(1);
  const int64_t taps = op.weight.size(1);
  require(taps >= 2 && taps <= kMaxTaps, "weight has {} taps, expected 2 to {}", taps, kMaxTaps);
  check.shape(op.weight, {channels, taps}, "a row for each channel of x");
  check.shape(op.bias, {channels}, "one for each channel");
  check.shape(op.states, {op.states.size(0), taps - 1, channels}, "[slots, taps - 1, channels]");
  require(op.states.size(0) > 0, "states has no slots");
  check_runs(check, op.starts, op.from_slots, op.to_slots, op.x.size(0));
  check.output(op.y, op.x.shape());
}

void decompose(const CausalConv& op, PlanBuilder& plan) {
  if (op.x.size(0) == 0) return;
  const int64_t taps = op.weight.size(1);
  const TokenPlaces places(plan, Runs::of(op));
  const Tensor windows = gather_windows(plan, op, places);
  Term sum = op.bias ? Term(plan, op.bias) : Term(plan, 0.0);
  for (int64_t tap = 0; tap < taps; ++tap) sum = sum + Term(plan, windows.select(1, tap)) * op.weight.select(1, tap);
  (op.activation == "silu" ? sum * sigmoid(sum) : sum).into(op.y);
  scatter_states(plan, windows.slice(1, 1, taps), places.to_slots, op.states);
}

}  // namespace frit::ops
