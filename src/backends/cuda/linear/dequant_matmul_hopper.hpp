#pragma once

#include "cuda/linear/matvec.hpp"

namespace frit::cuda {

/// Several rows by weights in block formats. False, with nothing planned, on another GPU or for another kind of call.
bool plan_decoding_tiles(const ProjectionCall& call, PlanBuilder& plan);

}  // namespace frit::cuda
