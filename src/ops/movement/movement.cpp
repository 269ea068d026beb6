#include "args/movement.hpp"

#include "ops/numbers.hpp"
#include "ops/staging.hpp"

namespace frit::ops {

void infer(Astype& op, const Check& check) { check.output(op.y, op.x.shape(), op.dtype); }

void infer(Copy& op, const Check& check) { check.output(op.y, op.x.shape()); }
void decompose(const Copy& op, PlanBuilder& plan) { copy_into(plan, op.x, op.y); }

void infer(Assign& op, const Check& check) {
  while (op.value.rank() > op.target.rank() && op.value.size(0) == 1) op.value = op.value.select(0, 0);
  check.broadcasts(op.value, op.target.shape());
  require_storable(op.value, op.target.dtype());
}

void decompose(const Assign& op, PlanBuilder& plan) {
  // `x[key] += y` ends by assigning the view to itself. Equal addresses would not show that, as a compiled function's
  // arguments may be apart at its next call.
  if (TensorAccess::storage(op.value) == TensorAccess::storage(op.target) &&
      TensorAccess::offset(op.value) == TensorAccess::offset(op.target) && op.value.dtype() == op.target.dtype() &&
      op.value.shape() == op.target.shape() && op.value.byte_strides() == op.target.byte_strides()) {
    return;
  }
  const Tensor value = may_overlap(op.target, op.value) ? plan(Copy{op.value}) : op.value;
  copy_into(plan, value.broadcast_to(op.target.shape()), op.target);
}

void infer(TakeAlongAxis& op, const Check& check) {
  const int axis = op.x.checked_axis(op.axis);
  op.axis = axis;
  check.rank(op.indices, op.x.rank(), "the rank of x");
  const std::optional<Shape> shape = broadcast_shapes(op.x.shape().with(axis, 1), op.indices.shape());
  require(shape.has_value(), "indices has shape {}, which does not broadcast with {} outside axis {}",
          op.indices.shape(), op.x.shape(), axis);
  require(op.x.size(axis) > 0 || shape->elements() == 0, "cannot take from the empty axis {} of shape {}", axis,
          op.x.shape());
  check.output(op.y, *shape);
}

void infer(Take& op, const Check& check) {
  require(op.axis || op.x.rank() == 1, "axis is required when x has shape {}", op.x.shape());
  const int axis = op.x.checked_axis(op.axis.value_or(0));
  op.axis = axis;
  Shape shape = op.x.shape().without(axis);
  for (int i = 0; i < op.indices.rank(); ++i) shape.insert(axis + i, op.indices.size(i));
  check.output(op.y, shape);
}

void decompose(const Take& op, PlanBuilder& plan) {
  const int axis = static_cast<int>(*op.axis);
  const Shape shape = op.x.shape().with(axis, op.indices.elements());
  Shape spread = shape;
  for (int i = 0; i < shape.rank(); ++i) spread[i] = i == axis ? shape[i] : 1;
  const Tensor direct = op.y.try_reshape(shape);
  const Tensor taken = plan(TakeAlongAxis{op.x, reshaped(plan, op.indices, spread), axis, direct});
  if (!direct) copy_into(plan, taken.try_reshape(op.y.shape()), op.y);
}

}  // namespace frit::ops
