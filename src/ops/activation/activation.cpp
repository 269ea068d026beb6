#include "args/activation.hpp"

#include <cmath>
#include <numbers>

#include "args/ops/logsumexp.hpp"
#include "ops/term.hpp"

namespace frit::ops {
namespace {

Term gelu(const Term& x, const std::string& approximate) {
  if (approximate == "none") return x * 0.5 * (erf(x / std::numbers::sqrt2) + 1.0);
  return x * 0.5 * (tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)) + 1.0);
}

void infer_softmax(auto& op, const Check& check) {
  op.axis = op.x.checked_axis(op.axis);
  check.output(op.y, op.x.shape());
}

}  // namespace

void decompose(const SiluMul& op, PlanBuilder& plan) {
  const Term gate(plan, op.gate);
  (gate * sigmoid(gate) * op.up).into(op.y);
}

void decompose(const SigmoidMul& op, PlanBuilder& plan) { (sigmoid(Term(plan, op.gate)) * op.x).into(op.y); }

void decompose(const AddRelu& op, PlanBuilder& plan) { maximum(Term(plan, op.a) + op.b, 0).into(op.y); }

void decompose(const Gelu& op, PlanBuilder& plan) { gelu(Term(plan, op.x), op.approximate).into(op.y); }

void decompose(const BiasGelu& op, PlanBuilder& plan) { gelu(Term(plan, op.x) + op.bias, op.approximate).into(op.y); }

void infer(Softmax& op, const Check& check) { infer_softmax(op, check); }

void decompose(const Softmax& op, PlanBuilder& plan) {
  const Term x(plan, op.x);
  const Term powers = exp(x - x.max({op.axis}));
  (powers / powers.sum({op.axis})).into(op.y);
}

void infer(LogSoftmax& op, const Check& check) { infer_softmax(op, check); }

void decompose(const LogSoftmax& op, PlanBuilder& plan) {
  const Term x(plan, op.x);
  const Term shifted = x - x.max({op.axis});
  (shifted - plan(Logsumexp{.x = shifted.tensor(), .axis = Shape{op.axis}, .keepdims = true})).into(op.y);
}

}  // namespace frit::ops
