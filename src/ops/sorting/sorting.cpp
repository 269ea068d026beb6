#include "args/sorting.hpp"

#include "args/ops/take_along_axis.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

int sorted_axis(auto& op) {
  const int axis = op.x.checked_axis(op.axis);
  require(op.x.size(axis) <= INT32_MAX, "axis {} has {} entries, above the limit of 2^31 - 1", axis, op.x.size(axis));
  op.axis = axis;
  return axis;
}

}  // namespace

void infer(Argsort& op, const Check& check) {
  sorted_axis(op);
  check.output(op.y, op.x.shape());
}

void infer(Sort& op, const Check& check) {
  sorted_axis(op);
  check.output(op.y, op.x.shape());
}

void decompose(const Sort& op, PlanBuilder& plan) {
  plan(TakeAlongAxis{op.x, plan(Argsort{op.x, op.axis, op.descending}), op.axis, op.y});
}

void infer(TopK& op, const Check& check) {
  const int axis = sorted_axis(op);
  require(op.k >= 0 && op.k <= op.x.size(axis), "k is {}, expected 0 to {} (axis {} of x)", op.k, op.x.size(axis),
          axis);
  check.output(op.values, op.x.shape().with(axis, op.k));
  check.output(op.indices, op.values.shape());
}

void decompose(const TopK& op, PlanBuilder& plan) {
  const Tensor order = plan(Argsort{op.x, op.axis, op.mode == "largest"});
  copy_into(plan, order.slice(static_cast<int>(op.axis), 0, op.k), op.indices);
  plan(TakeAlongAxis{op.x, op.indices, op.axis, op.values});
}

}  // namespace frit::ops
