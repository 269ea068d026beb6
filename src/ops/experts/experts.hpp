#pragma once

#include "args/experts.hpp"
#include "core/dispatch/plan_builder.hpp"

namespace frit::ops {

void check_counts(int64_t experts, int64_t rows);
/// The tokens, if given, their choices of experts, and the mask of those.
void check_choices(const Check& check, const Tensor& x, const Tensor& expert_ids, const Tensor& mask);

/// The mask as [tokens, k], if there is one.
FRIT_API Tensor choice_mask(const Tensor& mask, const Tensor& expert_ids);
/// The choices that the mask leaves, less any that is out of range, which the stream reports.
Tensor counted_choices(PlanBuilder& plan, const Tensor& expert_ids, const Tensor& mask, int64_t experts);

}  // namespace frit::ops
