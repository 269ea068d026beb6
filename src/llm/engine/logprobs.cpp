#include "llm/engine/logprobs.hpp"

#include <cmath>

#include "frit/ops.hpp"

namespace frit::llm {

std::vector<Logprob> log_probabilities(const Tensor& logits, std::span<const LogprobQuery> queries) {
  if (queries.empty()) return {};
  std::vector<int64_t> rows;
  std::vector<int64_t> tokens;
  int64_t most = 0;
  for (const LogprobQuery& query : queries) {
    rows.push_back(query.row);
    tokens.push_back(query.token);
    most = std::max(most, std::min(query.alternatives, logits.size(1)));
  }
  const Tensor chosen = take(logits, Tensor::from_vector(rows, logits.device()), {.axis = 0});
  const auto largest = [&] { return max(chosen, {.axis = Shape{1}}).to_vector<double>(); };
  const auto own =
      take_along_axis(chosen, Tensor::from_vector(tokens, logits.device()).expand_dims(1)).to_vector<double>();
  const std::vector<double> tops = largest();
  std::vector<double> best_logits;
  std::vector<int64_t> best_tokens;
  if (most > 0) {
    const TopKResult best = top_k(chosen, most);
    best_logits = best.values.to_vector<double>();
    best_tokens = best.indices.to_vector<int64_t>();
  }
  // The likeliest token's probability gives the sum of the exponentials. Unlike a reduction, `softmax` adds up a row in
  // the same order however many there are.
  softmax(chosen, {.out = chosen});
  const std::vector<double> top_probabilities = largest();

  std::vector<Logprob> results;
  for (int64_t i = 0; i < std::ssize(queries); ++i) {
    const auto logprob = [&](double logit) { return logit - tops[i] + std::log(top_probabilities[i]); };
    Logprob& result = results.emplace_back(Logprob{queries[i].token, logprob(own[i])});
    for (int64_t k = i * most; k < i * most + std::min(most, queries[i].alternatives); ++k)
      result.alternatives.emplace_back(best_tokens[k], logprob(best_logits[k]));
  }
  return results;
}

}  // namespace frit::llm
