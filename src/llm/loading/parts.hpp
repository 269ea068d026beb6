// The tensors that an architecture calls for. Loading and converting both walk this list.
#pragma once

#include <functional>

#include "llm/loading/architecture.hpp"
#include "llm/loading/checkpoint.hpp"

namespace frit::llm {

/// GGUF holds a model's rotary scaling as a divisor for each pair.
inline constexpr const char* kRopeDivisors = "rope_freqs.weight";

using Role = std::string PartNames::*;

struct StoredPart {
  Role role;
  /// -1 outside the layers.
  int64_t layer;
  bool is_bias;
  /// It gives the logits: the output matrix, or the embedding where that stands in for one.
  bool is_output = false;
  /// A view of the file. A matrix is [outputs, inputs], however it is stored, and experts are [experts, outputs,
  /// inputs]. If the file has it in `pieces`, such as one for each expert, this only describes their join.
  Tensor tensor{};
  std::vector<Tensor> pieces{};

  std::string name_in(const PartNames& names) const;
  /// `tensor`, or a copy of the pieces.
  Tensor values() const;
  /// Takes its pages out of resident memory.
  void release_from(const Checkpoint& file) const;
};

int64_t vocabulary_rows(const Architecture& model, const Checkpoint& file);

/// Checks each tensor's shape and dtype, then visits it. The output matrix, which is the largest, comes first.
void for_each_part(const Architecture& model, const Checkpoint& file,
                   const std::function<void(const StoredPart&)>& visit);

}  // namespace frit::llm
