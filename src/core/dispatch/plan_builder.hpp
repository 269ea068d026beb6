#pragma once

#include "core/dispatch/check.hpp"
#include "core/runtime/fault.hpp"
#include "core/runtime/stream_state.hpp"

namespace frit {

/// Collects the steps of one plan. Kernels add launches to it, and decompositions add other operators.
class FRIT_API PlanBuilder {
 public:
  /// `called` is the operator that the plan is for.
  PlanBuilder(const Schema& called, Device device, Negotiation& negotiation)
      : called_(called), device_(device), negotiation_(negotiation) {}

  /// Plans one operator, and returns its first output. An output that is left undefined becomes a temporary.
  template <class Op>
  Tensor operator()(Op op) {
    record(Op::schema, &op);
    return op.result();
  }

  /// The same, for arguments of any type.
  void record(const Schema& schema, void* arguments);

  /// An uninitialised row-major tensor in the workspace. It lasts until the operator being planned ends.
  Tensor temporary(const Shape& shape, DType dtype);
  void launch(Step step) { program_.steps.push_back({std::move(step), &called_}); }
  /// A step that the host does itself, each time that the plan runs or a graph that holds it is replayed.
  void on_host(Step step);
  /// A step on the host that plans further work and runs it, for work whose sizes depend on the data.
  void plan_when_run(std::function<void(const Run& run, PlanBuilder& later)> planner);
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
  const Negotiation& negotiation() const { return negotiation_; }
  Program finish() { return std::move(program_); }

  /// What `embedding` reports for an id out of range. A decomposition that checks its indices so names its own.
  Fault lookup_fault = Fault::embedding_id;

 private:
  void choose(const Schema& schema, void* arguments);
  bool try_kernel(const KernelEntry* kernel, DType dtype, const void* arguments);
  void place_in_workspace(Tensor& described);

  const Schema& called_;
  Device device_;
  Negotiation& negotiation_;
  Program program_;
  std::shared_ptr<Storage> workspace_;
  size_t top_ = 0;
  std::vector<std::function<void()>> deferred_;
  /// The operator that is being planned, and how many it lies within.
  const Schema* current_ = nullptr;
  int depth_ = 0;
};

/// How a backend with these kernels runs the operator.
Support support(const Schema& schema, std::string_view backend, const KernelTable& kernels, DType dtype);

}  // namespace frit
