#include "ops/reduction/reduction.hpp"

#include <bitset>

#include "ops/axis.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

std::bitset<kMaxRank> axis_set(const Tensor& x, const std::optional<Shape>& axes) {
  std::bitset<kMaxRank> chosen;
  if (!axes) return chosen.set();
  for (const int64_t axis : *axes) {
    require(!chosen[axis_of(x, axis)], "axis {} names an axis twice", *axes);
    chosen.set(axis_of(x, axis));
  }
  return chosen;
}

void infer_reduction(auto& op, const Check& check, bool needs_elements) {
  const auto reduced = axis_set(op.x, reduced_axes(op));
  Shape shape;
  for (int axis = 0; axis < op.x.rank(); ++axis) {
    require(!needs_elements || !reduced[axis] || op.x.size(axis) > 0, "x has shape {}: axis {} has no elements",
            op.x.shape(), axis);
    if (!reduced[axis] || op.keepdims) shape.push_back(reduced[axis] ? 1 : op.x.size(axis));
  }
  check.output(op.y, shape);
}

}  // namespace

void infer(Sum& op, const Check& check) { infer_reduction(op, check, false); }
void infer(Max& op, const Check& check) { infer_reduction(op, check, true); }
void infer(Argmax& op, const Check& check) { infer_reduction(op, check, true); }

Tensor reduction_rows(PlanBuilder& plan, const Tensor& x, const std::optional<Shape>& axes) {
  const auto reduced = axis_set(x, axes);
  Shape order;
  Shape matrix{1, 1};
  for (const int side : {0, 1}) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (reduced[axis] != (side == 1)) continue;
      order.push_back(axis);
      matrix[side] *= x.size(axis);
    }
  }
  return dense_rows(plan, reshaped(plan, x.permute_dims(order), matrix));
}

}  // namespace frit::ops
