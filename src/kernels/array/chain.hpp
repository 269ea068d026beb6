// Chains of elementwise functions, which a graph asks a backend to compute in one step.
#pragma once

#include "core/graph/array_step.hpp"
#include "kernels/array/elementwise.hpp"
#include "kernels/array/reduction.hpp"

namespace frit::kernels {

inline constexpr int kChainOperands = 8;
inline constexpr int kChainRank = 4;

/// How to step through a chain's operands together. Axis 0 is the innermost, and those past the rank have a size of 1.
struct ChainWalk {
  /// In the order that the last link's output has in memory. Nothing if there are too many operands or axes.
  static std::optional<ChainWalk> over(const Chain& chain);
  /// In row-major order, where no line holds elements of two results.
  static std::optional<ChainWalk> over(const Chain& chain, const Reduction& reduction);

  /// Makes axis 1 the one along which a transposed operand is dense. False if there is no such operand.
  bool cross_transposed();
  void swap_axes(int first, int second);

  int64_t lines() const { return sizes[1] * sizes[2] * sizes[3]; }
  int64_t elements() const { return sizes[0] * lines(); }
  /// For judging alignment: the bits of every address where a line of operand `k` starts.
  uintptr_t line_bits(const Chain& chain, int k) const;

  int rank = 1;
  int64_t sizes[kChainRank] = {1, 1, 1, 1};
  int64_t byte_strides[kChainOperands][kChainRank] = {};
};

/// The call that a link is on its own.
MapForm form_of(const Chain::Link& link);
std::vector<Place> places_of(const Chain& chain);

/// These return false for a chain that they cannot compute.
using ChainPlanner = bool (*)(const Chain& chain, PlanBuilder& plan);
/// The reduction's `x` has no memory. It is row-major, and its results are of its last axes and are taken by rows.
using ChainFoldPlanner = bool (*)(const Chain& chain, const Reduction& reduction, PlanBuilder& plan);

struct ChainRegistration {
  ChainRegistration(KernelTable& table, ChainPlanner planner);
};

struct ChainFoldRegistration {
  ChainFoldRegistration(KernelTable& table, ChainFoldPlanner planner);
};

/// Tells a graph that the next step is this function. `tensors` are the output, then the inputs.
void describe_map(Function function, Operands tensors, MapPlanner planner, PlanBuilder& plan);
void describe_reduction(const Reduction& reduction, ReductionPlanner planner, PlanBuilder& plan);

}  // namespace frit::kernels
