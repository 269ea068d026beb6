#pragma once

#include "frit/group.hpp"

namespace frit::llm {

/// The processes that share a model. A group of one rank holds everything, and needs no collective.
struct Ranks {
  bool splits_tensors() const { return tensor_parallel.size() > 1; }
  bool splits_experts() const { return expert_parallel.size() > 1; }
  bool is_split() const { return splits_tensors() || splits_experts(); }

  Group tensor_parallel;
  Group expert_parallel;
};

}  // namespace frit::llm
