// What the elementwise and reduction engines tell a graph of their steps, and the chains that it asks them for.
#pragma once

#include "core/dispatch/operands.hpp"
#include "core/dispatch/plan_builder.hpp"

namespace frit {

/// Elementwise steps of one shape, to be computed element by element. Where two of them touch the same memory and one
/// writes it, they have the very same view of it.
struct Chain {
  static constexpr int kNone = -1;

  struct Link {
    int function;
    /// The output, then the inputs. Only those that are also operands of the chain have memory.
    std::span<const Tensor> tensors;
    /// For each tensor, the operand that it is stored to or loaded from.
    std::array<int, kMaxOperands> operands{kNone, kNone, kNone, kNone};
    /// For each input, the link that has computed it. One that is neither loaded nor computed is a number.
    std::array<int, kMaxOperands> producers{kNone, kNone, kNone, kNone};
  };

  Shape shape;
  /// What is in memory, broadcast to the shape.
  std::vector<Tensor> operands{};
  std::vector<Link> links{};
  /// The link whose values a reduction takes.
  int folded = kNone;
};

/// Describes the step that follows it in a plan. Lowering takes it out.
struct ArrayStep {
  void operator()(const Run& /*run*/) const {}
  bool is_reduction() const { return function == Chain::kNone; }

  /// The number of an elementwise function, or `Chain::kNone` for a reduction.
  int function;
  /// The output, then the inputs.
  std::vector<Tensor> tensors;
  /// Plans the step again, for tensors of the same layouts.
  std::function<void(std::span<const Tensor> tensors, PlanBuilder& plan)> plan_alone;
  /// Plans one step for a chain that ends in this one, with the bits that separate steps give. False if it cannot.
  std::function<bool(const Chain& chain, std::span<const Tensor> tensors, PlanBuilder& plan)> plan_chain;
};

/// Whether this thread is planning a call for a graph, which wants each `ArrayStep`.
FRIT_API bool describes_steps();

}  // namespace frit
