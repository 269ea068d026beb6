// The pieces that the plain collectives and the fused ones have in common.
#pragma once

#include "core/ranks/group_state.hpp"
#include "core/ranks/negotiation.hpp"
#include "ops/collectives/traffic.hpp"

namespace frit::ops {

/// Planning fails on every rank unless all give the same text. Their backends must be the same too.
template <class... Values>
void agree(const Check& check, const Group& group, fmt::format_string<Values...> terms, Values&&... values) {
  check.negotiation().agree(group, fmt::format("{} on {}", fmt::format(terms, std::forward<Values>(values)...),
                                               check.device().runtime().backend()));
}

/// A tensor's dtype and shape, for `agree`. Ranks may differ in `free_axis`.
std::string terms_of(const Tensor& x, std::optional<int> free_axis = {});

/// Where each rank's entries lie, when those that the ranks gave as their first number are joined.
std::vector<Share> joined_shares(const std::vector<Negotiation::Numbers>& extents);

/// Each rank's `x` comes to its share of `y` along `axis`.
void gather_shares(Exchange& exchange, const Group& group, const Tensor& x, const Tensor& y, int axis,
                   const std::vector<Share>& shares);
/// Every rank's `x`, along a new first axis.
Tensor stack_ranks(PlanBuilder& plan, Exchange& exchange, const Group& group, const Tensor& x);
/// Every rank's version of this rank's share of `x` along `axis`.
std::vector<Tensor> scatter_shares(PlanBuilder& plan, Exchange& exchange, const Group& group, const Tensor& x,
                                   int axis);
/// Folds the terms into `y` in their order, with "sum", "max" or "min". Floats meet in at least f32.
void fold(PlanBuilder& plan, const std::vector<Tensor>& terms, const Tensor& y, std::string_view op = "sum");

/// The stages that give every rank the fold of all ranks' rows. `make` plans this rank's, for some rows of `y`.
/// A `last_term` is the same on every rank, and may be `y` itself.
std::vector<Stage> all_reduce_stages(PlanBuilder& plan, const Group& group, std::function<Tensor(Share rows)> make,
                                     const Tensor& last_term, const Tensor& y, std::string_view op = "sum");

/// An output in another shape. If it has no such view, it is written when `commit` is called.
class ReshapedOutput : public Tensor {
 public:
  ReshapedOutput(PlanBuilder& plan, const Tensor& y, const Shape& shape);
  void commit(PlanBuilder& plan) const;

 private:
  Tensor target_;
};

void fill_with_zeros(PlanBuilder& plan, const Tensor& y);

}  // namespace frit::ops
