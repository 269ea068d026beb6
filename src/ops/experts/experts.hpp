#pragma once

#include "args/experts.hpp"
#include "core/dispatch/plan_builder.hpp"

namespace frit::ops {

void check_counts(int64_t experts, int64_t rows);
/// The tokens, if given, their choices of experts, and the mask of those.
void check_choices(const Check& check, const Tensor& x, const Tensor& expert_ids, const Tensor& mask);

/// Whether the groups rule out any expert.
inline bool limits_groups(const MoeRoute& op) { return op.top_groups < op.groups; }

/// The mask as [tokens, k], if there is one.
FRIT_API Tensor choice_mask(const Tensor& mask, const Tensor& expert_ids);
/// The choices that the mask leaves, less any that is out of range, which the stream reports.
Tensor counted_choices(PlanBuilder& plan, const Tensor& expert_ids, const Tensor& mask, int64_t experts);

FRIT_API int64_t expert_count(const MoeExperts& op);
/// The start of moe_experts: a normalised f32 row for each choice, grouped by expert.
FRIT_API MoePermute permuted_input(PlanBuilder& plan, const MoeExperts& op);
/// Its end, from the f32 results for those rows.
FRIT_API void combine_experts(PlanBuilder& plan, const MoeExperts& op, const Tensor& products, const Tensor& route);

}  // namespace frit::ops
