#pragma once

#include <concepts>
#include <cstdint>

#include "frit/dtype.hpp"

namespace frit {

/// A number that remembers whether it was written as a boolean, an integer or a real.
class Scalar {
 public:
  Scalar() = default;
  Scalar(bool value) : dtype_(DType::boolean), integer_(value ? 1 : 0), real_(value ? 1 : 0) {}
  template <std::integral T>
  Scalar(T value)
      : dtype_(std::is_signed_v<T> || static_cast<int64_t>(value) >= 0 ? DType::i64 : DType::u64),
        integer_(static_cast<int64_t>(value)),
        real_(static_cast<double>(value)) {}
  Scalar(double value) : dtype_(DType::f32), real_(value) {}

  /// The dtype of a tensor made from this number when none is named.
  DType dtype() const { return dtype_; }
  bool is_real() const { return dtype_ == DType::f32; }
  /// Meaningful unless `is_real()`. A u64 keeps its bits.
  int64_t integer() const { return integer_; }
  double real() const { return real_; }

 private:
  DType dtype_ = DType::i64;
  int64_t integer_ = 0;
  double real_ = 0;
};

}  // namespace frit
