#pragma once

#include "llm/loading/placement.hpp"
#include "llm/loading/shard.hpp"

namespace frit::llm {

/// Fills the table's modules with this rank's share of the checkpoint, packed for their devices. It sets the
/// vocabulary, the parameters and the bytes of `info`.
void load_weights(const TensorTable& table, std::span<const StoredRow> tensors, Checkpoint& file, const Ranks& ranks,
                  const Placement& placement, const LoadOptions& options, ModelInfo& info);

}  // namespace frit::llm
