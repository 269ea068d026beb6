#pragma once

#include "cuda/runtime/runtime.hpp"
#include "kernels/projection.hpp"

namespace frit::cuda {

using kernels::Epilogue;
using kernels::Projection;

/// The call with its rows, weights and biases in the layout that the kernels read.
Projection with_staged_inputs(Projection call, PlanBuilder& plan);

}  // namespace frit::cuda
