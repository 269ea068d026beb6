// Tensors that share another's memory.
#include "core/integers.hpp"
#include "core/tensor/storage.hpp"

namespace frit {
namespace {

/// `wanted` with its -1, if it has one, worked out.
Shape resolve_shape(const Shape& wanted, const Shape& from) {
  Shape shape = wanted;
  const auto* unknown = std::find(wanted.begin(), wanted.end(), -1);
  if (unknown != wanted.end()) {
    const int axis = static_cast<int>(unknown - wanted.begin());
    const int64_t known = wanted.with(axis, 1).elements();
    require(known != 0, "cannot reshape {} to {}: the -1 could be anything", from, wanted);
    shape[axis] = from.elements() / known;
  }
  require(shape.elements() == from.elements(), "cannot reshape {} to {}", from, wanted);
  return shape;
}

/// Strides that walk the same elements in the shape `to`. Axes merge only where one continues the next in memory.
std::optional<Shape> restride(const Shape& from, const Shape& strides, const Shape& to, int64_t item_bytes) {
  Shape result = to;
  int source = from.rank() - 1;
  int64_t left = 1;  // of the run of memory being split up
  int64_t step = item_bytes;
  for (int axis = to.rank() - 1; axis >= 0; --axis) {
    for (; left % to[axis] != 0; --source) {
      if (from[source] == 1) continue;
      if (left == 1) step = strides[source];
      if (strides[source] != step * left) return std::nullopt;
      left *= from[source];
    }
    result[axis] = step;
    step *= to[axis];
    left /= to[axis];
  }
  return result;
}

}  // namespace

void Tensor::require_plain(const char* action) const {
  require(defined_, "cannot {} an undefined tensor", action);
  require(!packed_, "cannot {} a packed weight: unpack it first", action);
}

Tensor Tensor::slice(int axis, int64_t start, int64_t stop, int64_t step) const {
  axis = checked_axis(axis);
  const int64_t extent = shape_[axis];
  const bool inside = step > 0 ? 0 <= start && start <= stop && stop <= extent
                               : step < 0 && -1 <= stop && stop <= start && start < extent;
  require(inside, "slice {}:{}:{} does not fit axis {} of shape {}", start, stop, step, axis, shape_);
  if (axis != 0 || step != 1 || start % kPanelRows != 0) require_plain("slice");
  const int64_t values = axis == rank() - 1 ? info(dtype_).values : 1;
  require(values == 1 || (step == 1 && start % values == 0 && stop % values == 0),
          "slice {}:{}:{} cuts through {} blocks of {} values", start, stop, step, dtype_, values);
  step = std::clamp(step, -extent - 1, extent + 1);
  Tensor view = *this;
  view.shape_[axis] = ceil_div(std::abs(stop - start), std::abs(step));
  if (view.shape_[axis] > 0) view.offset_ += start / values * byte_strides_[axis];
  view.byte_strides_[axis] *= step;
  return view;
}

Tensor Tensor::select(int axis, int64_t index) const {
  require_plain("index");
  axis = checked_axis(axis);
  const int64_t extent = shape_[axis];
  require(index >= -extent && index < extent, "index {} is out of range for axis {} of shape {}", index, axis, shape_);
  if (index < 0) index += extent;
  Tensor view = slice(axis, index, index + 1);
  view.shape_ = shape_.without(axis);
  view.byte_strides_ = byte_strides_.without(axis);
  return view;
}

Tensor Tensor::permute_dims(const Shape& axes) const {
  require_plain("permute");
  Tensor view = *this;
  unsigned seen = 0;
  for (int i = 0; i < std::min(axes.rank(), rank()); ++i) {
    const int axis = checked_axis(axes[i]);
    require(!is_block(dtype_) || (axis == rank() - 1) == (i == rank() - 1), "the last axis of a {} tensor cannot move",
            dtype_);
    seen |= 1U << axis;
    view.shape_[i] = shape_[axis];
    view.byte_strides_[i] = byte_strides_[axis];
  }
  require(axes.rank() == rank() && seen + 1 == 1U << rank(), "{} is no permutation of the axes of shape {}", axes,
          shape_);
  return view;
}

Tensor Tensor::swap_axes(int first, int second) const {
  Shape axes;
  for (int axis = 0; axis < rank(); ++axis) axes.push_back(axis);
  std::swap(axes[checked_axis(first)], axes[checked_axis(second)]);
  return permute_dims(axes);
}

Tensor Tensor::matrix_transpose() const {
  require(rank() >= 2, "cannot transpose shape {}: expected [..., rows, columns]", shape_);
  return swap_axes(-2, -1);
}

Tensor Tensor::flip(const std::optional<Shape>& axes) const {
  const unsigned chosen = checked_axes(axes);
  Tensor view = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if ((chosen >> axis & 1) != 0) view = view.slice(axis, shape_[axis] - 1, -1, -1);
  }
  return view;
}

Tensor Tensor::squeeze(const Shape& axes) const {
  const unsigned chosen = checked_axes(axes);
  Tensor view = *this;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if ((chosen >> axis & 1) == 0) continue;
    require(shape_[axis] == 1, "cannot squeeze axis {} of shape {}: its extent is not 1", axis, shape_);
    view = view.select(axis, 0);
  }
  return view;
}

Tensor Tensor::expand_dims(int axis) const {
  require_plain("expand");
  const int at = axis < 0 ? axis + rank() + 1 : axis;
  require(at >= 0 && at <= rank() - (is_block(dtype_) ? 1 : 0), "cannot add axis {} to shape {}", axis, shape_);
  Tensor view = *this;
  view.shape_.insert(at, 1);
  view.byte_strides_.insert(at, info(dtype_).bytes);
  return view;
}

Tensor Tensor::broadcast_to(const Shape& shape) const {
  if (defined_ && shape == shape_) return *this;
  require_plain("broadcast");
  shape.elements();
  Tensor view = *this;
  view.shape_ = view.byte_strides_ = shape;
  bool fits = rank() <= shape.rank();
  for (int axis = -shape.rank(); fits && axis < 0; ++axis) {
    const int64_t extent = axis < -rank() ? 1 : shape_[axis];
    fits = extent == 1 || extent == shape[axis];
    view.byte_strides_[axis] = extent == 1 ? 0 : byte_strides_[axis];
  }
  require(fits, "cannot broadcast shape {} to {}", shape_, shape);
  return view;
}

Tensor Tensor::try_reshape(const Shape& shape) const {
  if (defined_ && shape == shape_) return *this;
  require_plain("reshape");
  Tensor view = describe(resolve_shape(shape, shape_), dtype_);
  view.storage_ = storage_;
  view.offset_ = offset_;
  if (is_contiguous()) return view;
  if (is_block(dtype_)) return {};
  const std::optional<Shape> strides = restride(shape_, byte_strides_, view.shape_, info(dtype_).bytes);
  if (!strides) return {};
  view.byte_strides_ = *strides;
  return view;
}

Tensor Tensor::block_bytes() const {
  require_plain("take the bytes of");
  if (!is_block(dtype_)) fail(ErrorKind::type, "{} is not a block format", dtype_);
  Tensor view = *this;
  view.dtype_ = DType::u8;
  view.shape_[-1] = shape_[-1] / info(dtype_).values * info(dtype_).bytes;
  view.byte_strides_[-1] = 1;
  return view;
}

}  // namespace frit
