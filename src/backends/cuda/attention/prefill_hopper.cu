// Attention for many queries on Hopper.
//
// A block takes 128 queries of one key head at a time, which two warpgroups hold in registers. A third gives up most of
// its registers to them, and has the copy engine fill rings of keys and of values, 128 at a time. A warpgroup turns one
// tile's scores into weights while the tensor cores add up the values of the tile before, and the two take turns to
// start their products, so that one's exponentials run beside the other's products. Heads of 256 leave registers for
// only 64 keys at a time, and none for the queries, which then lie in shared memory.
#include "cuda/attention/prefill_hopper.hpp"
#include "cuda/attention/query_rows.cuh"
#include "cuda/hopper/ring.cuh"

namespace frit::cuda {
namespace {

constexpr int kMultipliers = 2 * kWarpgroup;
constexpr int kThreads = kMultipliers + kWarpgroup;
constexpr int kTileQueries = 128;

/// A tile is stored as slabs of 64 columns.
template <int kDim>
struct Tiling {
  static constexpr bool kIsWide = kDim > 128;
  static constexpr int kKeys = kIsWide ? 64 : 128;
  static constexpr int kSlots = kIsWide ? 2 : 3;
  static constexpr int kSlabBytes = kKeys * 2 * kTileDepth;
  static constexpr int kSlotBytes = kDim / kTileDepth * kSlabBytes;
  /// A warpgroup's queries take as much as a slot.
  static constexpr int kSharedBytes = (2 * kSlots + (kIsWide ? 2 : 0)) * kSlotBytes + kSwizzleBytes;
};

struct Work {
  CUtensorMap keys;
  CUtensorMap values;
  AttentionView view;
  unsigned tiles;
};

/// The keys that any of the block's queries sees. Each warp works it out for itself.
__device__ KeyRange keys_of_block(const AttentionView& a, const QueryTile& tile) {
  const int64_t last = ::min(tile.end_token - 1, quotient(tile.first + kTileQueries - 1, a.group_size));
  KeyRange keys;
  for (int64_t token = quotient(tile.first, a.group_size) + threadIdx.x % kWarp; token <= last; token += kWarp) {
    keys = keys.join(a.range(tile.sequence, token));
  }
  keys = reduce_lanes(keys, [](KeyRange x, KeyRange y) { return x.join(y); });
  // This tells the compiler that the loop over the keys is the same in all lanes.
  return {__shfl_sync(kAllLanes, keys.first, 0), __shfl_sync(kAllLanes, keys.last, 0)};
}

/// Calls `body` for each of the block's tiles. Blocks take them in alternating order, which evens out their keys.
__device__ __forceinline__ void for_each_tile(const Work& work, const auto& body) {
#pragma unroll 1
  for (unsigned round = 0;; ++round) {
    const unsigned number = round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
    if (number >= work.tiles) return;
    const QueryTile tile = tile_at(work.view, number, kTileQueries);
    body(tile, keys_of_block(work.view, tile));
  }
}

__device__ void ask_for_queries(const AttentionView& a, const QueryTile& tile) {
#pragma unroll 1
  for (int64_t number = tile.first + lane(); number < tile.first + kTileQueries; number += kWarp) {
    const int64_t token = quotient(number, a.group_size);
    const Floats q = a.q.at(tile.sequence, token, tile.kv_head * a.group_size + (number - token * a.group_size));
    if (token < tile.end_token) prefetch(q.data, a.dim * kernels::float_bytes(q.dtype));
  }
}

template <int kDim>
__device__ void feed(const Work& work, const QueryTile& tile, KeyRange range, Ring& keys, Ring& values) {
  constexpr int kTileKeys = Tiling<kDim>::kKeys;
  constexpr int kSlabBytes = Tiling<kDim>::kSlabBytes;
  for (int first = range.first / kTileKeys * kTileKeys; first < range.last; first += kTileKeys) {
    // Page -1 lies outside the tensor map, and so reads as zeros.
    const kernels::Slot slot = work.view.paging.find(tile.sequence, first);
    const auto fill = [&](Ring& ring, const CUtensorMap& cache) {
      const auto [to, filled] = ring.await_room();
      filled.arrive_expecting(kDim / kTileDepth * kSlabBytes);
      for (int slab = 0; slab < kDim / kTileDepth; ++slab) {
        copy_tile(to + slab * kSlabBytes, cache, slot.page, tile.kv_head, slot.index, slab * kTileDepth, filled);
      }
    };
    fill(keys, work.keys);
    fill(values, work.values);
  }
}

__device__ int warpgroup() { return threadIdx.x / kWarpgroup; }
__device__ void await_turn() { meet_threads<kMultipliers>(1 + warpgroup()); }
__device__ void pass_turn() { arrive_with_threads<kMultipliers>(2 - warpgroup()); }

template <DType kDType, int kDim>
class Queries : public QueryRows<kDType, kDim> {
  static constexpr int kTileKeys = Tiling<kDim>::kKeys;
  static constexpr int kSlabBytes = Tiling<kDim>::kSlabBytes;

 public:
  using QueryRows<kDType, kDim>::QueryRows;

  __device__ __forceinline__ void meet(KeyRange range, Ring& keys, Ring& values) {
    int first = range.first / kTileKeys * kTileKeys;
    if constexpr (Tiling<kDim>::kIsWide) store_queries();
    const std::byte* key_tile = keys.await_data();
    await_turn();
    start_scores(key_tile);
    pass_turn();
    await_products<0>();
    keys.release();
    soften(first);
    keep_weights();
#pragma unroll 1
    for (; first + kTileKeys < range.last; first += kTileKeys) {
      const std::byte* value_tile = await_values(values, first, range);
      key_tile = keys.await_data();
      await_turn();
      start_scores(key_tile);
      start_sums(value_tile);
      pass_turn();
      await_products<1>();
      keys.release();
      const float2 factors = soften(first + kTileKeys);
      pin(scores_);
      await_products<0>();
      pin(this->sums_);
      values.release();
#pragma unroll
      for (int i = 0; i < kDim / 2; ++i) this->sums_[i / 4][i % 4] *= i % 4 < 2 ? factors.x : factors.y;
      keep_weights();
    }
    start_sums(await_values(values, first, range));
    await_products<0>();
    pin(this->sums_);
    values.release();
  }

 private:
  __device__ static std::byte* query_tile() {
    return tile_memory() + (2 * Tiling<kDim>::kSlots + warpgroup()) * Tiling<kDim>::kSlotBytes;
  }

  __device__ __forceinline__ void store_queries() const {
    meet_threads<kWarpgroup>(3 + warpgroup());
    std::byte* row =
        query_tile() + (threadIdx.x % kWarpgroup / kWarp * 16 + lane() / 4) * 2 * kTileDepth + lane() % 4 * 4;
#pragma unroll
    for (int i = 0; i < kDim / 4; ++i) {
      const int piece = i / 2;
      kernels::store(row + piece / 8 * kSlabBytes + i % 2 * kSwizzleBytes + (piece % 8 ^ lane() / 4) * 16,
                     this->q_[i / 4][i % 4]);
    }
    publish_to_tensor_cores();
    meet_threads<kWarpgroup>(3 + warpgroup());
  }

  /// A value that no query sees may hold NaN, which a weight of 0 would not remove. Both warpgroups clear them all.
  __device__ static const std::byte* await_values(Ring& values, int first, KeyRange range) {
    auto* tile = reinterpret_cast<uint4*>(values.await_data());
    if (first < range.first || first + kTileKeys > range.last) {
      constexpr int kRowPieces = kTileDepth / kVec8;
#pragma unroll 1
      for (int i = threadIdx.x % kWarpgroup; i < kTileKeys * kDim / kVec8; i += kWarpgroup) {
        if (!range.contains(first + i / kRowPieces % kTileKeys)) tile[i] = {};
      }
      publish_to_tensor_cores();
      meet_threads<kWarpgroup>(3 + warpgroup());
    }
    return reinterpret_cast<const std::byte*>(tile);
  }

  __device__ __forceinline__ void start_scores(const std::byte* keys) {
    const uint64_t tile = tile_descriptor(keys);
    begin_products();
    const auto multiply = [&]<Product kForm>(int k) {
      const int bytes = k / 4 * kSlabBytes + k % 4 * 32;
      if constexpr (Tiling<kDim>::kIsWide) {
        multiply_add<kDType, kForm>(scores_, further(tile_descriptor(query_tile()), bytes), further(tile, bytes));
      } else {
        multiply_add<kDType, kForm>(scores_, this->q_[k], further(tile, bytes));
      }
    };
    multiply.template operator()<Product::first>(0);
#pragma unroll
    for (int k = 1; k < kDim / 16; ++k) multiply.template operator()<Product::further>(k);
    commit_products();
  }

  __device__ __forceinline__ void start_sums(const std::byte* values) {
    const uint64_t tile = tile_descriptor(values, kSlabBytes);
    begin_products();
#pragma unroll
    for (int k = 0; k < kTileKeys / 16; ++k) {
      multiply_add<kDType, Product::transposed>(this->sums_, weights_[k], further(tile, 2 * k * kSwizzleBytes));
    }
    commit_products();
  }

  /// Turns products into weights, and gives the factor of each row's earlier sums.
  __device__ __forceinline__ float2 soften(int first) {
    pin(scores_);
    const float cap = this->a_.softcap;
    if (cap != 0) {
#pragma unroll
      for (int i = 0; i < kTileKeys / 2; ++i)
        scores_[i / 4][i % 4] = capped(scores_[i / 4][i % 4] * this->rows_[i % 4 / 2].scale, cap);
    }
    float factors[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      QueryRow& row = this->rows_[r];
      if (row.keys.first > first || row.keys.last < first + kTileKeys) {
        const int before = first + threadIdx.x % 4 * 2 - row.keys.first;
        const unsigned count = row.keys.last - row.keys.first;
#pragma unroll
        for (int i = 0; i < kTileKeys / 4; ++i) {
          if (unsigned(before + i / 2 * 8 + i % 2) >= count) scores_[i / 2][2 * r + i % 2] = -kInfinity;
        }
      }
    }
#pragma unroll
    for (int r = 0; r < 2; ++r)
      factors[r] = this->rows_[r].soften(scores_, r, (cap != 0 ? 1 : this->rows_[r].scale) * kLog2E);
    return {factors[0], factors[1]};
  }

  __device__ __forceinline__ void keep_weights() {
#pragma unroll
    for (int k = 0; k < kTileKeys / 16; ++k) as_left_operand<kDType>(scores_, k, weights_[k]);
    pin(weights_);
    pin(this->sums_);
  }

  float scores_[kTileKeys / 8][4];
  uint32_t weights_[kTileKeys / 16][4];
};

template <DType kDType, int kDim>
__global__ __launch_bounds__(kThreads, 1) void attend_tile(const __grid_constant__ Work work) {
  __shared__ RingBarriers barriers[2];
  using Sizes = Tiling<kDim>;
  Ring keys(barriers[0], tile_memory(), Sizes::kSlotBytes, Sizes::kSlots);
  Ring values(barriers[1], tile_memory() + Sizes::kSlots * Sizes::kSlotBytes, Sizes::kSlotBytes, Sizes::kSlots);
  for (RingBarriers& each : barriers) each.initialise(kMultipliers / kWarp);
  __syncthreads();
  wait_for_previous_grid();
  if (blockIdx.x == 0) work.view.check_starts(threadIdx.x, kThreads);
  if (warp_number() >= kMultipliers / kWarp) {
    keep_registers<40>();
    if (warp_number() > kMultipliers / kWarp) return;
    for_each_tile(work, [&](const QueryTile& tile, KeyRange range) {
      ask_for_queries(work.view, tile);
      if (lane() == 0) feed<kDim>(work, tile, range, keys, values);
      __syncwarp();
    });
  } else {
    claim_registers<232>();
    if (warpgroup() == 1) pass_turn();
    for_each_tile(work, [&](const QueryTile& tile, KeyRange range) {
      Queries<kDType, kDim> queries(work.view, tile);
      if (range.first < range.last) queries.meet(range, keys, values);
      queries.write(work.view.softcap != 0);
    });
    if (warpgroup() == 0) await_turn();
  }
}

template <int kDim>
void plan_with_dim(const kernels::AttentionCall& call, PlanBuilder& plan, unsigned tiles) {
  constexpr int kSharedBytes = Tiling<kDim>::kSharedBytes;
  constexpr int kTileKeys = Tiling<kDim>::kKeys;
  const auto kernel = call.keys.dtype() == DType::f16 ? attend_tile<DType::f16, kDim> : attend_tile<DType::bf16, kDim>;
  Gpu::of(plan).allow_shared_memory(reinterpret_cast<const void*>(kernel), kSharedBytes);
  const Grid grid{std::min<int64_t>(tiles, Gpu::of(plan).multiprocessors()), kThreads, kSharedBytes};
  plan.launch([=](const Run& run) {
    launch(run, kernel, grid,
           {map_of(run, call.keys, kTileKeys), map_of(run, call.values, kTileKeys), call.bind(run), tiles});
  });
}

}  // namespace

bool plan_attention_ring(const kernels::AttentionCall& call, PlanBuilder& plan) {
  constexpr int kLeastTokens = 32;
  const AttentionView& sizes = call.sizes;
  const int widest = std::max(sizes.dim, sizes.value_dim);
  const int64_t tiles = sizes.kv_heads() * sizes.tile_count(kTileQueries);
  constexpr int kTileKeys = Tiling<128>::kKeys;
  if (!Gpu::of(plan).is_hopper() || call.keys.dtype() == DType::f32 || sizes.tokens < kLeastTokens || widest > 256)
    return false;
  // A tile must lie in one page, and no key may be unseen between others that are seen.
  if (call.mask || (call.page_table && (call.keys.size(2) % kTileKeys != 0 || sizes.window > 0))) return false;
  if (!(sizes.scale > 0) || tiles > INT32_MAX || call.capacity() > INT32_MAX - kTileKeys) return false;
  if (!is_walkable(call.keys) || !is_walkable(call.values)) return false;
  const auto planner = widest <= 64 ? plan_with_dim<64> : widest <= 128 ? plan_with_dim<128> : plan_with_dim<256>;
  planner(call, plan, tiles);
  return true;
}

}  // namespace frit::cuda
