#pragma once

#include "cuda/linear/projection.hpp"

namespace frit::cuda {

/// False, with nothing planned, if the call has too many rows or a shape that the kernel does not cover.
bool plan_matvec(const Projection& call, PlanBuilder& plan);

}  // namespace frit::cuda
