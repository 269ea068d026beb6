#pragma once

#include "core/check.hpp"
#include "core/stream_state.hpp"

namespace frit {

/// Collects the steps of one plan. Kernels add launches to it, and decompositions add other operators.
class FRIT_API PlanBuilder {
 public:
  explicit PlanBuilder(Device device) : device_(device) {}

  /// Plans one operator, and returns its first output. An output that is left undefined becomes a temporary.
  template <class Op>
  Tensor operator()(Op op) {
    record(Op::schema, &op);
    return op.result();
  }

  /// An uninitialised row-major tensor in the workspace. It lasts until the operator being planned ends.
  Tensor temporary(const Shape& shape, DType dtype);
  void launch(Step step) { program_.steps.push_back(std::move(step)); }
  /// Calls `action` once the kernel being planned has added its steps.
  void afterwards(std::function<void()> action) { deferred_.push_back(std::move(action)); }

  /// Frees the temporaries made during its life, so that the tiles of a loop share memory.
  class Scope {
   public:
    explicit Scope(PlanBuilder& plan) : plan_(plan), top_(plan.top_) {}
    ~Scope() { plan_.top_ = top_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    PlanBuilder& plan_;
    size_t top_;
  };

  /// Plans a call whose arguments have been checked.
  void lower(const Schema& schema, void* arguments);
  Device device() const { return device_; }
  Program finish() { return std::move(program_); }

 private:
  void record(const Schema& schema, void* arguments);
  bool try_kernel(const KernelEntry& kernel, const void* arguments);
  void place_in_workspace(Tensor& described);

  Device device_;
  Program program_;
  std::shared_ptr<Storage> workspace_;
  size_t top_ = 0;
  std::vector<std::function<void()>> deferred_;
};

}  // namespace frit
