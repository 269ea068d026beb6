// A capture as the units that lowering moves and joins.
#pragma once

#include "core/graph/array_step.hpp"
#include "core/graph/recording.hpp"

namespace frit {

/// One elementwise step or reduction of a call that has no other kind. Any other call is one task as a whole.
struct Task {
  const Node* node;
  /// Null for a whole call, which keeps its place among all the others.
  const ArrayStep* step;
  /// A step's output and then its inputs, or the temporaries that a whole call may read and write.
  std::vector<Tensor> tensors;
};

/// What these steps kept in their call's workspace is added to the capture's temporaries.
std::vector<Task> tasks_of(Captured& captured, Device device);

}  // namespace frit
