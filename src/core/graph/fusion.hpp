// Joining a graph's tasks into launches.
#pragma once

#include "core/graph/tasks.hpp"

namespace frit {

/// A chain, or a task alone.
struct Fused {
  /// Their places among the tasks, in order.
  std::vector<size_t> members;
  /// What it needs in memory.
  std::vector<Tensor> tensors;
  /// Empty for a whole call, which keeps the steps that it was captured with.
  Program program{};
};

/// In the order to run them. Steps whose results nothing can see are left out.
std::vector<Fused> fuse(std::span<const Task> tasks, const Temporaries& temporaries, Device device);

}  // namespace frit
