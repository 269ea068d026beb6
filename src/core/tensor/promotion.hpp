#pragma once

#include "frit/tensor.hpp"

namespace frit {

/// The dtype that operands meet in, found one operand at a time.
class FRIT_API CommonType {
 public:
  /// An absent operand does not count.
  void add(const Tensor& operand);
  DType dtype() const;

 private:
  std::optional<DType> of_tensors_;
  DType of_numbers_ = DType::boolean;
};

/// Refuses a number that `dtype` would wrap or truncate.
FRIT_API void require_fit(Scalar number, DType dtype);

}  // namespace frit
