#pragma once

#include "core/graph/lowering.hpp"
#include "core/runtime/replay_seeds.hpp"

namespace frit {

struct GraphState {
  /// The stream must be current.
  GraphState(const Stream& on, Captured captured);
  static const GraphState& of(const Graph& graph);

  Stream stream;
  Lowered lowered;
  std::vector<std::shared_ptr<Storage>> temporaries;
  std::shared_ptr<Storage> workspace;
  ReplaySeeds seeds;
  std::function<void()> replay;
  /// Replays share the workspace and the seeds, so they take turns.
  ForkSafeMutex mutex;
};

/// A function that runs the program as one unit. The program outlives it.
std::function<void()> instantiate(StreamState& stream, const Program& program, std::byte* workspace);

}  // namespace frit
