// What each warp of decode.cu does with its tiles of keys and values.
//
// Scores have a head in each row. The values are summed transposed, with a head in each column, which takes half of the
// registers. An 8-bit cache is widened to f16 on its way from the tile to the tensor cores.
#pragma once

#include "cuda/attention/kv_loader.cuh"
#include "cuda/hopper/instructions.cuh"
#include "cuda/runtime/float8.cuh"

namespace frit::cuda {

/// The most that a `HeadGroup` has.
inline constexpr int kGroupHeads = 8;

template <DType kCache>
inline constexpr DType kMultiplied = kCache == DType::bf16 ? DType::bf16 : DType::f16;

template <int kDim>
struct WarpSums {
  /// The padding puts the heads that a warp writes together in different banks.
  float values[kGroupHeads][kDim + 4];
  float2 softmax[kGroupHeads];
};

/// The group's queries in the dtype of the products, and what takes a product with each to a score. A warp owns some
/// heads.
template <int kDim>
struct QueryHeads {
  static constexpr int kWarps = DecodeTiling<kDim>::kWarps;
  static constexpr int kPieces = (kDim + kWarp * kVec8 - 1) / (kWarp * kVec8);
  static constexpr int kEach = (kGroupHeads + kWarps - 1) / kWarps;

  struct Raw {
    RawVec8 pieces[kEach][kPieces];
  };

  /// Where the group has too few heads, the last is repeated.
  __device__ __forceinline__ static Raw load(const AttentionView& a, const HeadGroup& group) {
    Raw raw;
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const Floats q = a.q.at(group.sequence, group.token, group.first_head + ::min(head(i), group.heads - 1));
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        if (column(piece) < a.dim) raw.pieces[i][piece] = RawVec8(q + column(piece));
      }
    }
    return raw;
  }

  template <DType kDType>
  __device__ __forceinline__ void put(const AttentionView& a, const Raw& raw) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (kGroupHeads % kWarps != 0 && head(i) >= kGroupHeads) break;
      Vec8 vectors[kPieces];
      const float excess = shrink_query<kDType>(raw.pieces[i], a.q.first.dtype, ::min(kWarp, kDim / kVec8), vectors);
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        if (column(piece) < kDim)
          store_vec8({reinterpret_cast<std::byte*>(&values[head(i)][column(piece)]), kDType}, vectors[piece]);
      }
      if (lane() == 0) scales[head(i)] = a.scale * kLog2E * excess;
    }
  }

  __device__ static int head(int i) { return i * kWarps + threadIdx.x / kWarp; }
  __device__ static int column(int piece) { return (piece * kWarp + lane()) * kVec8; }

  uint16_t values[kGroupHeads][kDim + kVec8];
  float scales[kGroupHeads];
};

template <DType kCache, int kDim>
class WarpAttention {
  using Tile = WarpTile<kCache, kDim>;
  static constexpr DType kDType = kMultiplied<kCache>;
  static constexpr bool kIsFloat8 = kCache == DType::f8_e4m3;
  using Tiling = DecodeTiling<kDim>;
  static constexpr int kColumns = Tiling::kColumns;

 public:
  __device__ explicit WarpAttention(const QueryHeads<kDim>& queries)
      : queries_(queries), scale_(queries.scales[lane() / 4]) {}

  /// Of 16 values, and of the sums before them.
  struct Weights {
    uint32_t of_values[2];
    float of_sums[2];
  };

  /// The tile has the 16 keys from `first` on.
  __device__ __forceinline__ Weights meet_keys(const Tile& tile, int first, KeyRange range, float softcap) {
    float scores[2][4] = {};
    if constexpr (kIsFloat8) {
      score_float8(tile, scores);
    } else {
      score(tile, scores);
    }
    if constexpr (Tiling::kSlices > 1) add_up_slices(scores);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int key = first + i / 2 * 8 + lane() % 4 * 2 + i % 2;
      float score = scores[i / 2][i % 2] * scale_;
      if (softcap != 0) score = capped(score, softcap * kLog2E);
      scores[i / 2][i % 2] = range.contains(key) ? score : -kInfinity;
    }
    const float factor = softmax_.soften(scores, 0, 1);
    return {{narrow_pair(kDType, scores[0][0], scores[0][1]), narrow_pair(kDType, scores[1][0], scores[1][1])},
            {__shfl_sync(kAllLanes, factor, lane() % 4 * 8), __shfl_sync(kAllLanes, factor, lane() % 4 * 8 + 4)}};
  }

  __device__ __forceinline__ void meet_values(const Tile& tile, const Weights& weights) {
    for_each_value_fragment(tile, [&](int m, const uint32_t(&values)[4]) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sums_[m][i] *= weights.of_sums[i % 2];
      multiply_add<kDType>(sums_[m], values, weights.of_values[0], weights.of_values[1]);
    });
  }

  /// compute-sanitizer reports false races unless all teams have met equally often by the block's next barrier.
  __device__ static void sit_out_turn() {
    if constexpr (Tiling::kSlices > 1) meet_team(), meet_team();
  }

  __device__ __forceinline__ void publish(WarpSums<kColumns>& to) const {
    const float total = reduce_lanes(softmax_.total, Add(), 4);
    if (lane() % 4 == 0) to.softmax[lane() / 4] = {softmax_.top, total};
#pragma unroll
    for (int i = 0; i < kColumns / 4; ++i) {
      const int column = kIsFloat8 ? i / 4 * 16 + lane() / 4 * 2 + i / 2 % 2 : i / 2 * 8 + lane() / 4;
      to.values[lane() % 4 * 2 + i % 2][column] = sums_[i / 4][i % 4];
    }
  }

 private:
  __device__ __forceinline__ void score(const Tile& tile, float (&scores)[2][4]) const {
#pragma unroll
    for (int j = 0; j < kColumns / 32; ++j) {
      uint32_t q[4];
      load_fragments<false>(q, &queries_.values[lane() % 8][Tiling::first_column() + 32 * j + lane() / 8 * 8]);
#pragma unroll
      for (int n = 0; n < 2; ++n) {
        uint32_t keys[4];
        load_fragments<false>(keys, tile.at(8 * n + lane() % 8, 32 * j + lane() / 8 * 8));
        multiply_add<kDType>(scores[n], {q[0], 0, q[1], 0}, keys[0], keys[1]);
        multiply_add<kDType>(scores[n], {q[2], 0, q[3], 0}, keys[2], keys[3]);
      }
    }
  }

  /// A lane gets four neighbouring columns of a key, and so takes the same of its query.
  __device__ __forceinline__ void score_float8(const Tile& tile, float (&scores)[2][4]) const {
#pragma unroll
    for (int j = 0; j < kColumns / 32; ++j) {
      uint32_t codes[4];
      load_fragments<false>(codes, tile.at(lane() % 16, 32 * j + lane() / 16 * 16));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const auto q = *reinterpret_cast<const uint2*>(
            &queries_.values[lane() / 4][Tiling::first_column() + 32 * j + i / 2 * 16 + lane() % 4 * 4]);
        const uint2 key = widen_e4m3(codes[i]);
        multiply_add<kDType>(scores[i % 2], {q.x, 0, q.y, 0}, key.x, key.y);
      }
    }
  }

  __device__ static void meet_team() { meet_threads<Tiling::kSlices * kWarp>(1 + Tiling::team()); }

  __device__ __forceinline__ static void add_up_slices(float (&scores)[2][4]) {
    __shared__ float4 of_slices[Tiling::kTeams][Tiling::kSlices][kWarp];
    auto& parts = of_slices[Tiling::team()];
    meet_team();
    parts[threadIdx.x / kWarp % Tiling::kSlices][lane()] = {scores[0][0], scores[0][1], scores[1][0], scores[1][1]};
    meet_team();
    for (auto& pair : scores) pair[0] = pair[1] = 0;
#pragma unroll
    for (const auto& part : parts) {
      const auto [a, b, c, d] = part[lane()];
      scores[0][0] += a, scores[0][1] += b, scores[1][0] += c, scores[1][1] += d;
    }
  }

  /// Calls `visit(m, fragment)` for the m-th 16 columns of the values, transposed. Bytes are transposed in pairs, so
  /// with 8 bits the fragment has the even columns first, and then the odd ones.
  __device__ __forceinline__ static void for_each_value_fragment(const Tile& tile, const auto& visit) {
#pragma unroll
    for (int m = 0; m < kColumns / 16; m += 1 + kIsFloat8) {
      uint32_t words[4];
      if constexpr (kIsFloat8) {
        load_fragments<true>(words, tile.at(lane() % 16, 16 * (m + lane() / 16)));
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const uint4 pairs =
              widen_e4m3(uint2{__byte_perm(words[2 * i], 0, 0x3120), __byte_perm(words[2 * i + 1], 0, 0x3120)});
          const uint32_t fragment[] = {pairs.x, pairs.y, pairs.z, pairs.w};
          visit(m + i, fragment);
        }
      } else {
        load_fragments<true>(words, tile.at(lane() / 16 * 8 + lane() % 8, 16 * m + lane() / 8 % 2 * 8));
        visit(m, words);
      }
    }
  }

  const QueryHeads<kDim>& queries_;
  float scale_;
  RunningSoftmax softmax_;
  float sums_[kColumns / 16][4] = {};
};

}  // namespace frit::cuda
