#include "llm/embedding/pooling.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "frit/ops.hpp"

namespace frit::llm {
namespace {

/// [count, 1], in proportion to the positions counted from 1, and with a sum of 1.
Tensor position_weights(int64_t first, int64_t count, Device device) {
  const double total = static_cast<double>(count) * static_cast<double>(2 * first + count + 1) / 2;
  std::vector<float> weights(count);
  for (int64_t i = 0; i < count; ++i) weights[i] = static_cast<float>(static_cast<double>(first + i + 1) / total);
  return Tensor::from_vector(weights, device).reshape({count, 1});
}

}  // namespace

Pooling pooling_called(std::string_view name) {
  constexpr std::array kNames{"cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"};
  std::string known;
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (name == kNames[i]) return static_cast<Pooling>(i);
    known += fmt::format(" {}", kNames[i]);
  }
  fail(ErrorKind::value, "unknown pooling '{}', expected one of{}", name, known);
}

Tensor pool(Pooling pooling, const Tensor& states, int64_t skipped) {
  const Tensor kept = states.slice(1, skipped, states.size(1));
  const int64_t count = kept.size(1);
  const auto total = [](const Tensor& values) { return sum(values, {.axis = Shape{1}}); };
  switch (pooling) {
    case Pooling::cls: return kept.select(1, 0);
    case Pooling::max: return max(kept, {.axis = Shape{1}});
    case Pooling::mean: return multiply(total(kept), 1 / static_cast<double>(count));
    case Pooling::mean_sqrt_len_tokens: return multiply(total(kept), 1 / std::sqrt(static_cast<double>(count)));
    case Pooling::weightedmean: return total(multiply(kept, position_weights(skipped, count, states.device())));
    case Pooling::lasttoken: break;
  }
  return kept.select(1, count - 1);
}

}  // namespace frit::llm
