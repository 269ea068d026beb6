#pragma once

#include "cpu/runtime/kernel.hpp"
#include "kernels/projection.hpp"

namespace frit::cpu {

/// For a call with no norm and no rotary epilogue. Its products share one rounding of `x`, and one parallel loop.
void plan_products(const kernels::Projection& call, PlanBuilder& plan);

}  // namespace frit::cpu
