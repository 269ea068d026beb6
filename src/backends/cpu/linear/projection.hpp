#pragma once

#include "cpu/runtime/kernel.hpp"
#include "kernels/projection.hpp"

namespace frit::cpu {

/// For a call with no norm and no rotary epilogue. Its products share one rounding of `x`, and one parallel loop.
/// With `counts`, the rows of `x` are grouped by expert, and each weight and bias holds those of every expert in turn.
void plan_products(const kernels::Projection& call, PlanBuilder& plan, const Tensor& counts = {});

}  // namespace frit::cpu
