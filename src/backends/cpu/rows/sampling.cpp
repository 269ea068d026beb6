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

int64_t draw_token(const kernels::SampleView& view, int64_t row, std::span<const float> scores, float top) {
  const kernels::DrawSettings settings = view.settings_of(row);
  if (settings.temperature == 0) return std::find(scores.begin(), scores.end(), top) - scores.begin();

  kernels::Filter filter{settings, top};
  if (settings.top_k > 0) filter.least_key = find_threshold(scores, settings.top_k, [](float) { return 1; });
  const auto total = [&] {
    return std::transform_reduce(scores.begin(), scores.end(), uint64_t{0}, std::plus(), filter);
  };
  if (settings.top_p < 1) filter.least_key = find_threshold(scores, settings.nucleus(total()), filter);
  filter.least_mass = settings.least_mass;
  int token = 0;
  for (uint64_t left = view.draw(row, total()); token + 1 < view.vocabulary && filter(scores[token]) <= left; ++token)
    left -= filter(scores[token]);
  return token;
}

void sample_row(const kernels::SampleView& view, int64_t row) {
  const std::span scores(view.scores + row * view.vocabulary, view.vocabulary);
  const float* logits = widened(view.logits[row], view.vocabulary, scores.data());
  kernels::RowHealth health;
  for (int token = 0; token < view.vocabulary; ++token)
    scores[token] = health.meet(logits[token], view.allows(row, token));
  for (int64_t i = 0; i < view.history_length; ++i) view.penalise(row, i);
  const float top = max_row(scores.data(), view.vocabulary);
  if (!health.allows_draw(top)) return view.refuse(row, health);
  view.tokens[row] = draw_token(view, row, scores, top);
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
