// Which rank has which experts.
#pragma once

#include "args/ops/sum.hpp"
#include "ops/collectives/ragged.hpp"
#include "ops/experts/experts.hpp"

namespace frit::ops {

/// A slot for each expert, and one for each rank that hosts a shared expert.
inline Slots checked_slots(const Group& group, int64_t experts, int64_t shared_ranks = 0) {
  require(shared_ranks >= 0 && shared_ranks < group.size(), "shared_ranks is {}, expected 0 to {}", shared_ranks,
          group.size() - 1);
  check_counts(experts, 0);
  Slots slots{group, experts, shared_ranks};
  require(experts >= slots.dealing_ranks(), "there are {} experts, expected at least one for each of the {} ranks",
          experts, slots.dealing_ranks());
  return slots;
}

/// The columns of `counts` [ranks, slots] that this rank owns.
inline Tensor own_columns(const Slots& slots, const Tensor& counts) {
  return counts.slice(1, slots.mine().first, slots.mine().last);
}

inline void sum_own_counts(PlanBuilder& plan, const Slots& slots, const Tensor& counts, const Tensor& y) {
  plan(Sum{.x = own_columns(slots, counts), .axis = Shape{0}, .dtype = DType::i32, .y = y});
}

}  // namespace frit::ops
