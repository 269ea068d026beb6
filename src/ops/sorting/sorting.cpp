#include "args/sorting.hpp"

#include "args/elementwise.hpp"
#include "args/movement.hpp"
#include "args/ops/zeros.hpp"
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

void infer(Searchsorted& op, const Check& check) {
  check.rank(op.x1, 1, "a vector");
  check.shape(op.sorter, op.x1.shape(), "the shape of x1");
  check.output(op.y, op.x2.shape());
}

/// A binary search for all of x2 at once. Each answer lies from its entry of y to `left` beyond that.
void decompose(const Searchsorted& op, PlanBuilder& plan) {
  const Tensor sorted = op.sorter ? plan(Take{op.x1, op.sorter}) : op.x1;
  const int64_t length = sorted.size(0);
  const Tensor seeks_nan = is_float(op.x2.dtype()) ? plan(Isnan{op.x2}) : Tensor();
  const auto advance = [&](int64_t step) {
    const PlanBuilder::Scope scope(plan);
    const Tensor probe = plan(Take{sorted.slice(0, step - 1, length), op.y});
    const bool is_left = op.side == "left";
    const Tensor goes_after = is_left ? plan(Less{probe, op.x2}) : plan(LessEqual{probe, op.x2});
    if (seeks_nan)
      plan(LogicalOr{goes_after, is_left ? plan(Less{plan(Isnan{probe}), seeks_nan}) : seeks_nan, goes_after});
    plan(Add{op.y, plan(Multiply{goes_after, Operand(step)}), op.y});
  };
  plan(Zeros{.shape = op.y.shape(), .y = op.y});
  for (int64_t left = length; left > 1; left -= left / 2) advance(left / 2);
  if (length > 0) advance(1);
}

}  // namespace frit::ops
