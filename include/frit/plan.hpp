#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "frit/stream.hpp"
#include "frit/tensor.hpp"

namespace frit {

struct PlanState;

/// One checked operator call with its kernels chosen. It keeps its tensors alive.
class FRIT_API Plan {
 public:
  explicit Plan(std::shared_ptr<const PlanState> state) : state_(std::move(state)) {}

  size_t workspace_bytes() const;
  Device device() const;
  /// The input or output called `name`.
  Tensor tensor(std::string_view name) const;

  /// Enqueues the work. It neither allocates nor waits for a GPU, and runs from several threads take turns.
  /// `workspace` is memory on the plan's device.
  void run(void* workspace, size_t bytes, const Stream& stream) const;
  /// The same on the current stream, with workspace from the pool.
  void run() const;

  struct Binding {
    std::string_view name;
    Tensor tensor;
  };
  /// Swaps in other tensors of the same shape, strides, dtype and device. If that fails the plan is unchanged.
  /// It plans again, so all the ranks of an operator's groups must call it.
  void rebind(std::span<const Binding> bindings);

 private:
  std::shared_ptr<const PlanState> state_;
};

}  // namespace frit
