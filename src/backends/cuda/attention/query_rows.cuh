// Queries in the fragments of the tensor cores, with their running softmax.
//
// Those of one key head are numbered by token and then by head within the group, so that grouped heads share each load.
// A warp owns 16 of them: a thread has rows lane / 4 and lane / 4 + 8, and two neighbouring columns in every eight.
// A narrower head is padded with zeros.
#pragma once

#include "cuda/runtime/fragments.cuh"
#include "kernels/attention.hpp"

namespace frit::cuda {

using kernels::AttentionView;
using kernels::KeyRange;
using kernels::QueryTile;

/// The keys of latent attention have 512 values and 64 that rotate.
inline constexpr int kWidestHead = 576;

/// Whether the rows of keys and values are multiples of 16 bytes, which with 8 bits they may not be.
inline bool has_whole_pieces(const kernels::AttentionCall& call) {
  return (call.sizes.dim | call.sizes.value_dim) * info(call.keys.dtype()).bytes % 16 == 0;
}

/// A query beyond f16's range is scaled down by this, and its scores up again. Some lanes each give their largest.
template <DType kDType>
__device__ float excess_over(float magnitude, int lanes = 4) {
  constexpr float kLargestHalf = 65500;
  return kDType == DType::f16 ? fmaxf(1, reduce_lanes(magnitude, Larger(), lanes) * (1 / kLargestHalf)) : 1;
}

/// A lane's pieces of a query, which `lanes` hold together, divided by its excess. It gives that.
template <DType kDType, int kPieces>
__device__ __forceinline__ float shrink_query(const RawVec8 (&raw)[kPieces], DType stored, int lanes,
                                              Vec8 (&vectors)[kPieces]) {
  float top = 0;
#pragma unroll
  for (int piece = 0; piece < kPieces; ++piece) {
    vectors[piece] = raw[piece].as(stored);
    for (int k = 0; k < kVec8; ++k) top = fmaxf(top, fabsf(vectors[piece][k]));
  }
  const float excess = excess_over<kDType>(top, lanes);
#pragma unroll
  for (Vec8& vector : vectors) {
    for (int k = 0; k < kVec8; ++k) vector[k] = __fdividef(vector[k], excess);
  }
  return excess;
}

/// The `number`-th of all key heads' tiles.
__device__ inline QueryTile tile_at(const AttentionView& a, unsigned number, int queries) {
  return a.tile(number % unsigned(a.kv_heads()), number / unsigned(a.kv_heads()), queries);
}

/// A scaled score under the soft cap, to within 2e-7 of the cap.
__device__ inline float capped(float score, float cap) {
  return cap - __fdividef(2 * cap, 1 + power_of_two(score * __fdividef(2 * kLog2E, cap)));
}

struct RunningSoftmax {
  float top = -kInfinity;
  float total = 0;  ///< of this thread's columns

  /// Turns row `r` of the scores into weights, as powers of 2 of `exponent_scale` times each. It gives the factor of
  /// the earlier sums.
  template <int kVectors>
  __device__ __forceinline__ float soften(float (&scores)[kVectors][4], int r, float exponent_scale) {
    float tops[2] = {top, top};
#pragma unroll
    for (int i = 0; i < 2 * kVectors; ++i) tops[i % 2] = fmaxf(tops[i % 2], scores[i / 2][2 * r + i % 2]);
    const float new_top = reduce_lanes(fmaxf(tops[0], tops[1]), Larger(), 4);
    const float shift = new_top == -kInfinity ? 0 : new_top;
    const float factor = power_of_two((top - shift) * exponent_scale);
    float totals[2] = {total * factor, 0};
#pragma unroll
    for (int i = 0; i < 2 * kVectors; ++i) {
      float& score = scores[i / 2][2 * r + i % 2];
      totals[i % 2] += score = power_of_two((score - shift) * exponent_scale);
    }
    top = new_top;
    total = totals[0] + totals[1];
    return factor;
  }
};

struct QueryRow : RunningSoftmax {
  /// -1 if there is no such query.
  int token;
  int head;
  KeyRange keys;
  float scale;  ///< takes a product to a score
};

/// The `index`-th query of a tile.
__device__ inline QueryRow query_row(const AttentionView& a, const QueryTile& tile, int index) {
  const int64_t number = tile.first + index;
  const int64_t token = quotient(number, a.group_size);
  return {
      {}, token < tile.end_token ? int(token) : -1, int(tile.kv_head * a.group_size + (number - token * a.group_size))};
}

/// The `k`-th 16 columns of a product's result, as the left operand of the next.
template <DType kDType, int kVectors>
__device__ __forceinline__ void as_left_operand(const float (&result)[kVectors][4], int k, uint32_t (&fragment)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    fragment[i] = narrow_pair(kDType, result[2 * k + i / 2][i % 2 * 2], result[2 * k + i / 2][i % 2 * 2 + 1]);
  }
}

/// The sums may be those of only `kValueDim` of the values' columns.
template <int kValueDim>
class QueryRows {
 public:
  /// `warp` says which 16 of the tile's queries these are.
  __device__ __forceinline__ QueryRows(const AttentionView& a, const QueryTile& tile, int warp)
      : a_(a), sequence_(tile.sequence) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      QueryRow& row = rows_[r] = query_row(a, tile, warp * 16 + r * 8 + lane() / 4);
      if (row.token >= 0) row.keys = a.range(tile.sequence, row.token);
    }
  }

  /// `tops_are_scaled` says whether the running softmax has seen scores, or only products.
  __device__ __forceinline__ void write(bool tops_are_scaled, int first_column = 0) const {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const float total = reduce_lanes(rows_[r].total, Add(), 4);
      if (rows_[r].token < 0) continue;
      const Floats y = a_.y.at(sequence_, rows_[r].token, rows_[r].head) + (first_column + lane() % 4 * 2);
      const float scale =
          1 / (total + a_.sink_weight(rows_[r].head, rows_[r].top * (tops_are_scaled ? 1 : rows_[r].scale)));
#pragma unroll
      for (int n = 0; n < kValueDim / 8; ++n) {
        if (first_column + 8 * n >= a_.value_dim) break;
        const float2 pair = total == 0 ? float2{} : float2{sums_[n][2 * r] * scale, sums_[n][2 * r + 1] * scale};
        if (y.dtype == DType::f32) kernels::store((y + 8 * n).data, pair);
        if (y.dtype != DType::f32) kernels::store((y + 8 * n).data, narrow_pair(y.dtype, pair.x, pair.y));
      }
    }
  }

 protected:
  /// Brings the queries into registers, as left operands, and sets their scales.
  template <DType kDType, int kSteps>
  __device__ __forceinline__ void load_queries(uint32_t (&fragments)[kSteps][4]) {
    load_query<kDType>(0, fragments);
    load_query<kDType>(1, fragments);
  }

  const AttentionView& a_;
  int sequence_;
  QueryRow rows_[2];
  float sums_[kValueDim / 8][4] = {};

 private:
  template <DType kDType, int kSteps>
  __device__ __forceinline__ void load_query(int r, uint32_t (&fragments)[kSteps][4]) {
    constexpr int kDim = 16 * kSteps;
    QueryRow& row = rows_[r];
    const Floats q = a_.q.at(sequence_, row.token, row.head) + lane() % 4 * 2;
    float2 pairs[kDim / 8] = {};
#pragma unroll
    for (int n = 0; n < kDim / 8; ++n) {
      if (row.token < 0 || 8 * n >= a_.dim) continue;
      if (q.dtype == DType::f32) pairs[n] = kernels::load<float2>((q + 8 * n).data);
      if (q.dtype != DType::f32) pairs[n].x = kernels::load<float>((q + 8 * n).data);
    }
    float top = 0;
#pragma unroll
    for (int n = 0; n < kDim / 8; ++n) {
      float2& pair = pairs[n];
      if (q.dtype != DType::f32) {
        RawVec8 raw;
        raw.low.x = __float_as_uint(pair.x);
        pair = {raw.as(q.dtype)[0], raw.as(q.dtype)[1]};
      }
      top = fmaxf(top, fmaxf(fabsf(pair.x), fabsf(pair.y)));
    }
    const float excess = excess_over<kDType>(top);
    row.scale = a_.scale * excess;
    const float shrink = 1 / excess;
#pragma unroll
    for (int n = 0; n < kDim / 8; ++n)
      fragments[n / 2][n % 2 * 2 + r] = narrow_pair(kDType, pairs[n].x * shrink, pairs[n].y * shrink);
  }
};

}  // namespace frit::cuda
