#pragma once

#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/prefetch.hpp"

namespace frit::cuda {

/// All threads of the grid share this.
__device__ inline void ask_for(const WeightPrefetch& upcoming) {
  const int64_t run = blockIdx.x + int64_t{gridDim.x} * (threadIdx.x / WeightPrefetch::kWeights);
  const PrefetchRuns& weight = upcoming.weights[threadIdx.x % WeightPrefetch::kWeights];
  if (run < WeightPrefetch::kRuns && weight.bytes > 0)
    prefetch(weight.data + size_t{weight.stride} * run, weight.bytes);
}

}  // namespace frit::cuda
