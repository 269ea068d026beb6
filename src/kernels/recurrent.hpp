// The recurrent operators, as their kernels see them.
#pragma once

#include "args/recurrent.hpp"
#include "kernels/binding.hpp"
#include "ops/recurrent/runs.hpp"

namespace frit::kernels {

/// The tokens [first, last).
struct TokenRange {
  int first;
  int last;

  FRIT_ANYWHERE int size() const { return last - first; }
};

/// A flat list of tokens, cut into runs. A slot that is out of range is reported, and becomes -1.
struct RunList {
  Indices starts;
  Indices from_slots;
  Indices to_slots;
  int count;
  int tokens;
  int64_t slots;
  Faults faults;

  /// Whatever `starts` holds, every token is in a run, and no run goes beyond the tokens.
  FRIT_ANYWHERE int start_of(int run) const {
    const int64_t given = starts[run];
    return run == count || (run > 0 && given > tokens) ? tokens : run == 0 || given < 0 ? 0 : static_cast<int>(given);
  }
  FRIT_ANYWHERE TokenRange tokens_of(int run) const { return {start_of(run), start_of(run + 1)}; }
  FRIT_ANYWHERE int run_of(int token) const {
    int run = 0;
    for (int end = count; end - run > 1;) {
      const int middle = run + (end - run) / 2;
      (start_of(middle) <= token ? run : end) = middle;
    }
    return run;
  }
  FRIT_ANYWHERE void check_length(int run) const {
    if (run == 0) faults.check(starts[0], 1, Fault::expert_count);
    faults.check(starts[run + 1] - starts[run], int64_t{tokens} + 1, Fault::expert_count);
    if (run + 1 == count) faults.check(starts[count] - tokens, 1, Fault::expert_count);
  }

  FRIT_ANYWHERE int checked_slot(int64_t slot) const {
    return slot != -1 && faults.check(slot, slots, Fault::take_index) ? static_cast<int>(slot) : -1;
  }
  FRIT_ANYWHERE int from_slot(int run) const { return checked_slot(from_slots[run]); }
  FRIT_ANYWHERE int to_slot(int token) const { return checked_slot(to_slots[token]); }
};

/// An f32 tensor with dense rows. It is false when absent.
struct FloatRows {
  float* data;
  int64_t strides[3];

  FRIT_ANYWHERE explicit operator bool() const { return data != nullptr; }
  /// The row that has these indices on the axes before the last.
  FRIT_ANYWHERE float* row(int64_t i, int64_t j = 0, int64_t k = 0) const {
    return data + i * strides[0] + j * strides[1] + k * strides[2];
  }
};

struct Convolution {
  FloatRows x;
  FloatRows weight;
  const float* bias;
  FloatRows states;
  FloatRows y;
  RunList runs;
  int channels;
  int taps;
  bool has_silu;

  /// The row that a tap meets at a token of this run, or null for zeros.
  FRIT_ANYWHERE const float* input(int run, int token, int tap) const {
    const int source = token - (taps - 1 - tap);
    const int first = runs.start_of(run);
    const int slot = runs.from_slot(run);
    if (source >= first) return x.row(source);
    return slot < 0 ? nullptr : states.row(slot, taps - 1 + source - first);
  }
};

/// What a token does to one head's state. With the state `S` from before the token, a row's update is
/// `delta = beta * (v - decay * S k)`, and its result is `decay * S q + overlap * delta`. So the two products with `S`
/// wait for nothing else.
struct DeltaFactors {
  float decay;
  float beta;
  float overlap;  ///< the dot product of the normalised q and k

  FRIT_ANYWHERE float delta(float v, float times_k) const { return beta * fmaf(-decay, times_k, v); }
  FRIT_ANYWHERE float result(float times_q, float update) const { return fmaf(overlap, update, decay * times_q); }
};

struct DeltaRule {
  FloatRows q;
  FloatRows k;
  FloatRows v;
  FloatRows a;
  FloatRows b;
  const float* rate;
  const float* a_bias;
  FloatRows states;
  FloatRows gate;
  const float* norm_weight;
  FloatRows y;
  RunList runs;
  int heads;
  int key_heads;
  int key_dim;
  int value_dim;
  bool is_tiled;
  float q_scale;
  float eps;

  FRIT_ANYWHERE int key_head(int head) const { return is_tiled ? head % key_heads : head / (heads / key_heads); }

  /// All but the overlap.
  FRIT_ANYWHERE DeltaFactors factors(int token, int head) const {
    const float step = a.row(token)[head] + a_bias[head];
    const float logit = b.row(token)[head];
    return {expf(rate[head] * (fmaxf(step, 0) + log1pf(expf(-fabsf(step))))), 1 / (1 + expf(-logit)), 0};
  }
};

/// The call with f32 tensors whose rows are dense, or nothing if `states` is not so: that is too large to copy.
FRIT_API std::optional<ops::CausalConv> staged(const ops::CausalConv& op, PlanBuilder& plan);
/// The same, where the rows of q, k, gate, norm_weight, states and y also start at multiples of `alignment` bytes.
FRIT_API std::optional<ops::GatedDeltaRule> staged(const ops::GatedDeltaRule& op, PlanBuilder& plan, int alignment);

/// These take a staged call.
FRIT_API Convolution bind(const Run& run, const ops::CausalConv& op);
FRIT_API DeltaRule bind(const Run& run, const ops::GatedDeltaRule& op);

/// The GPUs' kernels hold a head's row in registers, in vectors of four.
inline constexpr int kMaxDeltaDim = 128;
inline bool fits_registers(const ops::GatedDeltaRule& op) {
  return std::max(op.q.size(2), op.v.size(2)) <= kMaxDeltaDim && (op.q.size(2) | op.v.size(2)) % 4 == 0;
}

/// Whether the runs are likely to be as short as those of decoding: a token each, or `few_tokens` in all.
inline bool is_decode_step(const ops::GatedDeltaRule& op, int64_t few_tokens) {
  return op.q.size(0) <= std::max(op.from_slots.size(0), few_tokens);
}

}  // namespace frit::kernels
