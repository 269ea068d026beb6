#include "cuda/runtime/prefetch.hpp"

namespace frit::cuda {
namespace {

constexpr size_t kStepsAhead = 4;
constexpr int kAlignment = 128;
/// A fifth of the weights, and no more than this, arrives while attention or the delta rule waits. More would hold
/// those up.
constexpr int kShare = 5;
constexpr int64_t kMaxBytes = 12 << 20;

struct PrefetchedStep {
  void operator()(const Run& run) const { step(run); }

  Step step;
  WeightPrefetch upcoming;
  /// A graph may move a weight after planning, so `upcoming` has no addresses yet.
  std::array<Place, WeightPrefetch::kWeights> places;
};

}  // namespace

WeightPrefetch WeightPrefetch::after(const Run& run) {
  for (const PlannedStep& later : run.later.first(std::min(run.later.size(), kStepsAhead))) {
    const auto* found = later.step.target<PrefetchedStep>();
    if (found == nullptr) continue;
    WeightPrefetch bound = found->upcoming;
    for (int i = 0; i < kWeights; ++i) bound.weights[i].data = run.data(found->places[i]);
    return bound;
  }
  return {};
}

Step with_prefetch(Step step, std::span<const Tensor> weights, int64_t early_bytes) {
  const auto bytes_of = [](const Tensor& weight) { return weight.size(0) * weight.byte_strides()[0]; };
  int64_t total = 0;
  for (const Tensor& weight : weights) total += bytes_of(weight);
  if (total <= early_bytes || total > UINT32_MAX || weights.size() > WeightPrefetch::kWeights) return step;
  WeightPrefetch upcoming;
  std::array<Place, WeightPrefetch::kWeights> places;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (TensorAccess::storage(weights[i])->in_workspace) return step;
    const int64_t stride = bytes_of(weights[i]) / WeightPrefetch::kRuns / kAlignment * kAlignment;
    const int64_t bytes = stride * std::min(kMaxBytes, total / kShare) / total / kAlignment * kAlignment;
    upcoming.weights[i] = {nullptr, static_cast<uint32_t>(stride), static_cast<uint32_t>(bytes)};
    places[i] = TensorAccess::place_of(weights[i]);
  }
  return PrefetchedStep{std::move(step), upcoming, std::move(places)};
}

}  // namespace frit::cuda
