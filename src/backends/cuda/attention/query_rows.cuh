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

/// `score * scale` under the soft cap, to within 2e-7 of the cap.
__device__ inline float capped(float score, float cap, float scale = 1) {
  return cap - 2 * cap * reciprocal(1 + power_of_two(score * (scale * 2 * kLog2E * reciprocal(cap))));
}

struct RunningSoftmax {
  float top = -kInfinity;
  float total = 0;  ///< of this thread's columns

  /// Raises `top` to the largest of row `r` of the scores, if that is more than `slack` above it. It gives the factor
  /// of the earlier sums.
  template <int kVectors>
  __device__ __forceinline__ float raise_top(const float (&scores)[kVectors][4], int r, float exponent_scale,
                                             float slack = 0) {
    float tops[2] = {top, top};
#pragma unroll
    for (int i = 0; i < 2 * kVectors; ++i) tops[i % 2] = fmaxf(tops[i % 2], scores[i / 2][2 * r + i % 2]);
    const float largest = reduce_lanes(fmaxf(tops[0], tops[1]), Larger(), 4);
    const bool rises = largest > top + slack;
    const float factor = rises ? power_of_two((top - largest) * exponent_scale) : 1;
    top = rises ? largest : top;
    total *= factor;
    return factor;
  }

  /// One multiply-add for each score rounds its offset as finely as the scores are, but that must stay far below 1.
  __device__ bool has_plain_offset(float exponent_scale) const { return fabsf(top * exponent_scale) <= 0x1p10F; }

  /// What `weigh` adds to the scaled scores. Unless that is plain, it is taken from the scores here instead.
  template <int kVectors>
  __device__ __forceinline__ float find_offset(float (&scores)[kVectors][4], int r, float exponent_scale) const {
    if (has_plain_offset(exponent_scale)) [[likely]]
      return -top * exponent_scale;
#pragma unroll
    for (int i = 0; i < 2 * kVectors; ++i) scores[i / 2][2 * r + i % 2] -= top == -kInfinity ? 0 : top;
    return 0;
  }

  /// Turns the scores into weights, as powers of 2.
  template <int kVectors>
  __device__ __forceinline__ void weigh(float (&scores)[kVectors][4], int r, float exponent_scale, float offset) {
    float totals[2] = {total, 0};
#pragma unroll
    for (int i = 0; i < 2 * kVectors; ++i) {
      float& score = scores[i / 2][2 * r + i % 2];
      totals[i % 2] += score = power_of_two(fmaf(score, exponent_scale, offset));
    }
    total = totals[0] + totals[1];
  }

  /// All three steps.
  template <int kVectors>
  __device__ __forceinline__ float soften(float (&scores)[kVectors][4], int r, float exponent_scale) {
    const float factor = raise_top(scores, r, exponent_scale);
    weigh(scores, r, exponent_scale, find_offset(scores, r, exponent_scale));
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

/// Among four neighbouring lanes, word i of lane j becomes word j of lane i.
__device__ __forceinline__ void transpose_in_quad(uint32_t (&words)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int distance = 1 + i / 2;
    const int low = distance == 1 ? 2 * i : i % 2;
    const bool is_high = (lane() & distance) != 0;
    const uint32_t theirs = shuffle_xor(is_high ? words[low] : words[low + distance], distance);
    words[low] = is_high ? theirs : words[low];
    words[low + distance] = is_high ? words[low + distance] : theirs;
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
  __device__ __forceinline__ void write(bool tops_are_scaled, int first_column = 0) {
    std::byte* places[2];
    int columns[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const QueryRow& row = rows_[r];
      const float total = reduce_lanes(row.total, Add(), 4);
      const float scale = 1 / (total + a_.sink_weight(row.head, row.top * (tops_are_scaled ? 1 : row.scale)));
      places[r] = (a_.y.at(sequence_, row.token, row.head) + first_column).data;
      columns[r] = row.token >= 0 ? a_.value_dim - first_column : 0;
#pragma unroll
      for (int i = 0; i < kValueDim / 4; ++i) {
        float& sum = sums_[i / 2][2 * r + i % 2];
        sum = total == 0 ? 0 : sum * scale;
      }
    }
    with_float_dtype(a_.y.first.dtype, [&]<DType kDType>() {
#pragma unroll
      for (int r = 0; r < 2; ++r) write_row<kDType>(r, places[r], columns[r]);
    });
  }

 protected:
  /// Brings the queries into registers, as left operands, and sets their scales. Row `r` lies at `place_of(r)`.
  template <DType kDType, int kSteps>
  __device__ __forceinline__ void load_queries(uint32_t (&fragments)[kSteps][4], const auto& place_of) {
    with_float_dtype(a_.q.first.dtype, [&]<DType kStored>() {
#pragma unroll
      for (int r = 0; r < 2; ++r) load_query<kDType, kStored>(r, place_of(r).data, fragments);
    });
  }

  const AttentionView& a_;
  int sequence_;
  QueryRow rows_[2];
  float sums_[kValueDim / 8][4] = {};

 private:
  /// A store takes a cycle for each row that it touches, so with 16 bits four lanes first swap words to get 16 bytes
  /// each.
  template <DType kDType>
  __device__ __forceinline__ void write_row(int r, std::byte* place, int columns) const {
    const int own = lane() % 4;
#pragma unroll
    for (int first = 0; first < kValueDim / 8; first += 4) {
      uint32_t words[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float2 pair{sums_[first + i][2 * r], sums_[first + i][2 * r + 1]};
        if (kDType != DType::f32) words[i] = narrow_pair(kDType, pair.x, pair.y);
        if (kDType == DType::f32 && 8 * (first + i) < columns)
          kernels::store(place + 8 * (4 * (first + i) + own), pair);
      }
      if (kDType == DType::f32) continue;
      transpose_in_quad(words);
      if (8 * (first + own) < columns)
        kernels::store(place + 16 * (first + own), uint4{words[0], words[1], words[2], words[3]});
    }
  }

  template <DType kDType, DType kStored, int kSteps>
  __device__ __forceinline__ void load_query(int r, const std::byte* place, uint32_t (&fragments)[kSteps][4]) {
    using Pair = std::conditional_t<kStored == DType::f32, float2, uint32_t>;
    const auto fragment = [&](int n) -> uint32_t& { return fragments[n / 2][n % 2 * 2 + r]; };
    const int columns = rows_[r].token >= 0 ? a_.dim : 0;
    Pair raw[2 * kSteps];
#pragma unroll
    for (int n = 0; n < 2 * kSteps; ++n)
      raw[n] = 8 * n < columns ? reinterpret_cast<const Pair*>(place)[4 * n + lane() % 4] : Pair{};
    float excess = 1;
    if constexpr (kStored == kDType) {
#pragma unroll
      for (int n = 0; n < 2 * kSteps; ++n) fragment(n) = raw[n];
    } else {
      const auto pair = [&](int n) {
        if constexpr (kStored == DType::f32)
          return raw[n];
        else
          return widen_pair<kStored>(raw[n]);
      };
      float top = 0;
#pragma unroll
      for (int n = 0; n < 2 * kSteps; ++n) top = fmaxf(top, fmaxf(fabsf(pair(n).x), fabsf(pair(n).y)));
      excess = excess_over<kDType>(top);
      const float shrink = __frcp_rn(excess);
#pragma unroll
      for (int n = 0; n < 2 * kSteps; ++n) fragment(n) = narrow_pair(kDType, pair(n).x * shrink, pair(n).y * shrink);
    }
    rows_[r].scale = a_.scale * excess;
  }
};

}  // namespace frit::cuda
