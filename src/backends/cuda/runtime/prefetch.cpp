#include "cuda/runtime/prefetch.hpp"

namespace frit::cuda {
namespace {

constexpr int kAlignment = 128;

struct PrefetchedStep {
  void operator()(const Run& run) const { step(run); }

  Step step;
  /// A graph may move a weight after planning, so these are no addresses.
  std::array<Place, WeightPrefetch::kWeights> places{};
  std::array<int64_t, WeightPrefetch::kWeights> bytes{};
  int64_t total = 0;
};

}  // namespace

WeightPrefetch WeightPrefetch::after(const Run& run, Reach reach) {
  for (const PlannedStep& later : run.later.first(std::min(run.later.size(), reach.steps))) {
    const auto* found = later.step.target<PrefetchedStep>();
    if (found == nullptr) continue;
    const int64_t taken = std::min(reach.bytes, found->total / reach.share);
    WeightPrefetch upcoming;
    for (int i = 0; i < kWeights; ++i) {
      const int64_t stride = found->bytes[i] / kRuns / kAlignment * kAlignment;
      upcoming.weights[i] = {run.data(found->places[i]), static_cast<uint32_t>(stride),
                             static_cast<uint32_t>(stride * taken / found->total / kAlignment * kAlignment)};
    }
    return upcoming;
  }
  return {};
}

Step with_prefetch(Step step, std::span<const Tensor> weights, int64_t early_bytes) {
  if (weights.size() > WeightPrefetch::kWeights) return step;
  PrefetchedStep found{step};
  for (size_t i = 0; i < weights.size(); ++i) {
    const bool has_gaps = !is_block(weights[i].dtype()) && !weights[i].is_contiguous();
    if (has_gaps || TensorAccess::storage(weights[i])->in_workspace) return step;
    found.places[i] = TensorAccess::place_of(weights[i]);
    found.total += found.bytes[i] = weights[i].size(0) * weights[i].byte_strides()[0];
  }
  if (found.total <= early_bytes || found.total > UINT32_MAX) return step;
  return found;
}

}  // namespace frit::cuda
