// Operators that only copy their inputs into views of the output.
#include "args/joining.hpp"

#include "args/ops/assign.hpp"
#include "core/integers.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

int64_t checked_sum(int64_t a, int64_t b) {
  require(a <= kMaxSize && b <= kMaxSize - a, "the size {} + {} overflows", a, b);
  return a + b;
}

/// Copies `x` to the vector `y` in row-major order.
void flatten_into(PlanBuilder& plan, const Tensor& x, const Tensor& y) { copy_into(plan, x, y.try_reshape(x.shape())); }

/// `side` is 0 before the axis, and 1 after it.
int64_t pad_width(const Pad& op, int axis, int side) { return op.pad_width[(2 * axis + side) % op.pad_width.size()]; }

/// Fills `y` along `axis` from `done` to its end, given the `length` entries of x that come just before `done`.
void extend(const Pad& op, PlanBuilder& plan, const Tensor& y, int axis, int64_t done, int64_t length) {
  const int64_t end = y.size(axis);
  const auto append = [&](const Tensor& from) {
    const int64_t count = std::min(from.size(axis), end - done);
    copy_into(plan, from.slice(axis, 0, count), y.slice(axis, done, done + count));
    done += count;
  };
  if (done == end) return;
  if (op.mode == "constant") return void(plan(Assign{y.slice(axis, done, end), Operand(op.constant_values)}));
  const int64_t first = done - length;
  if (op.mode == "edge" || length == 1) {
    return append(y.slice(axis, done - 1, done).broadcast_to(y.shape().with(axis, end - done)));
  }
  const int64_t skipped = op.mode == "reflect" ? 1 : 0;
  if (op.mode != "wrap") append(y.slice(axis, first + skipped, done - skipped).flip(Shape{axis}));
  // That completes one period, and each copy doubles it.
  while (done < end) append(y.slice(axis, first, done));
}

/// `shape` with ones before it, up to `rank`.
Shape with_leading_ones(Shape shape, int rank) {
  while (shape.rank() < rank) shape.insert(0, 1);
  return shape;
}

/// Rolls the axes from `axis` on, each by its entry of `shifts`, which is from 0 to below its extent.
void roll_into(PlanBuilder& plan, const Tensor& x, const Tensor& y, const Shape& shifts, int axis = 0) {
  if (axis == x.rank()) return copy_into(plan, x, y);
  const int64_t extent = x.size(axis);
  const int64_t shift = shifts[axis];
  roll_into(plan, x.slice(axis, 0, extent - shift), y.slice(axis, shift, extent), shifts, axis + 1);
  if (shift > 0) roll_into(plan, x.slice(axis, extent - shift, extent), y.slice(axis, 0, shift), shifts, axis + 1);
}

}  // namespace

void infer(Concat& op, const Check& check) {
  const Tensor& first = op.arrays[0];
  const int axis = op.axis ? first.checked_axis(*op.axis) : 0;
  if (op.axis) op.axis = axis;
  Shape shape = op.axis ? first.shape().with(axis, 0) : Shape{0};
  for (const Tensor& x : op.arrays) {
    require(!op.axis || (x.rank() == first.rank() && x.shape().without(axis) == shape.without(axis)),
            "arrays has shapes {} and {}, which differ outside axis {}", first.shape(), x.shape(), axis);
    shape[axis] = checked_sum(shape[axis], op.axis ? x.size(axis) : x.elements());
  }
  check.output(op.y, shape, result_type(op.arrays));
}

void decompose(const Concat& op, PlanBuilder& plan) {
  const int axis = static_cast<int>(op.axis.value_or(0));
  int64_t done = 0;
  for (const Tensor& x : op.arrays) {
    const Tensor part = op.y.slice(axis, done, done + (op.axis ? x.size(axis) : x.elements()));
    if (op.axis) {
      copy_into(plan, x, part);
    } else {
      flatten_into(plan, x, part);
    }
    done += part.size(axis);
  }
}

void infer(Stack& op, const Check& check) {
  const Tensor& first = op.arrays[0];
  for (const Tensor& x : op.arrays) {
    require(x.shape() == first.shape(), "arrays has shapes {} and {}, expected one shape", first.shape(), x.shape());
  }
  op.axis = first.expand_dims(0).checked_axis(op.axis);
  Shape shape = first.shape();
  shape.insert(static_cast<int>(op.axis), std::ssize(op.arrays));
  check.output(op.y, shape, result_type(op.arrays));
}

void decompose(const Stack& op, PlanBuilder& plan) {
  for (int64_t i = 0; i < std::ssize(op.arrays); ++i) {
    copy_into(plan, op.arrays[i], op.y.select(static_cast<int>(op.axis), i));
  }
}

void infer(Repeat& op, const Check& check) {
  require(op.repeats >= 0, "repeats is {}, expected 0 or more", op.repeats);
  if (op.axis) op.axis = op.x.checked_axis(*op.axis);
  Shape shape = op.axis ? op.x.shape() : Shape{op.x.elements()};
  int64_t& extent = shape[static_cast<int>(op.axis.value_or(0))];
  extent = checked_product(extent, op.repeats);
  check.output(op.y, shape);
}

void decompose(const Repeat& op, PlanBuilder& plan) {
  const Shape parts = op.axis ? around(op.x, static_cast<int>(*op.axis)) : Shape{1, op.x.elements(), 1};
  const Shape shape{parts[0], parts[1], op.repeats, parts[2]};
  const Tensor repeated = reshaped(plan, op.x, parts).expand_dims(2).broadcast_to(shape);
  const Tensor direct = op.y.try_reshape(shape);
  if (direct) {
    copy_into(plan, repeated, direct);
  } else {
    copy_into(plan, reshaped(plan, repeated, op.y.shape()), op.y);
  }
}

void infer(Pad& op, const Check& check) {
  const int64_t count = std::ssize(op.pad_width);
  require(count == 1 || count == 2 || count == 2 * op.x.rank(),
          "pad_width has {} numbers, expected 1, 2 or a pair for each axis of shape {}", count, op.x.shape());
  for (const int64_t width : op.pad_width) require(width >= 0, "pad_width has {} in it, expected 0 or more", width);
  Shape shape = op.x.shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    shape[axis] = checked_sum(shape[axis], checked_sum(pad_width(op, axis, 0), pad_width(op, axis, 1)));
    require(op.mode == "constant" || op.x.size(axis) > 0 || shape[axis] == 0,
            "cannot extend the empty axis {} of shape {} in mode '{}'", axis, op.x.shape(), op.mode);
  }
  check.output(op.y, shape);
}

void decompose(const Pad& op, PlanBuilder& plan) {
  // The part of y that is whole once the axes from `first` on have been extended.
  const auto padded_from = [&](int first) {
    Tensor part = op.y;
    for (int axis = 0; axis < first; ++axis) {
      part = part.slice(axis, pad_width(op, axis, 0), pad_width(op, axis, 0) + op.x.size(axis));
    }
    return part;
  };
  copy_into(plan, op.x, padded_from(op.x.rank()));
  for (int axis = op.x.rank() - 1; axis >= 0; --axis) {
    const int64_t length = op.x.size(axis);
    extend(op, plan, padded_from(axis), axis, pad_width(op, axis, 0) + length, length);
    extend(op, plan, padded_from(axis).flip(Shape{axis}), axis, pad_width(op, axis, 1) + length, length);
  }
}

void infer(Tile& op, const Check& check) {
  Shape shape = with_leading_ones(op.x.shape(), op.repetitions.rank());
  for (int axis = -op.repetitions.rank(); axis < 0; ++axis) {
    require(op.repetitions[axis] >= 0, "repetitions is {}, expected counts of 0 or more", op.repetitions);
    shape[axis] = checked_product(shape[axis], op.repetitions[axis]);
  }
  check.output(op.y, shape);
}

void decompose(const Tile& op, PlanBuilder& plan) {
  const Tensor x = op.x.broadcast_to(with_leading_ones(op.x.shape(), op.y.rank()));
  std::vector<int64_t> widths;
  for (int axis = 0; axis < x.rank(); ++axis) widths.insert(widths.end(), {0, op.y.size(axis) - x.size(axis)});
  plan(Pad{.x = x, .pad_width = widths, .mode = "wrap", .y = op.y});
}

void infer(Roll& op, const Check& check) {
  const Shape axes = op.axis.value_or(Shape{});
  require(op.shift.rank() == 1 || (op.axis && op.shift.rank() == axes.rank()),
          "shift is {}, expected one number, or one for each of the axes {}", op.shift, axes);
  for (const int64_t axis : axes) op.x.checked_axis(axis);
  check.output(op.y, op.x.shape());
}

void decompose(const Roll& op, PlanBuilder& plan) {
  const Shape shape = op.axis ? op.x.shape() : Shape{op.x.elements()};
  const Tensor x = reshaped(plan, op.x, shape);
  const Shape axes = op.axis.value_or(Shape{0});
  Shape shifts;
  while (shifts.rank() < x.rank()) shifts.push_back(0);
  for (int i = 0; i < axes.rank(); ++i) {
    const int axis = x.checked_axis(axes[i]);
    shifts[axis] = (shifts[axis] + op.shift[i % op.shift.rank()] % shape[axis] + shape[axis]) % shape[axis];
  }
  const Tensor direct = op.y.try_reshape(shape);
  const Tensor rolled = direct ? direct : plan.temporary(shape, x.dtype());
  roll_into(plan, x, rolled, shifts);
  if (!direct) copy_into(plan, rolled.try_reshape(op.y.shape()), op.y);
}

}  // namespace frit::ops
