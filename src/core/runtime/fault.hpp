// Faults that only a kernel can see. The kernel skips the access, gives 0 for what it would have read, and sets its
// stream's error word. From the lowest bit up, that holds the fault, the operator's number and the value at fault.
#pragma once

#include <cstdint>

#include "frit/export.h"

namespace frit {

struct Schema;

// clang-format off
enum class Fault : uint8_t {
  none, take_index, embedding_id, rope_position, cache_position, cache_page, key_length,
  expert_id, expert_row, expert_count, dispatch_overflow, peer_timeout, nan_logits, no_finite_logits,
};
// clang-format on

inline constexpr int kFaultBits = 5;
inline constexpr int kFaultOperatorBits = 11;
inline constexpr int kFaultValueShift = kFaultBits + kFaultOperatorBits;
inline constexpr int64_t kLargestFaultValue = INT64_MAX >> kFaultValueShift;

/// The bits of an error word that name this operator.
FRIT_API int64_t operator_tag(const Schema* schema);

constexpr int64_t fault_word(Fault fault, int64_t tag, int64_t value) {
  constexpr int64_t kLargest = kLargestFaultValue;
  const int64_t kept = value > kLargest ? kLargest : value < -kLargest ? -kLargest : value;
  return kept * (1 << kFaultValueShift) + tag + static_cast<int64_t>(fault);
}

/// Throws the error that a word other than 0 stands for.
[[noreturn]] FRIT_API void raise_fault(int64_t word);

}  // namespace frit
