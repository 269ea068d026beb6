#pragma once

#include <functional>

#include "core/runtime/backend.hpp"

namespace frit {

/// A GPU's graph keeps the arguments that its kernels were recorded with. So its random steps read their seeds from
/// memory, which gets fresh ones before each replay: those that the operators would have drawn, one by one.
class ReplaySeeds {
 public:
  ReplaySeeds(Device device, size_t steps);

  /// The fresh seeds that this thread's steps ask for during `record` are these.
  void serve(const std::function<void()>& record);
  Seed add();

  void redraw(Queue& queue);

 private:
  std::shared_ptr<Storage> on_device_;
  std::vector<int64_t> drawn_;
};

}  // namespace frit
