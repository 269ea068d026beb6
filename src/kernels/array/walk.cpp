#include "kernels/array/walk.hpp"

#include <utility>

namespace frit::kernels {
namespace {

/// `axis` counts from the end.
int64_t broadcast_stride(const Tensor& x, int axis) {
  return axis < -x.rank() || x.shape()[axis] == 1 ? 0 : x.byte_strides()[axis];
}

/// With an axis for each of the shape's that is longer than 1.
Walk axis_by_axis(Operands operands) {
  const Shape& shape = operands[0].shape();
  Walk walk{.rank = 0};
  for (int axis = -1; axis >= -shape.rank(); --axis) {
    if (shape[axis] == 1) continue;
    for (int k = 0; k < operands.size(); ++k) walk.byte_strides[k][walk.rank] = broadcast_stride(operands[k], axis);
    walk.sizes[walk.rank++] = shape[axis];
  }
  return walk;
}

/// Joins each axis to the one inside it, where it continues that in every operand.
void merge_axes(Walk& walk) {
  int used = 0;
  for (int axis = 0; axis < walk.rank; ++axis) {
    bool continues = used > 0;
    for (int k = 0; continues && k < kMaxOperands; ++k) {
      continues = walk.byte_strides[k][axis] == walk.byte_strides[k][used - 1] * walk.sizes[used - 1];
    }
    for (auto& strides : walk.byte_strides) {
      const int64_t stride = std::exchange(strides[axis], 0);
      if (!continues) strides[used] = stride;
    }
    if (!continues) ++used;
    const int64_t size = std::exchange(walk.sizes[axis], 1);
    walk.sizes[used - 1] *= size;
  }
  walk.rank = std::max(used, 1);
  walk.lines = 1;
  for (int axis = 1; axis < walk.rank; ++axis) walk.lines *= walk.sizes[axis];
}

}  // namespace

Walk Walk::over(Operands operands) {
  Walk walk = axis_by_axis(operands);
  merge_axes(walk);
  return walk;
}

Walk Walk::in_memory_order(Operands operands) {
  Walk walk = axis_by_axis(operands);
  const int64_t* strides = walk.byte_strides[0];
  for (int axis = 0; axis < walk.rank; ++axis) {
    for (int k = kMaxOperands - 1; k >= 0 && strides[axis] < 0; --k) {
      walk.origins[k] += (walk.sizes[axis] - 1) * walk.byte_strides[k][axis];
      walk.byte_strides[k][axis] *= -1;
    }
    // A broadcast axis goes outermost.
    const auto span = [&](int i) { return strides[i] == 0 ? INT64_MAX : strides[i]; };
    for (int i = axis; i > 0 && span(i) < span(i - 1); --i) walk.swap_axes(i, i - 1);
  }
  merge_axes(walk);
  return walk;
}

void Walk::swap_axes(int first, int second) {
  std::swap(sizes[first], sizes[second]);
  for (auto& strides : byte_strides) std::swap(strides[first], strides[second]);
  lines = 1;
  for (int axis = 1; axis < rank; ++axis) lines *= sizes[axis];
}

bool Walk::cross_transposed() {
  for (const auto& strides : byte_strides) {
    int densest = 0;
    for (int axis = 1; axis < rank; ++axis) {
      if (strides[axis] != 0 && std::abs(strides[axis]) < std::abs(strides[densest])) densest = axis;
    }
    if (densest == 0) continue;
    swap_axes(1, densest);
    return true;
  }
  return false;
}

}  // namespace frit::kernels
