#include <cmath>

#include "core/fail.hpp"
#include "frit/model.hpp"
#include "frit/ops.hpp"
#include "io/file.hpp"
#include "llm/text/tokenizer_state.hpp"

namespace frit {
namespace {

/// The sum, over the rows of `logits`, of minus the log of the probability of that row's target.
double surprise(const Tensor& logits, std::span<const Token> targets) {
  std::vector<int64_t> places;
  for (const Token target : targets) places.push_back(std::ssize(places) * logits.size(1) + target);
  subtract(logits, max(logits, {.axis = Shape{-1}, .keepdims = true}), {.out = logits});
  double total = 0;
  for (const double logit :
       take(logits.reshape({-1}), Tensor::from_vector(places, logits.device())).to_vector<double>()) {
    total -= logit;
  }
  for (const double mass : sum(exp(logits, {.out = logits}), {.axis = Shape{-1}}).to_vector<double>()) {
    total += std::log(mass);
  }
  return total;
}

}  // namespace

Perplexity perplexity(const Model& model, std::string_view text, int64_t window, const Progress& progress) {
  require(window >= 4 && window <= model.info().context, "the window is {} tokens, expected 4 to the model's {}",
          window, model.info().context);
  const std::vector<Token> ids = model.tokenizer().encode(text, {.add_special = true, .parse_special = false});
  const std::vector<Token>& opening = model.tokenizer().state().vocabulary.opening;
  Perplexity result{.windows = std::ssize(ids) / window};
  require(result.windows > 0, "the text has {} tokens, fewer than one window of {}", ids.size(), window);
  double total = 0;
  for (int64_t i = 0; i < result.windows; ++i) {
    std::vector<Token> tokens(ids.begin() + i * window, ids.begin() + (i + 1) * window);
    std::copy(opening.begin(), opening.end(), tokens.begin());
    const auto targets = std::span(tokens).subspan(window / 2 + 1);
    const auto on_layer = [&](auto&&...) { return !progress || progress("scoring", i, result.windows); };
    total += surprise(model.logits(tokens, on_layer).slice(0, window / 2, window - 1), targets);
    result.scored_tokens += std::ssize(targets);
  }
  io::report(progress, "scoring", result.windows, result.windows);
  result.value = std::exp(total / static_cast<double>(result.scored_tokens));
  return result;
}

}  // namespace frit
