// From a capture to the steps that run it, and the memory that they need.
#pragma once

#include "core/graph/recording.hpp"

namespace frit {

struct Lowered {
  Lowered(Captured captured, Device device);

  /// Gives the temporaries memory from the pool, which they have for as long as the result lives.
  [[nodiscard]] std::vector<std::shared_ptr<Storage>> place_temporaries(Device device) const;

  /// Temporaries that take turns in one block of memory.
  struct Block {
    size_t bytes = 0;
    std::vector<std::shared_ptr<Storage>> stand_ins;
  };

  std::vector<Node> nodes;
  std::vector<std::shared_ptr<Storage>> kept;
  Program program;
  /// For each step, the names of its operators.
  std::vector<std::string> launches;
  std::vector<Block> blocks;
};

}  // namespace frit
