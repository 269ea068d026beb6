// Faults that only a kernel can see. The kernel skips the access and sets its stream's error word.
#pragma once

#include <cstdint>

namespace frit {

// clang-format off
enum class Fault : uint8_t {
  none, take_index, embedding_id, rope_position, cache_position, cache_page, key_length,
  expert_id, expert_row, expert_count, dispatch_overflow, peer_timeout,
};
// clang-format on

inline constexpr int kFaultBits = 8;

/// The error word: the fault, under the value that caused it.
constexpr int64_t fault_word(Fault fault, int64_t value) {
  constexpr int64_t kLargest = INT64_MAX >> kFaultBits;
  const int64_t kept = value > kLargest ? kLargest : value < -kLargest ? -kLargest : value;
  return kept * (1 << kFaultBits) + static_cast<int64_t>(fault);
}

}  // namespace frit
