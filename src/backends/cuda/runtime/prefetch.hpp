// Weights that a later launch of a graph will read. A launch that leaves memory idle can have them fetched into the
// second-level cache meanwhile.
#pragma once

#include "cuda/runtime/runtime.hpp"

namespace frit::cuda {

/// Of every `stride` bytes of a weight, the first `bytes`. The reader so takes turns between the cache and
/// memory, and keeps both busy.
struct PrefetchRuns {
  const std::byte* data = nullptr;
  uint32_t stride = 0;
  uint32_t bytes = 0;
};

struct WeightPrefetch {
  static constexpr int kWeights = 3;
  static constexpr int kRuns = 1024;

  /// How many steps ahead it looks, and the most that it takes of the weights there: so many bytes, and 1 in `share`.
  struct Reach {
    size_t steps;
    int64_t bytes;
    int share;
  };
  /// What arrives while attention or the delta rule waits. More would hold those up.
  static constexpr Reach kBesideMixer{4, 18 << 20, 3};
  /// What each of the two mat-vecs after attention or the delta rule fetches for the next, while it waits.
  static constexpr Reach kAfterMixer{1, 6 << 20, 5};
  /// What arrives between two mat-vecs with dense weights, which cannot be copied ahead of their turn.
  static constexpr Reach kBetweenDense{1, 13 << 20, 1};
  /// What arrives between two products of few rows, while their tokens are rounded.
  static constexpr Reach kBetweenProducts{2, 8 << 20, 1};

  /// That of the first of the next steps that has one.
  static WeightPrefetch after(const Run& run, Reach reach);

  PrefetchRuns weights[kWeights]{};
};

/// `step`, which reads all of these weights and can itself bring `early_bytes` of them in ahead of its turn.
Step with_prefetch(Step step, std::span<const Tensor> weights, int64_t early_bytes);

}  // namespace frit::cuda
