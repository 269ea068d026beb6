// Every elementwise operator, cast and copy as a call of one engine.
#pragma once

#include "args/functions.hpp"
#include "core/dispatch/plan_builder.hpp"
#include "kernels/array/walk.hpp"

namespace frit::kernels {

using ops::Function;

constexpr const ops::FunctionTraits& traits(Function function) { return ops::kFunctions[static_cast<int>(function)]; }
inline constexpr int kFunctions = std::size(ops::kFunctions);

/// What a call computes, and how it steps through its operands.
struct MapForm {
  MapForm(Function chosen, Operands operands);

  int count() const { return 1 + traits(function).arity; }
  /// Whether it moves bits, and converts nothing.
  bool is_copy() const { return function == Function::identity && dtypes[0] == dtypes[1]; }

  Function function;

  /// What the inputs are converted to. For a cast it is the dtype of the input.
  DType dtype;
  /// Each operand as it is stored. A copy has unsigned integers.
  std::array<DType, kMaxOperands> dtypes{};
  /// The bits of each input that is a number.
  std::array<std::optional<uint64_t>, kMaxOperands> numbers{};
  Walk walk;
};

/// A call while it is being planned. Its step keeps the form and the places.
struct Map : MapForm {
  /// `tensors` are the output, then the inputs.
  Map(Function chosen, Operands tensors) : MapForm(chosen, tensors), operands(tensors) {}
  Map(const Map&) = delete;
  Map& operator=(const Map&) = delete;

  using Places = std::array<Place, kMaxOperands>;
  Places places() const;

  Operands operands;
};

using MapPlanner = void (*)(Map&& map, PlanBuilder& plan);

struct ElementwiseRegistration {
  ElementwiseRegistration(KernelTable& table, MapPlanner planner);
};

}  // namespace frit::kernels
