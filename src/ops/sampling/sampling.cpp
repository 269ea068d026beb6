#include "args/sampling.hpp"

#include <cmath>

#include "core/dispatch/check.hpp"
#include "core/integers.hpp"

namespace frit::ops {

void infer(Sample& op, const Check& check) {
  // Kernels sum probabilities as 64-bit integers, which have room for this many.
  constexpr int64_t kMaxVocabulary = int64_t{1} << 24;
  check.min_rank(op.logits, 1, "[..., vocabulary]");
  require(op.logits.size(-1) >= 1 && op.logits.size(-1) <= kMaxVocabulary, "logits has {} tokens, expected 1 to {}",
          op.logits.size(-1), kMaxVocabulary);
  const Shape rows = op.logits.shape().without(-1);
  check.broadcasts(op.counter, rows);
  if (op.history) {
    check.min_rank(op.history, 1, "[..., n]");
    check.broadcasts(op.history, op.logits.shape().with(-1, op.history.size(-1)));
  }
  check.broadcasts(op.seeds, rows);
  check.broadcasts(op.settings, op.logits.shape().with(-1, 4));
  check.broadcasts(op.mask, op.logits.shape().with(-1, ceil_div(op.logits.size(-1), 32)));
  if (op.penalties) {
    require(static_cast<bool>(op.history), "there are penalties, but no history");
    check.shape(op.penalties, op.history.expand_dims(-1).shape().with(-1, 2), "two for each entry of history");
  }
  require(op.temperature >= 0 && std::isfinite(op.temperature), "temperature is {}, expected 0 or more",
          op.temperature);
  require(op.top_k >= 0, "top_k is {}, expected 0 (no limit) or more", op.top_k);
  require(op.top_p >= 0 && op.top_p <= 1, "top_p is {}, expected 0 to 1", op.top_p);
  require(op.min_p >= 0 && op.min_p <= 1, "min_p is {}, expected 0 to 1", op.min_p);
  require(op.repetition_penalty > 0 && std::isfinite(op.repetition_penalty),
          "repetition_penalty is {}, expected a positive number", op.repetition_penalty);
  check.output(op.tokens, rows);
}

}  // namespace frit::ops
