// The part of a model that one rank holds.
#pragma once

#include "llm/loading/stored_tensors.hpp"
#include "llm/ranks.hpp"

namespace frit::llm {

class Shard {
 public:
  Shard(Ranks ranks, std::span<const StoredRow> tensors);

  /// This rank's entries of one of a tensor's axes. Shares end where the blocks of the layer's weights do, so they may
  /// be uneven, or empty.
  Share share(const StoredRow& stored, const Axis& axis) const;

 private:
  Ranks ranks_;
  /// For a layer's axes of one kind, the fewest units that make whole blocks.
  std::map<std::pair<std::optional<int64_t>, Split>, int64_t> granules_;
};

}  // namespace frit::llm
