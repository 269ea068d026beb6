#include "core/runtime/fault.hpp"

#include <array>
#include <atomic>

#include "core/fail.hpp"
#include "frit/schema.hpp"

namespace frit {
namespace {

/// A hash table of the operators whose kernels can fault, where an operator's number is its place. Place 0 stays empty.
std::array<std::atomic<const Schema*>, 1 << kFaultOperatorBits> tagged_operators;

std::string describe_fault(Fault fault, int64_t number) {
  const std::string value = fmt::format("{}{}", number, std::abs(number) == kLargestFaultValue ? " or beyond" : "");
  switch (fault) {
    case Fault::none: break;
    case Fault::take_index: return fmt::format("index {} is out of range", value);
    case Fault::embedding_id: return fmt::format("id {} is out of range for the table", value);
    case Fault::rope_position: return fmt::format("position {} is out of range for the cos and sin tables", value);
    case Fault::cache_position: return fmt::format("position {} is out of range for the page table", value);
    case Fault::cache_page: return fmt::format("page {} is out of range for the cache", value);
    case Fault::key_length: return fmt::format("key length {} is out of range for the keys", value);
    case Fault::expert_id: return fmt::format("expert id {} is out of range", value);
    case Fault::expert_row: return fmt::format("row {} is out of range", value);
    case Fault::expert_count:
      return fmt::format("a count, or a sum of counts, of {} is out of range for the rows", value);
    case Fault::dispatch_overflow: return fmt::format("one rank has {} rows for another, above the capacity", value);
    case Fault::peer_timeout: return "timed out waiting for another rank, and the group is unusable";
    case Fault::nan_logits: return fmt::format("row {} of the logits has NaN", value);
    case Fault::no_finite_logits: return fmt::format("row {} of the logits has no finite value", value);
  }
  return "a kernel met an unknown fault";
}

}  // namespace

int64_t operator_tag(const Schema* schema) {
  constexpr size_t kPlaces = std::tuple_size_v<decltype(tagged_operators)> - 1;
  const size_t hash = reinterpret_cast<uintptr_t>(schema) / sizeof(Schema);
  for (size_t probe = 0; probe < kPlaces; ++probe) {
    const size_t place = 1 + (hash + probe) % kPlaces;
    const Schema* held = tagged_operators[place];
    const bool claimed = held == nullptr && tagged_operators[place].compare_exchange_strong(held, schema);
    if (claimed || held == schema) return static_cast<int64_t>(place) << kFaultBits;
  }
  return 0;
}

void raise_fault(int64_t word) {
  const auto fault = static_cast<Fault>(word & ((1 << kFaultBits) - 1));
  const Schema* schema = tagged_operators[word >> kFaultBits & ((1 << kFaultOperatorBits) - 1)];
  fail(fault == Fault::peer_timeout ? ErrorKind::runtime : ErrorKind::value, "{}: {}",
       schema != nullptr ? schema->name : "an operator", describe_fault(fault, word >> kFaultValueShift));
}

}  // namespace frit
