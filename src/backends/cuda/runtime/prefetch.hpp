// Weights that a later launch of a graph will read. A launch that leaves memory idle can have them fetched into the
// second-level cache meanwhile.
#pragma once

#include "cuda/runtime/runtime.hpp"

namespace frit::cuda {

/// Of every `stride` bytes of a packed weight, the first `bytes`. The reader so takes turns between the cache and
/// memory, and keeps both busy.
struct PrefetchRuns {
  const std::byte* data = nullptr;
  uint32_t stride = 0;
  uint32_t bytes = 0;
};

struct WeightPrefetch {
  static constexpr int kWeights = 2;
  static constexpr int kRuns = 1024;

  /// That of the first of the next few steps that has one.
  static WeightPrefetch after(const Run& run);

  PrefetchRuns weights[kWeights]{};
};

/// `step`, which reads all of these packed weights and can itself bring `early_bytes` of them in ahead of its turn.
Step with_prefetch(Step step, std::span<const Tensor> weights, int64_t early_bytes);

}  // namespace frit::cuda
