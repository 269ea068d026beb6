#include "ops/staging.hpp"

#include "args/ops/astype.hpp"
#include "core/integers.hpp"

namespace frit::ops {
namespace {

Tensor padded_temporary(PlanBuilder& plan, const Shape& shape, DType dtype, int alignment) {
  if (shape.rank() == 0 || is_block(dtype)) return plan.temporary(shape, dtype);
  const int64_t width = round_up(shape[-1], std::max(1, alignment / info(dtype).bytes));
  return plan.temporary(shape.with(-1, width), dtype).slice(-1, 0, shape[-1]);
}

Tensor copied(PlanBuilder& plan, const Tensor& x, int alignment) {
  Tensor copy = padded_temporary(plan, x.shape(), x.dtype(), alignment);
  copy_into(plan, x, copy);
  return copy;
}

}  // namespace

void copy_into(PlanBuilder& plan, const Tensor& from, const Tensor& to) {
  if (is_block(to.dtype())) return copy_into(plan, from.block_bytes(), to.block_bytes());
  plan(Astype{.x = from, .dtype = to.dtype(), .y = to});
}

Tensor as_dtype(PlanBuilder& plan, const Tensor& x, DType dtype) {
  return !x || x.dtype() == dtype ? x : plan(Astype{.x = x, .dtype = dtype});
}

Tensor sortable(PlanBuilder& plan, const Tensor& x) {
  return x.dtype() == DType::boolean ? as_dtype(plan, x, DType::u8) : x;
}

Tensor contiguous(PlanBuilder& plan, const Tensor& x) { return !x || x.is_contiguous() ? x : copied(plan, x, 1); }

Tensor reshaped(PlanBuilder& plan, const Tensor& x, const Shape& shape) {
  if (!x) return x;
  const Tensor view = x.try_reshape(shape);
  return view ? view : copied(plan, x, 1).try_reshape(shape);
}

bool has_dense_rows(const Tensor& x, int alignment) {
  uintptr_t bits = address_bits(x);
  for (int axis = 0; axis < x.rank() - 1; ++axis) bits |= x.size(axis) > 1 ? x.byte_strides()[axis] : 0;
  return bits % alignment == 0 && (x.rank() == 0 || x.size(-1) <= 1 || x.stride(-1) == 1);
}

Tensor dense_rows(PlanBuilder& plan, const Tensor& x, int alignment) {
  return !x || has_dense_rows(x, alignment) ? x : copied(plan, x, alignment);
}

Shape around(const Tensor& x, int axis) {
  Shape shape{1, 1, 1};
  for (int i = 0; i < x.rank(); ++i) shape[i < axis ? 0 : i == axis ? 1 : 2] *= x.size(i);
  return shape;
}

Shape row_shape(const Tensor& x) {
  return x.rank() == 0 ? Shape{1, 1} : Shape{x.shape().without(-1).elements(), x.size(-1)};
}

Tensor input_rows(PlanBuilder& plan, const Tensor& x, int alignment) {
  return x ? dense_rows(plan, reshaped(plan, x, row_shape(x)), alignment) : x;
}

Tensor output_as(PlanBuilder& plan, const Tensor& y, const Shape& shape, int alignment) {
  Tensor view = y.try_reshape(shape);
  if (view && has_dense_rows(view, alignment)) return view;
  Tensor staged = padded_temporary(plan, shape, y.dtype(), alignment);
  plan.afterwards([&plan, staged, y] { copy_into(plan, reshaped(plan, staged, y.shape()), y); });
  return staged;
}

Tensor output_reshaped(PlanBuilder& plan, const Tensor& y, const Shape& shape) {
  const Tensor view = y.try_reshape(shape);
  return view ? view : output_as(plan, y, shape);
}

}  // namespace frit::ops
