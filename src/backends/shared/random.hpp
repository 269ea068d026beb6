// Counter-based random numbers: Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
#pragma once

#include "shared/element.hpp"

namespace frit::shared {

/// 64 random bits that depend on nothing but the three arguments.
FRIT_ANYWHERE uint64_t random_bits(uint64_t seed, uint64_t counter, uint64_t lane) {
  constexpr uint64_t kMultiplier0 = 0xD2511F53;
  constexpr uint64_t kMultiplier1 = 0xCD9E8D57;
  constexpr uint32_t kKeyStep0 = 0x9E3779B9;
  constexpr uint32_t kKeyStep1 = 0xBB67AE85;
  auto key0 = static_cast<uint32_t>(seed);
  auto key1 = static_cast<uint32_t>(seed >> 32);
  auto c0 = static_cast<uint32_t>(counter);
  auto c1 = static_cast<uint32_t>(counter >> 32);
  auto c2 = static_cast<uint32_t>(lane);
  auto c3 = static_cast<uint32_t>(lane >> 32);
  for (int round = 0; round < 10; ++round, key0 += kKeyStep0, key1 += kKeyStep1) {
    const uint64_t product0 = kMultiplier0 * c0;
    const uint64_t product1 = kMultiplier1 * c2;
    c0 = static_cast<uint32_t>(product1 >> 32) ^ c1 ^ key0;
    c2 = static_cast<uint32_t>(product0 >> 32) ^ c3 ^ key1;
    c1 = static_cast<uint32_t>(product1);
    c3 = static_cast<uint32_t>(product0);
  }
  return uint64_t{c1} << 32 | c0;
}

/// The Box-Muller transform of the two halves of `bits`.
FRIT_ANYWHERE float normal_from(uint64_t bits) {
  constexpr float kTurn = 6.2831853F;
  const float above_zero = (static_cast<float>(bits >> 32) + 0.5F) * 0x1p-32F;
  return sqrtf(-2 * logf(above_zero)) * cosf(kTurn * 0x1p-32F * static_cast<float>(bits & 0xFFFFFFFFU));
}

}  // namespace frit::shared
