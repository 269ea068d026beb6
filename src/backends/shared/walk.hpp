#pragma once

#include <span>

#include "frit/tensor.hpp"
#include "shared/element.hpp"

namespace frit::shared {

inline constexpr int kMaxOperands = 4;

/// How to step through several tensors of one shape together, in as few axes as their strides allow.
struct Walk {
  /// Operand 0 gives the shape, and the others broadcast to it.
  static Walk over(std::span<const Tensor> operands);

  /// Axis 0 is the innermost.
  int rank = 1;
  int64_t sizes[kMaxRank] = {1};
  int64_t byte_strides[kMaxOperands][kMaxRank] = {};
  /// How many times axis 0 is walked.
  int64_t lines = 1;

  /// Where each operand's element `i` of line `line` is.
  FRIT_ANYWHERE void locate(int64_t line, int64_t i, int64_t (&offsets)[kMaxOperands]) const {
    for (int k = 0; k < kMaxOperands; ++k) offsets[k] = i * byte_strides[k][0];
    for (int axis = 1; axis < rank; ++axis) {
      const int64_t outer = axis + 1 == rank ? 0 : line / sizes[axis];
      for (int k = 0; k < kMaxOperands; ++k) offsets[k] += (line - outer * sizes[axis]) * byte_strides[k][axis];
      line = outer;
    }
  }
};

}  // namespace frit::shared
