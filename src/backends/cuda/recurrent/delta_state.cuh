// The arithmetic of the gated delta rule, which its kernels share so that a token has the same bits in each.
//
// The rows of a state do not depend on each other. A team of eight lanes owns a few of them in registers, with 16 of
// the 128 columns in each lane. A narrower head is padded with zeros. Neighbouring lanes are in different teams and
// have the same columns, which halves the passes that a warp needs to read a key from shared memory.
#pragma once

#include "cuda/runtime/launch.cuh"
#include "kernels/recurrent.hpp"

namespace frit::cuda {

using kernels::DeltaFactors;
using kernels::DeltaRule;
using kernels::kMaxDeltaDim;

struct DeltaTeam {
  static constexpr int kLanes = 8;

  /// Within the block.
  __device__ static int number() { return threadIdx.x / (2 * kLanes) * 2 + threadIdx.x % 2; }
  __device__ static int member() { return threadIdx.x / 2 % kLanes; }
  __device__ static float sum(float value) {
#pragma unroll
    for (int distance = 2; distance <= kLanes; distance *= 2) value += __shfl_xor_sync(kAllLanes, value, distance);
    return value;
  }
};

/// A lane's columns of a query, a key or a row of the state.
struct KeyColumns {
  static constexpr int kQuads = kMaxDeltaDim / DeltaTeam::kLanes / 4;

  __device__ static int column(int quad) { return 4 * (quad * DeltaTeam::kLanes + DeltaTeam::member()); }

  __device__ __forceinline__ static KeyColumns load(const float* row, int dim = kMaxDeltaDim) {
    KeyColumns x;
#pragma unroll
    for (int i = 0; i < kQuads; ++i)
      x.quads[i] = column(i) < dim ? *reinterpret_cast<const float4*>(row + column(i)) : float4{};
    return x;
  }
  __device__ __forceinline__ void store(float* row, int dim = kMaxDeltaDim) const {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      if (column(i) < dim) *reinterpret_cast<float4*>(row + column(i)) = quads[i];
    }
  }

  /// This lane's share of it. Two sums halve the chain that the next token waits for.
  __device__ __forceinline__ float dot(const KeyColumns& other) const {
    float2 sums{};
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      const float4 x = quads[i];
      const float4 y = other.quads[i];
      sums = {fmaf(x.z, y.z, fmaf(x.x, y.x, sums.x)), fmaf(x.w, y.w, fmaf(x.y, y.y, sums.y))};
    }
    return sums.x + sums.y;
  }
  __device__ __forceinline__ void scale(float factor) {
#pragma unroll
    for (float4& x : quads) x = {x.x * factor, x.y * factor, x.z * factor, x.w * factor};
  }
  __device__ __forceinline__ void add(float factor, const KeyColumns& other) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      const float4 x = quads[i];
      const float4 y = other.quads[i];
      quads[i] = {fmaf(factor, y.x, x.x), fmaf(factor, y.y, x.y), fmaf(factor, y.z, x.z), fmaf(factor, y.w, x.w)};
    }
  }
  __device__ __forceinline__ void normalise(float length) {
    scale(length * rsqrtf(DeltaTeam::sum(dot(*this)) + float(ops::kUnitNormEps)));
  }

  float4 quads[kQuads];
};

/// What all rows of a head need of a token. A team works it out.
struct DeltaToken {
  __device__ __forceinline__ static DeltaToken load(const DeltaRule& d, int token, int head) {
    const PendingIndex slot(d.runs.to_slots, token);
    DeltaToken own{KeyColumns::load(d.q.row(token, d.key_head(head)), d.key_dim),
                   KeyColumns::load(d.k.row(token, d.key_head(head)), d.key_dim), d.factors(token, head)};
    own.q.normalise(d.q_scale);
    own.k.normalise(1);
    own.factors.overlap = DeltaTeam::sum(own.q.dot(own.k));
    own.to_slot = d.runs.checked_slot(slot.get());
    return own;
  }

  KeyColumns q;
  KeyColumns k;
  DeltaFactors factors;
  int to_slot;
};

/// A team's rows of one head's state, from `first_row` on.
template <int kRows>
class DeltaState {
 public:
  __device__ __forceinline__ DeltaState(const DeltaRule& d, int slot, int head, int first_row)
      : d_(d), head_(head), first_row_(first_row) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) rows_[i] = KeyColumns::load(row(slot, i), slot >= 0 ? width() : 0);
  }

  /// Takes in a token, and stores the state if that asks for it. Member i of the team gets the result of row i.
  __device__ __forceinline__ float step(const DeltaToken& token, const float (&v)[kRows]) {
    float deltas[kRows];
    float result = 0;
#pragma unroll
    for (int i = 0; i < kRows; ++i) deltas[i] = token.factors.delta(v[i], DeltaTeam::sum(rows_[i].dot(token.k)));
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const float y = token.factors.result(DeltaTeam::sum(rows_[i].dot(token.q)), deltas[i]);
      if (i == 0 || DeltaTeam::member() == i) result = y;
      rows_[i].scale(token.factors.decay);
      rows_[i].add(deltas[i], token.k);
    }
    if (token.to_slot >= 0) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) rows_[i].store(row(token.to_slot, i), width());
    }
    return result;
  }

  __device__ int result_row() const { return first_row_ + DeltaTeam::member(); }
  __device__ bool has_result() const { return DeltaTeam::member() < kRows && result_row() < d_.value_dim; }

 private:
  static_assert(4 % kRows == 0, "value_dim is a multiple of 4, so a team has all of its rows or none");

  __device__ float* row(int slot, int i) const { return d_.states.row(slot, head_, first_row_ + i); }
  __device__ int width() const { return first_row_ < d_.value_dim ? d_.key_dim : 0; }

  const DeltaRule& d_;
  int head_;
  int first_row_;
  KeyColumns rows_[kRows];
};

/// The norm and the gate of one token's head. A warp owns it, with four values in each lane.
class GatedNorm {
 public:
  __device__ __forceinline__ GatedNorm(const DeltaRule& d, int token, int head)
      : gate_(load(d, d.gate.row(token, head))), weight_(load(d, d.norm_weight)) {}

  /// `from` may be `to`.
  __device__ __forceinline__ void apply(const DeltaRule& d, const float* from, float* to) const {
    const float4 x = load(d, from);
    const float squares = reduce_lanes(fmaf(x.x, x.x, fmaf(x.y, x.y, fmaf(x.z, x.z, x.w * x.w))), Add());
    const float scale = rsqrtf(fmaf(squares, __frcp_rn(d.value_dim), d.eps));
    const auto gated = [&](float value, float weight, float gate) {
      return value * scale * weight * __fdividef(gate, 1 + expf(-gate));
    };
    if (4 * lane() >= d.value_dim) return;
    reinterpret_cast<float4*>(to)[lane()] = {gated(x.x, weight_.x, gate_.x), gated(x.y, weight_.y, gate_.y),
                                             gated(x.z, weight_.z, gate_.z), gated(x.w, weight_.w, gate_.w)};
  }

 private:
  __device__ static float4 load(const DeltaRule& d, const float* row) {
    return 4 * lane() < d.value_dim ? reinterpret_cast<const float4*>(row)[lane()] : float4{};
  }

  float4 gate_;
  float4 weight_;
};

}  // namespace frit::cuda
