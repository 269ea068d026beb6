#include "llm/engine/sampler.hpp"

#include <cmath>

#include "frit/ops.hpp"
#include "frit/random.hpp"
#include "llm/finite.hpp"

namespace frit::llm {
namespace {

SampleOptions options_of(const Sampling& how) {
  return {.temperature = how.temperature,
          .top_k = how.top_k,
          .top_p = how.top_p,
          .min_p = how.min_p,
          .repetition_penalty = how.repetition_penalty,
          .seed = how.seed};
}

/// A decode step waits for this, so the tokens and their logits come to the host in one read. f32 holds any token.
std::optional<std::vector<Token>> pick_likeliest(const Tensor& logits) {
  const int64_t rows = logits.size(0);
  const Tensor picks = Tensor::empty({2, rows}, DType::f32, logits.device());
  max(logits, {.axis = Shape{1}, .out = picks.select(0, 1)});
  astype(argmax(logits, {.axis = 1}), DType::f32, {.out = picks.select(0, 0)});
  const std::vector<float> values = picks.to_vector<float>();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return std::nullopt;
  return std::vector<Token>(values.begin(), values.begin() + rows);
}

std::vector<Token> draw_tokens(const Tensor& logits, std::span<const SampledRow> rows) {
  const Device device = logits.device();
  const Tensor picked = Tensor::empty({logits.size(0)}, DType::i64, device);
  for (int64_t row = 0; row < logits.size(0); ++row) {
    const auto& [history, sampling] = rows[row];
    const int64_t length = std::ssize(history);
    SampleOptions options = options_of(sampling);
    options.counter = Tensor::from_vector(std::vector{length}, device).select(0, 0);
    if (sampling.repetition_penalty != 1)
      options.history = Tensor::from_host(history.data(), {length}, DType::i32, device);
    options.out = picked.select(0, row);
    sample(logits.select(0, row), options);
  }
  const std::vector<int64_t> wide = picked.to_vector<int64_t>();
  return {wide.begin(), wide.end()};
}

}  // namespace

Sampling seeded(const ModelState& model, Sampling sampling) {
  plan_sample(Tensor::empty({1}, DType::f32, Device::cpu()), options_of(sampling));
  if (sampling.seed || sampling.temperature == 0) return sampling;
  const Tensor shared = Tensor::from_vector(std::vector{draw_seed()}, model.device);
  for (const Group& group : {model.ranks.tensor_parallel, model.ranks.expert_parallel}) {
    if (group.size() > 1) broadcast(shared, {.group = group, .out = shared});
  }
  sampling.seed = shared.to_vector<int64_t>()[0];
  return sampling;
}

std::optional<std::vector<Token>> pick_tokens(const Tensor& logits, std::span<const SampledRow> rows) {
  constexpr int64_t kExactInF32 = 1 << 24;
  const auto is_greedy = [](const SampledRow& row) {
    return row.sampling.temperature == 0 && row.sampling.repetition_penalty == 1;
  };
  if (std::ranges::all_of(rows, is_greedy) && logits.size(1) <= kExactInF32) return pick_likeliest(logits);
  try {
    return draw_tokens(logits, rows);
  } catch (const Error& error) {
    // `sample` refuses such a row.
    if (error.kind() == ErrorKind::value && !is_finite(logits)) return std::nullopt;
    throw;
  }
}

}  // namespace frit::llm
