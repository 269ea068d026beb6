// How a decomposition meets the faults that the operator's kernels would.
#pragma once

#include "core/dispatch/plan_builder.hpp"

namespace frit::ops {

/// `embedding`, which reports `fault` for an index out of range.
Tensor look_up_rows(PlanBuilder& plan, const Tensor& indices, const Tensor& table, Fault fault);

/// Reports `fault` for an index outside [0, count). It uses `embedding`.
void report_unless_below(PlanBuilder& plan, const Tensor& indices, int64_t count, Fault fault);

/// Reports `starts` unless it rises from 0 to `total`, and never falls. It uses `embedding` and `subtract`.
void report_unless_running_sum(PlanBuilder& plan, const Tensor& starts, int64_t total);

}  // namespace frit::ops
