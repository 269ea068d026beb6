// The arithmetic of `sample`. Probabilities are integers, so their sums do not depend on the order of addition.
#pragma once

#include "args/sampling.hpp"
#include "kernels/array/random.hpp"
#include "kernels/binding.hpp"
#include "ops/staging.hpp"

namespace frit::kernels {

/// The weight of the likeliest token.
inline constexpr float kTopMass = 0x1p38F;

/// Thresholds are found digit by digit, from the top of a score's 32-bit key.
inline constexpr int kDigitBits = 11;
inline constexpr int kDigits = 1 << kDigitBits;
inline constexpr int kTopDigitShift = 2 * kDigitBits;

/// An integer that sorts as the score does.
FRIT_ANYWHERE uint32_t order_key(float score) {
  const auto bits = same_bits<uint32_t>(score + 0.0F);
  return (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
}

FRIT_ANYWHERE float score_of(float logit) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  return logit > kLargest ? kLargest : logit;
}

/// What has been seen of a row of logits.
struct RowHealth {
  bool has_nan = false;
  bool has_finite = false;

  FRIT_ANYWHERE bool allows_draw() const { return has_finite && !has_nan; }
};

struct SampleView {
  Rows logits;
  Indices counter;
  Indices history;
  int64_t history_length;
  float* scores;  ///< workspace, as large as the logits
  int64_t* tokens;
  int vocabulary;
  float temperature;
  uint64_t top_k;  ///< 0 if it filters nothing
  double top_p;
  uint64_t least_mass;
  float penalty;
  Seed seed;
  Faults faults;

  /// Sets a token's score, before any penalty.
  FRIT_ANYWHERE void set_score(int64_t row, int token, RowHealth& health) const {
    const float logit = logits[row][token];
    health.has_nan |= logit != logit;
    health.has_finite |= fabsf(logit) < kInfinity;
    scores[row * vocabulary + token] = score_of(logit);
  }

  /// In place of a draw.
  FRIT_ANYWHERE void refuse(int64_t row, RowHealth health) const {
    faults.report(health.has_nan ? Fault::nan_logits : Fault::no_finite_logits, row);
    tokens[row] = 0;
  }

  /// Penalises entry `i` of the row's history. A token that occurs twice gets the same score twice.
  FRIT_ANYWHERE void penalise(int64_t row, int64_t i) const {
    const int64_t token = history[row * history_length + i];
    if (token < 0 || token >= vocabulary) return;
    const float plain = score_of(logits[row][token]);
    scores[row * vocabulary + token] = plain > 0 ? plain / penalty : plain * penalty;
  }

  FRIT_ANYWHERE uint64_t mass(float score, float top) const {
    return static_cast<uint64_t>(score == top ? kTopMass : expf((score - top) / temperature) * kTopMass);
  }

  /// The mass that top-p must keep.
  FRIT_ANYWHERE uint64_t nucleus(uint64_t total) const {
    const auto wanted = static_cast<uint64_t>(top_p * static_cast<double>(total));
    return wanted < 1 ? 1 : wanted > total ? total : wanted;
  }

  /// A random number below `total`.
  FRIT_ANYWHERE uint64_t draw(int64_t row, uint64_t total) const {
    const uint64_t bits = Philox(resolved(seed), counter ? counter[row] : 0, row).part<uint64_t>(0);
    return static_cast<uint64_t>(static_cast<__uint128_t>(bits) * total >> 64);
  }
};

/// A score's mass, or 0 if it has been filtered out.
struct Filter {
  const SampleView& view;
  float top;
  uint32_t least_key = 0;
  uint64_t least_mass = 0;

  FRIT_ANYWHERE uint64_t operator()(float score) const {
    const uint64_t mass = order_key(score) >= least_key ? view.mass(score, top) : 0;
    return mass >= least_mass ? mass : 0;
  }

  /// The token of [first, last) at which the masses add up to more than `drawn`.
  FRIT_ANYWHERE int find(const float* scores, int first, int last, uint64_t drawn) const {
    for (; first + 1 < last && (*this)(scores[first]) <= drawn; ++first) drawn -= (*this)(scores[first]);
    return first;
  }
};

class SampleCall {
 public:
  SampleCall(const ops::Sample& op, PlanBuilder& plan) : op_(op) {
    const auto spread = [&](const Tensor& x, const Shape& shape) {
      return ops::contiguous(plan, x.broadcast_to(shape));
    };
    if (op.counter) op_.counter = spread(op.counter, op.tokens.shape());
    if (op.history) op_.history = spread(op.history, op.logits.shape().with(-1, op.history.size(-1)));
    op_.logits = ops::input_rows(plan, op.logits);
    op_.tokens = ops::output_as(plan, op.tokens, {count()});
    scores_ = plan.temporary(op_.logits.shape(), DType::f32);
  }

  /// With its tensors staged.
  const ops::Sample& op() const { return op_; }
  const Tensor& scores() const { return scores_; }
  int64_t count() const { return op_.logits.size(0); }

  SampleView bind(const Run& run) const {
    const int64_t vocabulary = op_.logits.size(1);
    return {.logits = rows(run, op_.logits),
            .counter = indices(run, op_.counter),
            .history = indices(run, op_.history),
            .history_length = op_.history && op_.repetition_penalty != 1 ? op_.history.size(-1) : 0,
            .scores = run.data<float>(scores_),
            .tokens = run.data<int64_t>(op_.tokens),
            .vocabulary = static_cast<int>(vocabulary),
            .temperature = static_cast<float>(std::min<double>(op_.temperature, std::numeric_limits<float>::max())),
            .top_k = static_cast<uint64_t>(op_.top_k < vocabulary ? op_.top_k : 0),
            .top_p = op_.top_p,
            .least_mass = static_cast<uint64_t>(op_.min_p * kTopMass),
            .penalty = static_cast<float>(op_.repetition_penalty),
            .seed = bind_seed(run, op_.seed),
            .faults = faults(run)};
  }

 private:
  ops::Sample op_;
  Tensor scores_;
};

}  // namespace frit::kernels
