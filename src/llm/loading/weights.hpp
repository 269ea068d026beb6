#pragma once

#include "frit/model.hpp"
#include "llm/loading/shard.hpp"

namespace frit::llm {

/// Fills the table's modules with this rank's share of the checkpoint, packed for the device. It sets the vocabulary,
/// the parameters and the bytes of `info`.
void load_weights(const TensorTable& table, Checkpoint& file, const Ranks& ranks, Device device,
                  const LoadOptions& options, ModelInfo& info);

}  // namespace frit::llm
