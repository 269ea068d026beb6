#include "args/vectors.hpp"

#include "args/elementwise.hpp"
#include "args/ops/concat.hpp"
#include "args/ops/sum.hpp"
#include "ops/numbers.hpp"

namespace frit::ops {
namespace {

/// A view with `axis` at the end, and the others in their order.
Tensor with_axis_last(Tensor x, int64_t axis) {
  for (int at = x.checked_axis(axis); at + 1 < x.rank(); ++at) x = x.swap_axes(at, at + 1);
  return x;
}

/// The shape that `prepend` or `append` has beside x.
Shape shape_of_end(const Diff& op, const Tensor& end) {
  return end.rank() == 0 ? op.x.shape().with(static_cast<int>(op.axis), 1) : end.shape();
}

}  // namespace

void infer(Outer& op, const Check& check) {
  check.output(op.y, {op.x1.elements(), op.x2.elements()}, result_type(op.x1.dtype(), op.x2.dtype()));
}

void decompose(const Outer& op, PlanBuilder& plan) {
  plan(Multiply{reshaped(plan, op.x1, {op.y.size(0), 1}), reshaped(plan, op.x2, {op.y.size(1)}), op.y});
}

void infer(Vecdot& op, const Check& check) {
  const Shape a = with_axis_last(op.x1, op.axis).shape();
  const Shape b = with_axis_last(op.x2, op.axis).shape();
  const std::optional<Shape> shape = broadcast_shapes(a.without(-1), b.without(-1));
  require(shape && a[-1] == b[-1],
          "x1 has shape {} and x2 has {}, expected one extent on axis {}, and others that broadcast", op.x1.shape(),
          op.x2.shape(), op.axis);
  check.output(op.y, *shape, result_type(op.x1.dtype(), op.x2.dtype()));
}

void decompose(const Vecdot& op, PlanBuilder& plan) {
  const Tensor a = as_dtype(plan, with_axis_last(op.x1, op.axis), working_type(op.y.dtype()));
  const Tensor products = plan(Multiply{a, with_axis_last(op.x2, op.axis)});
  copy_into(plan, plan(Sum{products, Shape{-1}}), op.y);
}

void infer(Diff& op, const Check& check) {
  require(op.n >= 0, "n is {}, expected 0 or more", op.n);
  const int axis = op.x.checked_axis(op.axis);
  op.axis = axis;
  const DType dtype = result_type(std::array{op.x, op.prepend, op.append});
  int64_t length = op.x.size(axis);
  for (const Tensor* end : {&op.prepend, &op.append}) {
    if (!*end) continue;
    const Shape shape = shape_of_end(op, *end);
    require(shape.rank() == op.x.rank() && shape.without(axis) == op.x.shape().without(axis),
            "{} has shape {}, which differs from {} outside axis {}", check.name_of(*end), shape, op.x.shape(), axis);
    require_storable(*end, dtype);
    length += shape[axis];
  }
  check.output(op.y, op.x.shape().with(axis, std::max<int64_t>(length - op.n, 0)), dtype);
}

void decompose(const Diff& op, PlanBuilder& plan) {
  const auto axis = static_cast<int>(op.axis);
  const DType dtype = op.y.dtype();
  const auto beside_x = [&](const Tensor& end) {
    return stored_as(plan, end, dtype).broadcast_to(shape_of_end(op, end));
  };
  std::vector parts{op.x};
  if (op.prepend) parts.insert(parts.begin(), beside_x(op.prepend));
  if (op.append) parts.push_back(beside_x(op.append));
  Tensor x = parts.size() > 1 ? plan(Concat{parts, op.axis}) : op.x;
  if (op.n == 0) return copy_into(plan, x, op.y);
  // The rounds before the last write to these in turn.
  std::array<Tensor, 2> rooms;
  for (int64_t round = 1; round <= op.n; ++round) {
    const int64_t length = x.size(axis) - 1;
    Tensor& room = rooms[round % 2];
    if (!room && round < op.n) room = plan.temporary(x.shape().with(axis, length), dtype);
    const Tensor y = round < op.n ? room.slice(axis, 0, length) : op.y;
    const Tensor later = x.slice(axis, 1, length + 1);
    const Tensor earlier = x.slice(axis, 0, length);
    x = dtype == DType::boolean ? plan(NotEqual{later, earlier, y}) : plan(Subtract{later, earlier, y});
  }
}

}  // namespace frit::ops
