// A capture as the units that lowering moves and joins.
#pragma once

#include "core/graph/array_step.hpp"
#include "core/graph/recording.hpp"

namespace frit {

/// One elementwise step or reduction of a call that has no other kind. Any other call is one task as a whole.
struct Task {
  bool writes(size_t k) const { return step == nullptr || k == 0; }
  bool reads(size_t k) const { return step == nullptr || k > 0; }

  const Node* node;
  /// Null for a whole call, which may read and write any of its tensors.
  const ArrayStep* step;
  /// A step's output, and then its inputs.
  std::vector<Tensor> tensors;
};

/// What these steps kept in their call's workspace is added to the capture's temporaries.
std::vector<Task> tasks_of(Captured& captured, Device device);

}  // namespace frit
