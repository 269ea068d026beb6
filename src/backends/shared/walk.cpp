#include "shared/walk.hpp"

namespace frit::shared {
namespace {

/// `axis` counts from the end.
int64_t broadcast_stride(const Tensor& x, int axis) {
  return axis < -x.rank() || x.shape()[axis] == 1 ? 0 : x.byte_strides()[axis];
}

}  // namespace

Walk Walk::over(std::span<const Tensor> operands) {
  const Shape& shape = operands[0].shape();
  Walk walk;
  int used = 0;
  for (int axis = -1; axis >= -shape.rank(); --axis) {
    if (shape[axis] == 1) continue;
    bool continues = used > 0;
    for (size_t k = 0; continues && k < operands.size(); ++k) {
      continues = broadcast_stride(operands[k], axis) == walk.byte_strides[k][used - 1] * walk.sizes[used - 1];
    }
    if (continues) {
      walk.sizes[used - 1] *= shape[axis];
      continue;
    }
    for (size_t k = 0; k < operands.size(); ++k) walk.byte_strides[k][used] = broadcast_stride(operands[k], axis);
    walk.sizes[used++] = shape[axis];
  }
  walk.rank = std::max(used, 1);
  for (int axis = 1; axis < walk.rank; ++axis) walk.lines *= walk.sizes[axis];
  return walk;
}

}  // namespace frit::shared
