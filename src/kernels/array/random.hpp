// Counter-based random numbers: Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
#pragma once

#include "core/runtime/backend.hpp"
#include "kernels/formats/number.hpp"

namespace frit::kernels {

FRIT_ANYWHERE uint64_t resolved(Seed seed) { return seed.offset != nullptr ? seed.value + *seed.offset : seed.value; }

/// 128 random bits that depend on nothing but the three arguments.
struct Philox {
  FRIT_ANYWHERE Philox(uint64_t seed, uint64_t counter, uint64_t lane)
      : words{static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32), static_cast<uint32_t>(lane),
              static_cast<uint32_t>(lane >> 32)} {
    constexpr uint32_t kMultiplier0 = 0xD2511F53;
    constexpr uint32_t kMultiplier1 = 0xCD9E8D57;
    constexpr uint32_t kKeyStep0 = 0x9E3779B9;
    constexpr uint32_t kKeyStep1 = 0xBB67AE85;
    auto key0 = static_cast<uint32_t>(seed);
    auto key1 = static_cast<uint32_t>(seed >> 32);
    FRIT_UNROLL
    for (int round = 0; round < 10; ++round) {
      const uint64_t product0 = uint64_t{kMultiplier0} * words[0];
      const uint64_t product1 = uint64_t{kMultiplier1} * words[2];
      words[0] = static_cast<uint32_t>(product1 >> 32) ^ words[1] ^ key0;
      words[2] = static_cast<uint32_t>(product0 >> 32) ^ words[3] ^ key1;
      words[1] = static_cast<uint32_t>(product1);
      words[3] = static_cast<uint32_t>(product0);
      key0 += kKeyStep0;
      key1 += kKeyStep1;
    }
  }

  /// Part `i` of the bits, which are cut into integers as wide as `T`.
  template <class T>
  FRIT_ANYWHERE Bits<sizeof(T)> part(int i) const {
    if constexpr (sizeof(T) == 4) return words[i];
    return static_cast<Bits<sizeof(T)>>(uint64_t{words[2 * i + 1]} << 32 | words[2 * i]);
  }

  uint32_t words[4];
};

// The C library's logarithm and sine differ between devices. These series use only operations that IEEE 754 defines
// exactly, and leave no product for a compiler to fuse, so they give the same bits everywhere.

/// For a positive `x` that is not subnormal.
template <class T>
FRIT_ANYWHERE T portable_log(T x) {
  using Word = std::make_signed_t<Bits<sizeof(T)>>;
  constexpr int kFraction = std::numeric_limits<T>::digits - 1;
  const Word exponent = (same_bits<Word>(x) - same_bits<Word>(T(0.70710678))) >> kFraction;
  const T near_one = same_bits<T>(same_bits<Word>(x) - exponent * (Word{1} << kFraction));
  const T s = (near_one - 1) / (near_one + 1);
  T series = 0;  // of 2 * atanh(s) / s
  FRIT_UNROLL
  for (int k = sizeof(T) == 4 ? 4 : 10; k >= 0; --k) series = std::fma(series, s * s, T(2) / T(2 * k + 1));
  return std::fma(T(static_cast<int32_t>(exponent)), T(0.6931471805599453), s * series);
}

/// Taylor's series of cos(x) if `kOdd` is 0, and of sin(x) / x if it is 1, for `x` within an eighth of a turn.
template <int kOdd, class T>
FRIT_ANYWHERE T portable_wave(T x) {
  T series = 1;
  FRIT_UNROLL
  for (int k = sizeof(T) == 4 ? 4 : 8; k >= 1; --k) {
    series = std::fma(series, x * x * (T(-1) / T((2 * k + kOdd) * (2 * k + kOdd - 1))), T(1));
  }
  return series;
}

/// The Box-Muller transform: two standard normal samples from two random integers.
template <class T>
FRIT_ANYWHERE void normal_pair(Bits<sizeof(T)> first, Bits<sizeof(T)> second, T* samples) {
  using Word = std::make_signed_t<Bits<sizeof(T)>>;
  constexpr int kBits = 8 * sizeof(T);
  constexpr T kStep = T(1) / T(Bits<sizeof(T)>{1} << (kBits - 1));
  const T radius = std::sqrt(-2 * portable_log(std::fma(T(static_cast<Word>(first >> 1)), kStep, kStep / 2)));
  // The top two bits are whole quarter turns.
  const T angle = T(static_cast<Word>(second << 2)) * (kStep * T(0.7853981633974483));
  const T cosine = portable_wave<0>(angle);
  const T sine = angle * portable_wave<1>(angle);
  const bool quarter = (second >> (kBits - 2) & 1) != 0;
  const T scale = static_cast<Word>(second) < 0 ? -radius : radius;
  samples[0] = scale * (quarter ? -sine : cosine);
  samples[1] = scale * (quarter ? cosine : sine);
}

}  // namespace frit::kernels
