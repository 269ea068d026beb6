// sample. One thread owns a row.
#include "kernels/sampling.hpp"

#include <numeric>

#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/rows.hpp"

namespace frit::cpu {
namespace {

using kernels::order_key;

/// The largest key such that the scores from it up weigh at least `wanted`.
template <class Weight>
uint32_t find_threshold(std::span<const float> scores, uint64_t wanted, const Weight& weight) {
  uint64_t found = 0;
  for (int shift = kernels::kTopDigitShift; shift >= 0; shift -= kernels::kDigitBits) {
    std::array<uint64_t, kernels::kDigits> weights{};
    for (const float score : scores) {
      const uint64_t top_digits = order_key(score) >> shift;
      if (top_digits >> kernels::kDigitBits == found) weights[top_digits % kernels::kDigits] += weight(score);
    }
    int digit = kernels::kDigits - 1;
    for (; digit > 0 && weights[digit] < wanted; --digit) wanted -= weights[digit];
    found = found << kernels::kDigitBits | digit;
  }
  return static_cast<uint32_t>(found);
}

/// From a row whose scores are set.
int64_t draw_token(const kernels::SampleView& view, int64_t row) {
  const std::span scores(view.scores + row * view.vocabulary, view.vocabulary);
  for (int64_t i = 0; i < view.history_length; ++i) view.penalise(row, i);
  const float top = max_row(scores.data(), view.vocabulary);
  if (view.temperature == 0) return std::find(scores.begin(), scores.end(), top) - scores.begin();

  kernels::Filter filter{view, top};
  if (view.top_k > 0) filter.least_key = find_threshold(scores, view.top_k, [](float) { return 1; });
  const auto total = [&] {
    return std::transform_reduce(scores.begin(), scores.end(), uint64_t{0}, std::plus(), filter);
  };
  if (view.top_p < 1) filter.least_key = find_threshold(scores, view.nucleus(total()), filter);
  filter.least_mass = view.least_mass;
  return filter.find(scores.data(), 0, view.vocabulary, view.draw(row, total()));
}

void sample_row(const kernels::SampleView& view, int64_t row) {
  kernels::RowHealth health;
  for (int token = 0; token < view.vocabulary; ++token) view.set_score(row, token, health);
  if (!health.allows_draw()) return view.refuse(row, health);
  view.tokens[row] = draw_token(view, row);
}

bool plan_sample(const ops::Sample& op, PlanBuilder& plan) {
  plan.launch([call = kernels::SampleCall(op, plan)](const Run& run) {
    const kernels::SampleView view = call.bind(run);
    for_each_item(call.count(), view.vocabulary, thread_count(), [&](int64_t row, int) { sample_row(view, row); });
  });
  return true;
}

const Kernel<ops::Sample> sample(kFloats, plan_sample);

}  // namespace
}  // namespace frit::cpu
