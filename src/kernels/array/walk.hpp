#pragma once

#include "core/dispatch/operands.hpp"
#include "kernels/formats/element.hpp"

namespace frit::kernels {

/// Division of numbers that are not negative. It is several times quicker when they fit 32 bits.
FRIT_ANYWHERE int64_t quotient(int64_t value, int64_t divisor) {
  return (value | divisor) >> 32 == 0 ? static_cast<uint32_t>(value) / static_cast<uint32_t>(divisor) : value / divisor;
}

/// How to step through several tensors of one shape together, in as few axes as their strides allow.
struct Walk {
  /// In row-major order. Operand 0 gives the shape, and the others broadcast to it.
  static Walk over(Operands operands);
  /// In the order that operand 0 has in memory.
  static Walk in_memory_order(Operands operands);

  /// Makes axis 1 the one along which a transposed operand is dense. False if there is no such operand.
  bool cross_transposed();
  void swap_axes(int first, int second);

  /// Axis 0 is the innermost. Those past the rank have a size of 1.
  int rank = 1;
  int64_t sizes[kMaxRank] = {1, 1, 1, 1, 1, 1, 1, 1};
  int64_t byte_strides[kMaxOperands][kMaxRank] = {};
  /// Where the walk starts, in bytes from each operand's first element.
  int64_t origins[kMaxOperands] = {};
  /// How many times axis 0 is walked.
  int64_t lines = 1;

  FRIT_ANYWHERE int64_t elements() const { return lines * sizes[0]; }

  /// Where element `i` of line `line` is, in each of the first `kCount` operands.
  template <int kCount>
  FRIT_ANYWHERE void locate(int64_t line, int64_t i, int64_t (&offsets)[kCount]) const {
    for (int k = 0; k < kCount; ++k) offsets[k] = origins[k] + i * byte_strides[k][0];
    for (int axis = 1; line != 0; ++axis) {
      const int64_t outer = axis + 1 >= rank ? 0 : quotient(line, sizes[axis]);
      for (int k = 0; k < kCount; ++k) offsets[k] += (line - outer * sizes[axis]) * byte_strides[k][axis];
      line = outer;
    }
  }

  /// The same for an element that is counted through all lines.
  template <int kCount>
  FRIT_ANYWHERE void locate(int64_t element, int64_t (&offsets)[kCount]) const {
    const int64_t line = rank == 1 ? 0 : quotient(element, sizes[0]);
    locate(line, element - line * sizes[0], offsets);
  }
};

/// For judging alignment: the bits of operand `k`'s origin, and of its strides from `first_axis` on.
inline uintptr_t stride_bits(const Walk& walk, int k, int first_axis) {
  uintptr_t bits = walk.origins[k];
  for (int axis = first_axis; axis < walk.rank; ++axis) bits |= walk.byte_strides[k][axis];
  return bits;
}

}  // namespace frit::kernels
