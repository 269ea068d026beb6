// What the recurrent operators share: a flat list of tokens that is cut into runs, and the slots of their states.
#pragma once

#include "core/dispatch/plan_builder.hpp"

namespace frit::ops {

inline constexpr int kMaxTaps = 8;
/// Of the L2 norm of the delta rule's queries and keys.
inline constexpr double kUnitNormEps = 1e-6;

struct Runs {
  static Runs of(const auto& op) { return {op.starts, op.from_slots, op.to_slots, op.states.size(0)}; }

  Tensor starts;
  Tensor from_slots;
  Tensor to_slots;
  int64_t slots;
};

void check_runs(const Check& check, const Tensor& starts, const Tensor& from_slots, const Tensor& to_slots,
                int64_t tokens);

/// The runs as a decomposition sees them, with an entry for each token. A slot out of range is reported, and becomes
/// -1.
struct TokenPlaces {
  TokenPlaces(PlanBuilder& plan, const Runs& runs);

  /// How many tokens of its run come before it.
  Tensor offsets;
  /// That of its run.
  Tensor from_slots;
  Tensor to_slots;
};

}  // namespace frit::ops
