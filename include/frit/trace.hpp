#pragma once

#include <functional>
#include <vector>

#include "frit/schema.hpp"

namespace frit {

struct TracedCall {
  const Schema* schema;
  /// Running it repeats the call on the same tensors.
  Plan plan;
};

/// Runs `body`, and gives the operators that it called on this thread, in order. Those that it captured into a graph
/// count, and the replays of graphs and plans do not.
FRIT_API std::vector<TracedCall> trace(const std::function<void()>& body);

}  // namespace frit
