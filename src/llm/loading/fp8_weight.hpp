// A weight that a file holds as e4m3 floats and a tensor of scales.
#pragma once

#include "frit/group.hpp"
#include "frit/tensor.hpp"
#include "llm/loading/fp8_settings.hpp"

namespace frit::llm {

class Fp8Weight {
 public:
  /// It is a matrix, or a stack of them with scales for each. The shape of the scales must fit it.
  Fp8Weight(const Shape& shape, const Shape& scales, const Fp8Settings& settings);

  /// fp8_128, or bf16 if the rows do not hold whole blocks of that.
  DType dtype() const;
  /// Puts some `entries` of the first axis together, from their codes and from all scales.
  Tensor join(const Tensor& codes, Share entries, std::span<const float> scales) const;

 private:
  Shape shape_;
  /// What shares a scale.
  int64_t rows_;
  int64_t columns_;
};

}  // namespace frit::llm
