// Integer arithmetic on sizes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/fail.hpp"

namespace frit {

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

/// The smallest power of two from 1 to `most` that is at least `wanted`, as a logarithm.
inline int log_covering(int64_t wanted, int most) {
  return 32 - std::countl_zero(static_cast<uint32_t>(std::clamp<int64_t>(wanted, 1, most) - 1));
}

/// No tensor spans more bytes than this, which leaves sums of sizes room in 64 bits.
inline constexpr int64_t kMaxSize = int64_t{1} << 60;

inline int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  const bool overflows = __builtin_mul_overflow(a, b, &product) || product > kMaxSize || product < -kMaxSize;
  require(!overflows, "the size {} x {} overflows", a, b);
  return product;
}

}  // namespace frit
