#include "args/ops/gated_delta_rule.hpp"

#include <cmath>

#include "args/ops/abs.hpp"
#include "args/ops/arange.hpp"
#include "args/ops/equal.hpp"
#include "args/ops/less.hpp"
#include "args/ops/log1p.hpp"
#include "args/ops/rms_norm.hpp"
#include "args/ops/take.hpp"
#include "args/ops/where.hpp"
#include "ops/norm/norm.hpp"
#include "ops/recurrent/runs.hpp"
#include "ops/staging.hpp"
#include "ops/term.hpp"

namespace frit::ops {
namespace {

Term softplus(const Term& x) {
  PlanBuilder& plan = x.plan();
  return maximum(x, 0) + plan(Log1P{exp(x.with(plan(Abs{x.tensor()})) * -1.0).tensor()});
}

/// Queries or keys of length `scale`, as [tokens, heads, 1, key_dim].
Tensor unit_heads(PlanBuilder& plan, const GatedDeltaRule& op, const Tensor& given, double scale) {
  const Term x(plan, given);
  const Tensor unit = (x * (rsqrt((x * x).sum({-1}) + kUnitNormEps) * scale)).tensor();
  const int copies_axis = op.head_order == "tiled" ? 1 : 2;
  const Tensor spread = unit.expand_dims(copies_axis);
  const Shape shape = spread.shape().with(copies_axis, op.v.size(1) / unit.size(1));
  return reshaped(plan, spread.broadcast_to(shape), {unit.size(0), op.v.size(1), 1, unit.size(2)});
}

/// The state that `token` meets: that of its run's slot if it is the first, and otherwise `running`.
Tensor state_before(PlanBuilder& plan, const Tensor& states, const TokenPlaces& places, int64_t token,
                    const Tensor& running) {
  const Tensor slot = places.from_slots.select(0, token);
  const Tensor stored = plan(Take{.x = states, .indices = slot, .axis = 0});
  const Tensor initial = plan(Where{plan(Less{slot, Operand(0)}), Operand(0), stored});
  return token == 0 ? initial : plan(Where{plan(Equal{places.offsets.select(0, token), Operand(0)}), initial, running});
}

}  // namespace

void infer(GatedDeltaRule& op, const Check& check) {
  check.rank(op.q, 3, "[tokens, key_heads, key_dim]");
  check.rank(op.v, 3, "[tokens, heads, value_dim]");
  check.rank(op.states, 4, "[slots, heads, value_dim, key_dim]");
  const int64_t tokens = op.q.size(0);
  const int64_t heads = op.v.size(1);
  check.shape(op.k, op.q.shape(), "the shape of q");
  check.shape(op.v, op.v.shape().with(0, tokens), "the tokens of q");
  require(op.q.size(1) > 0 && heads % op.q.size(1) == 0, "v has {} heads, expected a multiple of the {} key heads",
          heads, op.q.size(1));
  for (const Tensor* each : {&op.a, &op.b}) check.shape(*each, {tokens, heads}, "[tokens, heads]");
  for (const Tensor* each : {&op.rate, &op.a_bias}) check.shape(*each, {heads}, "one for each head");
  check.shape(op.states, {op.states.size(0), heads, op.v.size(2), op.q.size(2)}, "[slots, heads, value_dim, key_dim]");
  require(op.states.elements() > 0, "states has shape {}, which holds nothing", op.states.shape());
  check_runs(check, op.starts, op.from_slots, op.to_slots, tokens);
  require(!op.gate == !op.norm_weight, "gate and norm_weight go together, but only one is given");
  check.shape(op.gate, op.v.shape(), "the shape of v");
  check_norm(check, op.v, op.norm_weight, op.eps);
  check.output(op.y, op.v.shape());
}

/// The runs are not known while planning, so every token looks at its run's slot, and offers its state to all slots.
void decompose(const GatedDeltaRule& op, PlanBuilder& plan) {
  const int64_t tokens = op.q.size(0);
  if (tokens == 0) return;
  const auto for_each_row = [](const Tensor& x) { return x.expand_dims(x.rank()).expand_dims(x.rank() + 1); };
  const TokenPlaces places(plan, Runs::of(op));
  const Tensor q = unit_heads(plan, op, op.q, 1 / std::sqrt(static_cast<double>(op.q.size(2))));
  const Tensor k = unit_heads(plan, op, op.k, 1);
  const Tensor decay = for_each_row(exp(softplus(Term(plan, op.a) + op.a_bias) * op.rate).tensor());
  const Tensor beta = for_each_row(sigmoid(Term(plan, op.b)).tensor());
  const Tensor slots = for_each_row(plan(Arange{.start = op.states.size(0)})).expand_dims(3);
  const Tensor running = plan.temporary(op.states.shape().without(0), DType::f32);
  const Tensor y = plan.temporary(op.y.shape(), DType::f32);
  for (int64_t token = 0; token < tokens; ++token) {
    const PlanBuilder::Scope scope(plan);
    const auto own = [&](const Tensor& x) { return Term(plan, x.select(0, token)); };
    const Term faded = own(decay) * state_before(plan, op.states, places, token, running);
    const Term delta = own(beta) * (own(op.v.expand_dims(3)) - (faded * own(k)).sum({-1}));
    (faded + delta * own(k)).into(running);
    (own(q) * running).sum({-1}).into(y.select(0, token).expand_dims(2));
    plan(Where{plan(Equal{slots, places.to_slots.select(0, token)}), running, op.states, op.states});
  }
  if (!op.gate) return copy_into(plan, y, op.y);
  const Term gate(plan, op.gate);
  (gate * sigmoid(gate) * plan(RmsNorm{y, widened(plan, op.norm_weight), op.eps})).into(op.y);
}

}  // namespace frit::ops
