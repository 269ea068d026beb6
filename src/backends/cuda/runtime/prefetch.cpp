#include "cuda/runtime/prefetch.hpp"

namespace frit::cuda {
namespace {

constexpr size_t kStepsAhead = 2;
constexpr int kAlignment = 128;
/// A fifth of the weights, and no more than this, arrives while attention waits. More would hold attention up.
constexpr int kShare = 5;
constexpr int64_t kMaxBytes = 12 << 20;

struct PrefetchedStep {
  void operator()(const Run& run) const { step(run); }

  Step step;
  WeightPrefetch upcoming;
};

}  // namespace

WeightPrefetch WeightPrefetch::after(const Run& run) {
  for (const PlannedStep& later : run.later.first(std::min(run.later.size(), kStepsAhead))) {
    if (const auto* found = later.step.target<PrefetchedStep>()) return found->upcoming;
  }
  return {};
}

Step with_prefetch(Step step, std::span<const Tensor> weights, int64_t early_bytes) {
  const auto bytes_of = [](const Tensor& weight) { return weight.size(0) * weight.byte_strides()[0]; };
  int64_t total = 0;
  for (const Tensor& weight : weights) total += bytes_of(weight);
  if (total <= early_bytes || total > UINT32_MAX || weights.size() > WeightPrefetch::kWeights) return step;
  WeightPrefetch upcoming;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (TensorAccess::storage(weights[i])->in_workspace) return step;
    const int64_t stride = bytes_of(weights[i]) / WeightPrefetch::kRuns / kAlignment * kAlignment;
    const int64_t bytes = stride * std::min(kMaxBytes, total / kShare) / total / kAlignment * kAlignment;
    upcoming.weights[i] = {static_cast<const std::byte*>(weights[i].data()), static_cast<uint32_t>(stride),
                           static_cast<uint32_t>(bytes)};
  }
  return PrefetchedStep{std::move(step), upcoming};
}

}  // namespace frit::cuda
