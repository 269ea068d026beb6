// The part of a model that one rank holds.
#pragma once

#include "frit/model.hpp"
#include "llm/loading/parts.hpp"

namespace frit::llm {

/// A group of one rank holds everything, and needs no collective.
struct Shard {
  /// Shares end where every layer's blocks do, so they may be uneven, or empty.
  static Shard of(const Architecture& model, const Checkpoint& file, const LoadOptions& options);

  /// Views of this rank's part. They do not touch the rest of the file.
  StoredPart cut(const Architecture& model, StoredPart part) const;

  bool splits_tensors() const { return tensor_group.size() > 1; }
  bool splits_experts() const { return expert_group.size() > 1; }

  Group tensor_group;
  Group expert_group;
  Share kv_heads;
  Share heads;
  /// Of the feed-forward layers. Experts that are dealt to ranks stay whole.
  Share hidden;
  Share vocabulary;
  Share experts;
};

}  // namespace frit::llm
