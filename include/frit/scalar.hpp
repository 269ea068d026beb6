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

  /// Whether `dtype` takes it without wrapping or truncating. A float type takes every number, by rounding.
  bool fits(DType dtype) const {
    if (is_float(dtype) || dtype_ == DType::boolean) return true;
    if (is_real() || dtype == DType::boolean) return false;
    if (dtype_ == DType::u64) return dtype == DType::u64;
    const int bits = 8 * info(dtype).bytes;
    if (is_unsigned(dtype)) return integer_ >= 0 && integer_ >> (bits - 1) <= 1;
    return integer_ >> (bits - 1) == integer_ >> 63;
  }

 private:
  DType dtype_ = DType::i64;
  int64_t integer_ = 0;
  double real_ = 0;
};

}  // namespace frit
