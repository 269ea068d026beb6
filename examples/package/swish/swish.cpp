#include <cmath>

#include "acme/args.hpp"

namespace acme::ops {

void infer(Swish& op, const Check& check) {
  require(std::isfinite(op.beta), "beta is " + std::to_string(op.beta) + ", expected a finite number");
  check.output(op.y, op.x.shape());
}

void decompose(const Swish& op, PlanBuilder& plan) {
  const Term x(plan, op.x);
  (x * sigmoid(x * op.beta)).into(op.y);
}

}  // namespace acme::ops
