// Sorting any dtype as unsigned integers.
#pragma once

#include "kernels/formats/number.hpp"

namespace frit::kernels {

/// Turns an element's bits into a key of the same width that sorts as the element should. The two zeros share a key,
/// and all NaNs share the last.
template <class Key>
struct Order {
  Order(DType dtype, bool descending)
      : sign(Key{1} << (8 * info(dtype).bytes - 1)),
        infinity(is_float(dtype) ? element_bits(HUGE_VAL, dtype) : 0),
        bias(is_unsigned(dtype) || dtype == DType::boolean ? 0 : sign),
        reversal(descending ? all() : 0) {}

  FRIT_ANYWHERE Key all() const { return sign | (sign - 1); }

  FRIT_ANYWHERE Key key(Key bits) const {
    if (infinity == 0) return bits ^ bias ^ reversal;
    const Key size = bits & (sign - 1);
    return (size > infinity ? all() : size == bits ? sign + size : sign - size) ^ reversal;
  }

  /// The bits of one element that has this key.
  FRIT_ANYWHERE Key bits(Key key) const {
    key ^= reversal;
    return infinity == 0 || key >= sign ? key ^ bias : sign | (sign - key);
  }

  Key sign;
  Key infinity;  ///< 0 for an integer
  Key bias;
  Key reversal;
};

}  // namespace frit::kernels
