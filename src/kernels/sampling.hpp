// The arithmetic of `sample`. Probabilities are integers, so their sums do not depend on the order of addition.
#pragma once

#include "args/sampling.hpp"
#include "core/integers.hpp"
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

  /// The logit's score, before any penalty.
  FRIT_ANYWHERE float meet(float logit, bool is_allowed) {
    has_nan |= logit != logit;
    has_finite |= fabsf(logit) < kInfinity;
    return is_allowed ? score_of(logit) : -kInfinity;
  }
  FRIT_ANYWHERE bool allows_draw(float top_score) const { return has_finite && !has_nan && top_score > -kInfinity; }
};

/// How one row is drawn from.
struct DrawSettings {
  float temperature;
  uint64_t top_k;  ///< 0 if it filters nothing
  double top_p;
  uint64_t least_mass;

  FRIT_ANYWHERE uint64_t mass(float score, float top) const {
    return static_cast<uint64_t>(score == top ? kTopMass : expf((score - top) / temperature) * kTopMass);
  }

  /// The mass that top-p must keep.
  FRIT_ANYWHERE uint64_t nucleus(uint64_t total) const {
    const auto wanted = static_cast<uint64_t>(top_p * static_cast<double>(total));
    return wanted < 1 ? 1 : wanted > total ? total : wanted;
  }
};

struct SampleView {
  Rows logits;
  Indices counter;
  Indices history;
  int64_t history_length;
  // These four may be null.
  const float* settings;
  const uint64_t* seeds;
  const float* penalties;
  const uint32_t* mask;
  float* scores;  ///< workspace, as large as the logits
  int64_t* tokens;
  int vocabulary;
  DrawSettings usual;
  float penalty;
  bool is_strict;
  Seed seed;
  Faults faults;

  /// Nothing has checked the numbers of `settings`, so they are brought into range.
  FRIT_ANYWHERE DrawSettings settings_of(int64_t row) const {
    if (settings == nullptr) return usual;
    const float* own = settings + 4 * row;
    const auto within = [](float value, float most) { return value > 0 ? fminf(value, most) : 0; };
    return {within(own[0], std::numeric_limits<float>::max()),
            static_cast<uint64_t>(own[1] >= 1 && own[1] < static_cast<float>(vocabulary) ? own[1] : 0),
            within(own[2], 1), static_cast<uint64_t>(within(own[3], 1) * kTopMass)};
  }

  FRIT_ANYWHERE bool allows(int64_t row, int token) const {
    return mask == nullptr || (mask[row * ((vocabulary + 31) / 32) + token / 32] >> token % 32 & 1) != 0;
  }

  /// In place of a draw.
  FRIT_ANYWHERE void refuse(int64_t row, RowHealth health) const {
    if (is_strict) faults.report(health.has_nan ? Fault::nan_logits : Fault::no_finite_logits, row);
    tokens[row] = is_strict ? 0 : -1;
  }

  /// Penalises entry `i` of the row's history. A token that occurs twice gets the same score twice.
  FRIT_ANYWHERE void penalise(int64_t row, int64_t i) const {
    const int64_t entry = row * history_length + i;
    const int64_t token = history[entry];
    if (token < 0 || token >= vocabulary || !allows(row, static_cast<int>(token))) return;
    const float plain = score_of(logits[row][token]);
    const float factor = penalties != nullptr ? penalties[2 * entry] : penalty;
    const float score =
        (plain > 0 ? plain / factor : plain * factor) + (penalties != nullptr ? penalties[2 * entry + 1] : 0);
    scores[row * vocabulary + token] = score == score ? score_of(score) : -kInfinity;
  }

  /// A random number below `total`.
  FRIT_ANYWHERE uint64_t draw(int64_t row, uint64_t total) const {
    const uint64_t number = counter ? counter[row] : 0;
    const Philox random = seeds != nullptr ? Philox(seeds[row], number, 0) : Philox(resolved(seed), number, row);
    return static_cast<uint64_t>(static_cast<__uint128_t>(random.part<uint64_t>(0)) * total >> 64);
  }
};

/// A score's mass, or 0 if it has been filtered out.
struct Filter {
  DrawSettings settings;
  float top;
  uint32_t least_key = 0;
  uint64_t least_mass = 0;

  FRIT_ANYWHERE uint64_t operator()(float score) const {
    const uint64_t mass = order_key(score) >= least_key ? settings.mass(score, top) : 0;
    return mass >= least_mass ? mass : 0;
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
    if (op.seeds) op_.seeds = spread(op.seeds, op.tokens.shape());
    if (op.settings) op_.settings = spread(op.settings, op.logits.shape().with(-1, 4));
    if (op.penalties) op_.penalties = spread(op.penalties, op_.history.expand_dims(-1).shape().with(-1, 2));
    if (op.mask) op_.mask = spread(op.mask, op.logits.shape().with(-1, ceil_div(op.logits.size(-1), 32)));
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
            .history_length = op_.history && (op_.penalties || op_.repetition_penalty != 1) ? op_.history.size(-1) : 0,
            .settings = run.data<float>(op_.settings),
            .seeds = run.data<uint64_t>(op_.seeds),
            .penalties = run.data<float>(op_.penalties),
            .mask = run.data<uint32_t>(op_.mask),
            .scores = run.data<float>(scores_),
            .tokens = run.data<int64_t>(op_.tokens),
            .vocabulary = static_cast<int>(vocabulary),
            .usual = {static_cast<float>(std::min<double>(op_.temperature, std::numeric_limits<float>::max())),
                      static_cast<uint64_t>(op_.top_k < vocabulary ? op_.top_k : 0), op_.top_p,
                      static_cast<uint64_t>(op_.min_p * kTopMass)},
            .penalty = static_cast<float>(op_.repetition_penalty),
            .is_strict = op_.strict,
            .seed = op_.seeds ? Seed() : bind_seed(run, op_.seed),
            .faults = faults(run)};
  }

 private:
  ops::Sample op_;
  Tensor scores_;
};

}  // namespace frit::kernels
