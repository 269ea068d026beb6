#include "llm/engine/sampler.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "frit/ops.hpp"
#include "frit/random.hpp"
#include "llm/finite.hpp"

namespace frit::llm {
namespace {

constexpr int64_t kSettings = 4;

/// It has the whole device at work, where `sample` has a part of it for each row. A decode step waits for this, so the
/// tokens and their logits come to the host in one read.
std::vector<Token> pick_likeliest(const Tensor& logits) {
  const int64_t rows = logits.size(0);
  const Tensor picks = Tensor::empty({2, rows, 1}, DType::f32, logits.device());
  const Tensor likeliest = argmax(logits, {.axis = 1, .keepdims = true});
  astype(likeliest, DType::f32, {.out = picks.select(0, 0)});
  take_along_axis(logits, likeliest, {.axis = 1, .out = picks.select(0, 1)});
  const std::vector<float> values = picks.to_vector<float>();
  std::vector<Token> tokens(rows);
  for (int64_t i = 0; i < rows; ++i)
    tokens[i] = values[rows + i] > -INFINITY ? static_cast<Token>(values[i]) : Sampler::kNone;
  return tokens;
}

void add_penalties(std::span<const std::vector<Penalties::Entry>> rows, Device device, SampleOptions& options) {
  int64_t width = 0;
  for (const auto& row : rows) width = std::max(width, std::ssize(row));
  if (width == 0) return;
  std::vector<Token> tokens;
  std::vector<float> changes;
  for (const auto& row : rows) {
    for (const Penalties::Entry& entry : row) {
      tokens.push_back(entry.token);
      changes.insert(changes.end(), {entry.repetition, entry.bias});
    }
    tokens.insert(tokens.end(), width - row.size(), -1);
    changes.resize(2 * tokens.size());
  }
  options.history = Tensor::from_vector(tokens, device).reshape({-1, width});
  options.penalties = Tensor::from_vector(changes, device).reshape({-1, width, 2});
}

void check_sampling(const Sampling& how, int64_t vocabulary) {
  plan_sample(Tensor::empty({1}, DType::f32, Device::cpu()), {.temperature = how.temperature,
                                                              .top_k = how.top_k,
                                                              .top_p = how.top_p,
                                                              .min_p = how.min_p,
                                                              .repetition_penalty = how.repetition_penalty});
  require(std::isfinite(how.presence_penalty), "presence_penalty is {}, expected a number", how.presence_penalty);
  require(std::isfinite(how.frequency_penalty), "frequency_penalty is {}, expected a number", how.frequency_penalty);
  for (const auto& [token, bias] : how.logit_bias) {
    require(token >= 0 && token < vocabulary, "logit_bias names token {}, but the model's vocabulary has {}", token,
            vocabulary);
    require(bias < INFINITY, "logit_bias is {} for token {}, expected a number or minus infinity", bias, token);
  }
}

}  // namespace

Sampling seeded(const ModelState& model, Sampling sampling) {
  check_sampling(sampling, model.info.vocabulary);
  if (sampling.seed || sampling.temperature == 0) return sampling;
  sampling.seed = draw_seed();
  for (const Group& group : {model.ranks.tensor_parallel, model.ranks.expert_parallel}) {
    if (group.size() == 1) continue;
    const Tensor own = Tensor::from_vector(std::vector{*sampling.seed}, model.device);
    sampling.seed = broadcast(own, {.group = group}).to_vector<int64_t>()[0];
  }
  return sampling;
}

void require_fault_in_logits(const Tensor& row) {
  require(!is_finite(row), "logit_bias bans every token that may come next");
}

Sampler::Sampler(Tensor logits)
    : logits_(std::move(logits)),
      settings_(kSettings * logits_.size(0)),
      draws_(2 * logits_.size(0)),
      penalties_(logits_.size(0)) {}

void Sampler::set(int64_t row, const Sampling& sampling, int64_t position, const Penalties& penalties) {
  is_greedy_ = is_greedy_ && sampling.temperature == 0 && penalties.entries().empty();
  const double values[kSettings] = {sampling.temperature, static_cast<double>(sampling.top_k), sampling.top_p,
                                    sampling.min_p};
  std::ranges::transform(values, settings_.begin() + kSettings * row,
                         [](double value) { return static_cast<float>(value); });
  draws_[row] = sampling.seed.value_or(0);
  draws_[logits_.size(0) + row] = position;
  penalties_[row] = penalties.entries();
}

std::span<uint32_t> Sampler::mask(int64_t row) {
  const int64_t words = ceil_div(logits_.size(1), 32);
  is_greedy_ = false;
  masks_.resize(logits_.size(0) * words, ~uint32_t{0});
  return std::span(masks_).subspan(row * words, words);
}

std::vector<Token> Sampler::pick() const {
  constexpr int64_t kExactInF32 = 1 << 24;
  const int64_t rows = logits_.size(0);
  const Device device = logits_.device();
  if (rows == 0) return {};
  if (is_greedy_ && logits_.size(1) <= kExactInF32) return pick_likeliest(logits_);
  const Tensor draws = Tensor::from_vector(draws_, device).reshape({2, rows});
  SampleOptions options{.counter = draws.select(0, 1),
                        .settings = Tensor::from_vector(settings_, device).reshape({rows, kSettings}),
                        .seeds = draws.select(0, 0),
                        .strict = false};
  add_penalties(penalties_, device, options);
  if (!masks_.empty())
    options.mask = Tensor::from_host(masks_.data(), {rows, std::ssize(masks_) / rows}, DType::i32, device);
  const std::vector<int64_t> picked = sample(logits_, options).to_vector<int64_t>();
  return {picked.begin(), picked.end()};
}

}  // namespace frit::llm
