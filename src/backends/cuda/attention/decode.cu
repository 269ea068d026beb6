// Attention for a decoding step, on the tensor cores.
//
// A block owns one token's heads that share a key head, up to eight, and one split of their keys, which are so read
// once. A warp takes 16 keys at a time, or a slice of wide ones, through tiles of its own. Scores have a head in each
// row. The values are summed transposed, with a head in each column, which takes half of the registers. The last split
// to finish combines them all, in a fixed order. An 8-bit cache is widened to f16 on its way from the tile to the
// tensor cores.
#include "core/independent_rows.hpp"
#include "cuda/attention/decode.hpp"
#include "cuda/attention/kv_loader.cuh"
#include "cuda/hopper/instructions.cuh"
#include "cuda/runtime/float8.cuh"
#include "cuda/runtime/prefetch.cuh"

namespace frit::cuda {
namespace {

constexpr int kHeads = 8;
/// More keys keep memory busy, so a prefetch waits until they have come.
constexpr int kFewKeys = 2048;

template <DType kCache>
constexpr DType kMultiplied = kCache == DType::bf16 ? DType::bf16 : DType::f16;

struct Work {
  AttentionView view;
  int groups_per_key_head;
  int groups;
  int splits;
  /// A block of wide heads may have too few threads to combine the splits, which then takes a launch of its own.
  bool are_combined_later;
  /// The keys are too many to be still in the second-level cache at the next step.
  bool streams;
  bool values_are_keys;
  int* arrived;
  /// [groups, splits, kHeads, the kernel's dim of values / 4 + 1]
  float4* partials;
  WeightPrefetch upcoming;
};

/// Four values of one head, summed over some keys. `top` is a power of 2.
struct Sums {
  float top = -kInfinity;
  float total = 0;
  float4 values{};

  /// `part(i)` gives the i-th of `count`.
  template <int kAtOnce>
  __device__ __forceinline__ void add(int count, const auto& part) {
#pragma unroll 1
    for (int first = 0; first < count; first += kAtOnce) {
      Sums others[kAtOnce];
      float highest = top;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) others[i] = part(::min(first + i, count - 1));
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) highest = fmaxf(highest, others[i].top);
      const float shift = highest == -kInfinity ? 0 : highest;
      const Sums before = *this;
      *this = {highest};
      add(before, power_of_two(before.top - shift));
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) add(others[i], first + i < count ? power_of_two(others[i].top - shift) : 0);
    }
  }
  __device__ void add(const Sums& other, float weight) {
    total += weight * other.total;
    values = {values.x + weight * other.values.x, values.y + weight * other.values.y,
              values.z + weight * other.values.z, values.w + weight * other.values.w};
  }
};

template <int kDim>
struct WarpSums {
  /// The padding puts the heads that a warp writes together in different banks.
  float values[kHeads][kDim + 4];
  float2 softmax[kHeads];
};

/// The group's queries in the dtype of the products, and what takes a product with each to a score. A warp owns some
/// heads.
template <int kDim>
struct QueryHeads {
  static constexpr int kWarps = DecodeTiling<kDim>::kWarps;
  static constexpr int kPieces = (kDim + kWarp * kVec8 - 1) / (kWarp * kVec8);
  static constexpr int kEach = (kHeads + kWarps - 1) / kWarps;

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
      if (kHeads % kWarps != 0 && head(i) >= kHeads) break;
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

  uint16_t values[kHeads][kDim + kVec8];
  float scales[kHeads];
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
        load_fragments<false>(keys, &tile[8 * n + lane() % 8][32 * j + lane() / 8 * 8]);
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
      load_fragments<false>(codes, &tile[lane() % 16][32 * j + lane() / 16 * 16]);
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
        load_fragments<true>(words, &tile[lane() % 16][16 * (m + lane() / 16)]);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const uint4 pairs =
              widen_e4m3(uint2{__byte_perm(words[2 * i], 0, 0x3120), __byte_perm(words[2 * i + 1], 0, 0x3120)});
          const uint32_t fragment[] = {pairs.x, pairs.y, pairs.z, pairs.w};
          visit(m + i, fragment);
        }
      } else {
        load_fragments<true>(words, &tile[lane() / 16 * 8 + lane() % 8][16 * m + lane() / 8 % 2 * 8]);
        visit(m, words);
      }
    }
  }

  const QueryHeads<kDim>& queries_;
  float scale_;
  RunningSoftmax softmax_;
  float sums_[kColumns / 16][4] = {};
};

template <DType kDType, int kDim>
struct BlockMemory {
  union {
    WarpTiles<kDType, kDim> tiles;
    WarpSums<DecodeTiling<kDim>::kColumns> sums;
  } of_warps[DecodeTiling<kDim>::kWarps];
  QueryHeads<kDim> queries;
};

__device__ HeadGroup find_group(const Work& work, unsigned number) {
  const AttentionView& a = work.view;
  const unsigned per_token = a.kv_heads() * work.groups_per_key_head;
  const unsigned row = number / per_token;
  const int kv_head = number % per_token / work.groups_per_key_head;
  const int before = number % work.groups_per_key_head * kHeads;
  return {int(row / unsigned(a.tokens)), int(row % unsigned(a.tokens)), kv_head, kv_head * a.group_size + before,
          ::min(kHeads, a.group_size - before)};
}

__device__ void write_sums(const AttentionView& a, const HeadGroup& group, int head, int quad, const Sums& sums) {
  if (4 * quad >= a.value_dim) return;
  const float total = sums.total + a.sink_weight(group.first_head + head, sums.top * (1 / kLog2E));
  const float scale = sums.total == 0 ? 0 : __fdividef(1, total);
  const float4 result{sums.values.x * scale, sums.values.y * scale, sums.values.z * scale, sums.values.w * scale};
  const Floats y = a.y.at(group.sequence, group.token, group.first_head + head) + 4 * quad;
  if (y.dtype == DType::f32) kernels::store(y.data, result);
  if (y.dtype != DType::f32)
    kernels::store(y.data, uint2{narrow_pair(y.dtype, result.x, result.y), narrow_pair(y.dtype, result.z, result.w)});
}

/// The sums of one group's splits, in memory. A head's values are followed by its softmax, and how many splits there
/// are.
template <int kDim>
struct Partials {
  static constexpr int kQuads = DecodeTiling<kDim>::kValueDim / 4;
  static constexpr int kAtOnce = 16;

  __device__ float4* of(int split, int head) const {
    return work.partials + ((number * work.splits + split) * kHeads + head) * (kQuads + 1);
  }
  __device__ __forceinline__ void combine(const HeadGroup& group, int head, int quad, int splits) const {
    Sums sums;
    sums.add<kAtOnce>(splits, [&](int split) {
      const float2 softmax = __ldcg(reinterpret_cast<const float2*>(of(split, head) + kQuads));
      return Sums{softmax.x, softmax.y, __ldcg(of(split, head) + quad)};
    });
    write_sums(work.view, group, head, quad, sums);
  }

  const Work& work;
  int number;
};

/// Adds up the warps' sums, and in the last split to get here those of all splits. A thread owns four values at a time.
template <DType kDType, int kDim>
__device__ __forceinline__ void finish(const Work& work, const HeadGroup& group,
                                       const BlockMemory<kDType, kDim>& memory, int active) {
  using Tiling = DecodeTiling<kDim>;
  constexpr int kSliceQuads = Tiling::kColumns / 4;
  const Partials<kDim> partials{work, int(blockIdx.x % work.groups)};
  const bool is_alone = (work.are_combined_later ? work.splits : active) == 1;
  const auto for_each_quad = [&](const auto& visit) {
#pragma unroll 1
    for (int i = threadIdx.x; i < group.heads * partials.kQuads; i += Tiling::kWarps * kWarp)
      visit(i / partials.kQuads, i % partials.kQuads);
  };
  for_each_quad([&](int head, int quad) {
    Sums sums;
    sums.add<Tiling::kTeams>(Tiling::kTeams, [&](int team) {
      const auto& theirs = memory.of_warps[team * Tiling::kSlices + quad / kSliceQuads].sums;
      return Sums{theirs.softmax[head].x, theirs.softmax[head].y,
                  reinterpret_cast<const float4*>(theirs.values[head])[quad % kSliceQuads]};
    });
    if (is_alone) return write_sums(work.view, group, head, quad, sums);
    float4* own = partials.of(blockIdx.x / work.groups, head);
    own[quad] = sums.values;
    if (quad == 0) own[partials.kQuads] = {sums.top, sums.total, __int_as_float(active)};
  });
  if (is_alone || work.are_combined_later) return;
  __syncthreads();
  if (!__syncthreads_or(threadIdx.x == 0 && arrive(work.arrived + partials.number) == active - 1)) return;
  if (threadIdx.x == 0) work.arrived[partials.number] = 0;
  for_each_quad([&](int head, int quad) { partials.combine(group, head, quad, active); });
}

/// A block owns one head of a group, and a thread four of its values.
template <int kDim>
__global__ void combine_splits(const __grid_constant__ Work work) {
  const Partials<kDim> partials{work, int(blockIdx.x / kHeads)};
  const HeadGroup group = find_group(work, partials.number);
  const int head = blockIdx.x % kHeads;
  wait_for_previous_grid();
  if (partials.number < work.groups && head < group.heads)
    partials.combine(group, head, threadIdx.x, __float_as_int(partials.of(0, head)[partials.kQuads].z));
}

template <DType kDType, int kDim>
__global__ __launch_bounds__(kMostDecodeWarps* kWarp, 2) void attend_heads(const __grid_constant__ Work work) {
  extern __shared__ int4 storage[];
  auto& memory = *reinterpret_cast<BlockMemory<kDType, kDim>*>(storage);
  auto& own = memory.of_warps[threadIdx.x / kWarp];
  const int split = blockIdx.x / work.groups;
  const HeadGroup group = find_group(work, blockIdx.x % work.groups);
  trigger_next_launch();
  warm_up(work);
  KeyFeed<kDType, kDim> feed(work.view, group, split, work.splits, work.values_are_keys, own.tiles,
                             cache_policy(work.streams));
  const auto& share = feed.share();
  const bool has_few_keys = share.range.last - share.range.first <= kFewKeys;
  if (has_few_keys) ask_for(work.upcoming);
  grid_dependency_sync();
  if (split >= work.splits) return;

  const auto queries = QueryHeads<kDim>::load(work.view, group);
  feed.begin();
  if (split >= share.splits) return;
  memory.queries.template put<kMultiplied<kDType>>(work.view, queries);
  __syncthreads();
  WarpAttention<kDType, kDim> attention(memory.queries);
  feed.for_each_tile(
      [&](const auto& tile, int first) { return attention.meet_keys(tile, first, share.range, work.view.softcap); },
      [&](const auto& tile, const auto& weights) { attention.meet_values(tile, weights); });
  if (!has_few_keys) ask_for(work.upcoming);
  if (share.misses_last_turn()) attention.sit_out_turn();
  attention.publish(own.sums);
  __syncthreads();
  finish(work, group, memory, share.splits);
}

/// For `groups` blocks in each split.
int most_splits(const kernels::AttentionCall& call, int groups, int multiprocessors, int dim) {
  constexpr int64_t kManyKeys = 16384;
  const int64_t rows = call.sizes.rows();
  if (groups > LaunchTarget::kCounters) return 1;
  if (rows <= kIndependentRows) {
    // The widest heads have too few keys on their way in one block. A few tokens split their keys as one would, so that
    // their sums do not depend on each other.
    const int blocks = multiprocessors * (dim == kWidestHead && call.capacity() > kManyKeys ? 2 : 1);
    return std::max<int64_t>(1, blocks / (call.page_table ? groups / rows : groups));
  }
  // Wide heads have few groups, whose last round of blocks would leave memory idle.
  const int round = 2 * multiprocessors;
  const bool fills_rounds = 10 * groups >= 9 * round_up(groups, round);
  return std::max(1, (dim <= 128 || fills_rounds ? multiprocessors : 3 * round) / groups);
}

template <int kDim>
void plan_with_dim(const kernels::AttentionCall& call, PlanBuilder& plan, int groups_per_key_head, int groups) {
  using Tiling = DecodeTiling<kDim>;
  const Gpu& gpu = Gpu::of(plan);
  const int multiprocessors = std::min(gpu.multiprocessors(), LaunchTarget::kCounters);
  const int64_t rows = call.sizes.rows();
  const int splits = std::clamp<int64_t>(ceil_div(call.capacity(), Tiling::kBlockKeys), 1,
                                         most_splits(call, groups, multiprocessors, kDim));
  constexpr int kMostRounds = 2;
  const int64_t rounds =
      ceil_div(std::min(kHeads, call.sizes.group_size) * Partials<kDim>::kQuads, Tiling::kWarps * kWarp) *
      ceil_div(splits, Partials<kDim>::kAtOnce);
  const bool are_combined_later = kDim > 128 && splits > 1 && rounds > kMostRounds;
  const Tensor partials = plan.temporary({splits > 1 ? groups * splits : 0, kHeads, Tiling::kValueDim + 4}, DType::f32);
  const DType dtype = call.keys.dtype();
  const auto kernel = dtype == DType::f16    ? attend_heads<DType::f16, kDim>
                      : dtype == DType::bf16 ? attend_heads<DType::bf16, kDim>
                                             : attend_heads<DType::f8_e4m3, kDim>;
  const int shared_bytes =
      is_float8(dtype) ? sizeof(BlockMemory<DType::f8_e4m3, kDim>) : sizeof(BlockMemory<DType::f16, kDim>);
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), shared_bytes);
  // A block on every multiprocessor, idle or not, leaves each of them room for just one of the next launch.
  const Grid grid{.blocks = std::max(groups * splits, multiprocessors),
                  .threads = Tiling::kWarps * kWarp,
                  .shared_bytes = shared_bytes,
                  .is_even = rows == 1 && groups * splits <= multiprocessors,
                  .is_long = true};
  constexpr int64_t kMostKeptValues = 1 << 19;
  const bool streams = call.capacity() * call.sizes.sequences * call.sizes.kv_heads() * kDim > kMostKeptValues;
  plan.launch([=](const Run& run) {
    const bool values_are_keys = run.data(call.keys) == run.data(call.values) &&
                                 call.sizes.value_dim <= call.sizes.dim &&
                                 std::ranges::equal(call.keys.byte_strides(), call.values.byte_strides());
    const Work work{call.bind(run),
                    groups_per_key_head,
                    groups,
                    splits,
                    are_combined_later,
                    streams,
                    values_are_keys,
                    LaunchTarget::of(run).counters,
                    run.data<float4>(partials),
                    WeightPrefetch::after(run, WeightPrefetch::kBesideMixer)};
    launch(run, kernel, grid, work);
    if constexpr (kDim > 128) {
      const Grid heads{.blocks = groups * kHeads, .threads = Partials<kDim>::kQuads, .may_be_padded = true};
      if (are_combined_later) launch(run, combine_splits<kDim>, heads, work);
    }
  });
}

}  // namespace

bool plan_attention_heads(const kernels::AttentionCall& call, PlanBuilder& plan) {
  constexpr int64_t kMaxExtent = 1 << 26;
  const AttentionView& sizes = call.sizes;
  if (call.keys.dtype() == DType::f32 || call.mask || sizes.is_flat || !has_whole_pieces(call)) return false;
  if (sizes.dim > kWidestHead || sizes.value_dim > DecodeTiling<kWidestHead>::kValueDim) return false;
  // A warp's keys must lie in one page.
  if (call.page_table && call.keys.size(2) % kWarpKeys != 0) return false;
  const int groups_per_key_head = ceil_div(sizes.group_size, kHeads);
  const int64_t groups = sizes.rows() * sizes.kv_heads() * groups_per_key_head;
  if (std::max({groups, call.capacity(), std::abs(call.keys.stride(2)), std::abs(call.values.stride(2))}) > kMaxExtent)
    return false;
  const int widest = std::max(sizes.dim, sizes.value_dim);
  const auto planner = widest <= 64    ? plan_with_dim<64>
                       : widest <= 128 ? plan_with_dim<128>
                       : widest <= 256 ? plan_with_dim<256>
                                       : plan_with_dim<kWidestHead>;
  planner(call, plan, groups_per_key_head, groups);
  return true;
}

}  // namespace frit::cuda
