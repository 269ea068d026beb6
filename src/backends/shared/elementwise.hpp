// Every elementwise operator as a call of one engine.
#pragma once

#include "core/plan_builder.hpp"
#include "shared/function.hpp"
#include "shared/walk.hpp"

namespace frit::shared {

struct Map {
  Function function;
  /// The output, then the inputs. All are floats or booleans.
  std::array<Tensor, kMaxOperands> operands;

  int count() const { return 1 + arity(function); }
  Walk walk() const { return Walk::over(std::span(operands).first(count())); }
};

using MapPlanner = void (*)(const Map& map, PlanBuilder& plan);

struct ElementwiseRegistration {
  ElementwiseRegistration(KernelTable& table, MapPlanner planner);
};

}  // namespace frit::shared
