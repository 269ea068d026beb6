#include "args/movement.hpp"

#include "ops/axis.hpp"
#include "ops/staging.hpp"

namespace frit::ops {

void infer(Astype& op, const Check& check) { check.output(op.y, op.x.shape(), op.dtype); }

void infer(Copy& op, const Check& check) { check.output(op.y, op.x.shape()); }
void decompose(const Copy& op, PlanBuilder& plan) { copy_into(plan, op.x, op.y); }

void infer(Take& op, const Check& check) {
  check.rank(op.indices, 1, "a vector");
  require(op.axis || op.x.rank() == 1, "axis is required when x has shape {}", op.x.shape());
  const int axis = axis_of(op.x, op.axis.value_or(0));
  op.axis = axis;
  check.output(op.y, op.x.shape().with(axis, op.indices.size(0)));
}

}  // namespace frit::ops
