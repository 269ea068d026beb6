// Attention for many queries on Hopper.
//
// A block takes 128 queries of one key head at a time, which two warpgroups hold in registers. A third gives up most of
// its registers to them, and has the copy engine fill rings of keys and of values, 128 at a time. It also has the
// next queries copied into shared memory meanwhile. A warpgroup turns one
// tile's scores into weights while the tensor cores add up the values of the tile before, and the two take turns to
// start their products, so that one's exponentials run beside the other's products. Heads of 256 leave registers for
// only 64 keys at a time, and none for the queries, which then lie in shared memory. Wider heads leave room for only
// 64 queries and one tile of each: both warpgroups have the same scores, and each sums half of the values' columns.
// An 8-bit cache takes the kernel for f16, whose third warpgroup then fills the rings itself, widening as it goes.
#include "cuda/attention/prefill_hopper.hpp"
#include "cuda/attention/prefill_jobs.cuh"
#include "cuda/hopper/ring.cuh"
#include "cuda/runtime/float8.cuh"

namespace frit::cuda {
namespace {

constexpr int kMultipliers = 2 * kWarpgroup;
constexpr int kThreads = kMultipliers + kWarpgroup;
constexpr int kGroupQueries = 64;
constexpr int kMostValues = 512;

/// A tile is stored as slabs of 64 columns.
template <int kDim>
struct Tiling {
  static constexpr bool kIsWide = kDim > 128;
  static constexpr bool kSharesQueries = kDim > 256;
  static constexpr int kQueries = kSharesQueries ? kGroupQueries : 2 * kGroupQueries;
  static constexpr int kKeys = kIsWide ? 64 : 128;
  static constexpr int kValueDim = std::min(kDim, kMostValues);
  static constexpr int kSummedDim = kSharesQueries ? kValueDim / 2 : kValueDim;
  static constexpr int kSlots = kSharesQueries ? 1 : kDim > 64 ? 2 : 3;
  static constexpr int kSlabBytes = kKeys * 2 * kTileDepth;
  static constexpr int kKeyBytes = kDim / kTileDepth * kSlabBytes;
  static constexpr int kValueBytes = kValueDim / kTileDepth * kSlabBytes;
  static constexpr int kRingBytes = kSlots * (kKeyBytes + kValueBytes);
  /// Queries that wait in their own dtype lie so many values apart, which puts a fragment's rows in different banks.
  static constexpr int kQueryPitch = kDim + kVec8;
  /// A warpgroup's wide queries take as much as a tile of keys.
  static constexpr int kQueryBytes =
      kIsWide ? kQueries / kGroupQueries * kKeyBytes : kQueries * kQueryPitch * sizeof(float);
  static constexpr int kSharedBytes = kRingBytes + kQueryBytes + kSwizzleBytes;

  __device__ static Floats waiting_query(const AttentionView& a, int index) {
    return Floats{tile_memory() + kRingBytes, a.q.first.dtype} + index * kQueryPitch;
  }
};

struct Work {
  CUtensorMap keys;
  CUtensorMap values;
  AttentionView view;
  TileOrder order;
};

/// A warp posts a job, once the one before has been read. Its queries come with it, or if they are wide into the cache.
template <int kDim>
__device__ __forceinline__ void post(const AttentionView& a, const Job& job, Ring& jobs) {
  using Sizes = Tiling<kDim>;
  const auto [place, filled] = jobs.await_room();
  const int64_t left = job.is_first || job.is_end ? 0 : job.tile.end_token * a.group_size - job.tile.first;
  const int count = ::max(::min(left, int64_t{Sizes::kQueries}), int64_t{0});
  const int bytes = a.dim * kernels::float_bytes(a.q.first.dtype);
  __syncwarp();
  if (lane() == 0) {
    *reinterpret_cast<Job*>(place) = job;
    filled.arrive_expecting(Sizes::kIsWide ? 0 : count * bytes);
  }
  __syncwarp();
#pragma unroll 1
  for (int index = lane(); index < count; index += kWarp) {
    const QueryRow row = query_row(a, job.tile, index);
    const std::byte* q = a.q.at(job.tile.sequence, row.token, row.head).data;
    if (Sizes::kIsWide) prefetch(q, bytes);
    if (!Sizes::kIsWide) copy_bytes(Sizes::waiting_query(a, index).data, q, bytes, filled);
  }
  __syncwarp();
}

/// The warp has to release it. The lane that does so reads it for all, which also tells the compiler that they agree.
__device__ __forceinline__ Job await_job(Ring& jobs) {
  const auto* posted = reinterpret_cast<const uint32_t*>(jobs.await_data());
  uint32_t words[sizeof(Job) / sizeof(uint32_t)] = {};
#pragma unroll
  for (int i = 0; i < std::size(words); ++i) words[i] = __shfl_sync(kAllLanes, lane() == 0 ? posted[i] : 0, 0);
  Job job;
  memcpy(&job, words, sizeof job);
  return job;
}

template <int kDim>
__device__ void feed(const Work& work, const QueryTile& tile, KeyRange range, Ring& keys, Ring& values) {
  constexpr int kTileKeys = Tiling<kDim>::kKeys;
  constexpr int kSlabBytes = Tiling<kDim>::kSlabBytes;
  for (int first = range.first / kTileKeys * kTileKeys; first < range.last; first += kTileKeys) {
    // Page -1 lies outside the tensor map, and so reads as zeros.
    const kernels::Slot slot = work.view.paging.find(tile.sequence, first);
    const auto fill = [&](Ring& ring, const CUtensorMap& cache, int slabs) {
      const auto [to, filled] = ring.await_room();
      filled.arrive_expecting(slabs * kSlabBytes);
      for (int slab = 0; slab < slabs; ++slab) {
        copy_tile(to + slab * kSlabBytes, cache, slot.page, tile.kv_head, slot.index, slab * kTileDepth, filled);
      }
    };
    fill(keys, work.keys, kDim / kTileDepth);
    fill(values, work.values, Tiling<kDim>::kValueDim / kTileDepth);
  }
}

/// Fills a slot with `kColumns` of a tile of e4m3, as the copy engine would with f16. A thread owns 16 columns of some
/// keys, and has few registers to hold them on their way.
template <int kTileKeys, int kColumns>
__device__ __forceinline__ void fill_widened(Ring& ring, const kernels::Cache& cache, kernels::Slot slot, int kv_head,
                                             int dim) {
  constexpr int kAtOnce = 4;
  constexpr int kRowLanes = kTileDepth / 16;
  constexpr int kKeysApart = kWarpgroup / kRowLanes;
  constexpr int kSlabPasses = kTileKeys / kKeysApart;
  constexpr int kPasses = kColumns / kTileDepth * kSlabPasses;
  constexpr int kBarrier = 5;
  const int key = threadIdx.x % kWarpgroup / kRowLanes;
  const int column = threadIdx.x % kRowLanes * 16;
  const std::byte* from = cache.at({slot.page, slot.index + key}, kv_head).data + column;
  const int columns_left = slot.page >= 0 ? dim - column : 0;
  const auto [to, filled] = ring.await_room();
#pragma unroll 1
  for (int first = 0; first < kPasses; first += kAtOnce) {
    uint4 codes[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int at = (first / kSlabPasses + i / kSlabPasses) * kTileDepth;
      if (at < columns_left)
        codes[i] = __ldcg(reinterpret_cast<const uint4*>(from + i % kSlabPasses * kKeysApart * cache.slot_stride + at));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (kPasses % kAtOnce != 0 && first + i >= kPasses) break;
      auto* row = reinterpret_cast<uint4*>(to + ((first + i) * kKeysApart + key) * 2 * kTileDepth);
      row[column / kVec8 ^ key % 8] = widen_e4m3(uint2{codes[i].x, codes[i].y});
      row[(column / kVec8 + 1) ^ key % 8] = widen_e4m3(uint2{codes[i].z, codes[i].w});
    }
  }
  publish_to_tensor_cores();
  meet_threads<kWarpgroup>(kBarrier);
  if (threadIdx.x == kMultipliers) filled.arrive();
}

template <int kDim>
__device__ __forceinline__ void feed_widened(const AttentionView& a, const QueryTile& tile, KeyRange range, Ring& keys,
                                             Ring& values) {
  constexpr int kTileKeys = Tiling<kDim>::kKeys;
#pragma unroll 1
  for (int first = range.first / kTileKeys * kTileKeys; first < range.last; first += kTileKeys) {
    const kernels::Slot slot = a.paging.find(tile.sequence, first);
    fill_widened<kTileKeys, kDim>(keys, a.keys, slot, tile.kv_head, a.dim);
    fill_widened<kTileKeys, Tiling<kDim>::kValueDim>(values, a.values, slot, tile.kv_head, a.value_dim);
  }
}

__device__ int warpgroup() { return threadIdx.x / kWarpgroup; }

/// With one slot for each ring, the warpgroups go in step instead.
template <int kDim>
struct Turns {
  __device__ static void await() {
    if (!Tiling<kDim>::kSharesQueries) meet_threads<kMultipliers>(1 + warpgroup());
  }
  __device__ static void pass() {
    if (!Tiling<kDim>::kSharesQueries) arrive_with_threads<kMultipliers>(2 - warpgroup());
  }
};

template <DType kDType, int kDim>
class Queries : public QueryRows<Tiling<kDim>::kSummedDim> {
  using Sizes = Tiling<kDim>;
  static constexpr int kTileKeys = Sizes::kKeys;
  static constexpr int kSlabBytes = Sizes::kSlabBytes;

 public:
  __device__ __forceinline__ Queries(const AttentionView& a, const Job& job, Ring& jobs)
      : QueryRows<Sizes::kSummedDim>(a, job.tile, threadIdx.x / kWarp % (Sizes::kQueries / 16)) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (index_of(r) >= job.most_queries) this->rows_[r].token = -1;
    }
    if constexpr (Sizes::kIsWide) {
      jobs.release();
      store_queries(job.tile);
    } else {
      this->template load_queries<kDType>(q_, [&](int r) {
        if (job.is_first) return a.q.at(job.tile.sequence, this->rows_[r].token, this->rows_[r].head);
        return Sizes::waiting_query(a, index_of(r));
      });
      pin(q_);
      jobs.release();
    }
  }

  __device__ static int first_column() { return Sizes::kSharesQueries ? warpgroup() * Sizes::kSummedDim : 0; }

  __device__ __forceinline__ void meet(KeyRange range, Ring& keys, Ring& values) {
    int first = range.first / kTileKeys * kTileKeys;
    const std::byte* key_tile = keys.await_data();
    Turns<kDim>::await();
    start_scores(key_tile);
    Turns<kDim>::pass();
    await_products<0>();
    keys.release();
    soften(first);
    keep_weights();
#pragma unroll 1
    for (; first + kTileKeys < range.last; first += kTileKeys) {
      const std::byte* value_tile = await_values(values, first, range);
      key_tile = keys.await_data();
      Turns<kDim>::await();
      start_scores(key_tile);
      start_sums(value_tile);
      Turns<kDim>::pass();
      await_products<1>();
      keys.release();
      const float2 factors = soften(first + kTileKeys);
      pin(scores_);
      await_products<0>();
      pin(this->sums_);
      values.release();
#pragma unroll
      for (int i = 0; i < Sizes::kSummedDim / 2; ++i) this->sums_[i / 4][i % 4] *= i % 4 < 2 ? factors.x : factors.y;
      keep_weights();
    }
    start_sums(await_values(values, first, range));
    await_products<0>();
    pin(this->sums_);
    values.release();
  }

 private:
  /// Within the tile, of this thread's row `r`.
  __device__ static int index_of(int r) { return (threadIdx.x / kWarp * 16 + r * 8 + lane() / 4) % Sizes::kQueries; }

  __device__ static std::byte* query_tile() {
    return tile_memory() + Sizes::kRingBytes + (Sizes::kSharesQueries ? 0 : warpgroup() * Sizes::kKeyBytes);
  }

  /// A warp brings some of the queries into shared memory, a few at a time.
  __device__ __forceinline__ void store_queries(const QueryTile& tile) {
    constexpr int kSharers = Sizes::kSharesQueries ? kMultipliers : kWarpgroup;
    constexpr int kEach = Sizes::kQueries * kWarp / kMultipliers;
    constexpr int kPieces = (kDim + kWarp * kVec8 - 1) / (kWarp * kVec8);
    constexpr int kAtOnce = kPieces == 1 ? 8 : 4;
    __shared__ float excesses[Sizes::kQueries];
    const AttentionView& a = this->a_;
    const auto meet_sharers = [] { meet_threads<kSharers>(Sizes::kSharesQueries ? 1 : 3 + warpgroup()); };
    const auto column_of = [](int piece) { return (piece * kWarp + lane()) * kVec8; };
    meet_sharers();
#pragma unroll 1
    for (int first = warp_number() * kEach; first < (warp_number() + 1) * kEach; first += kAtOnce) {
      RawVec8 raw[kAtOnce][kPieces];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const QueryRow row = query_row(a, tile, first + i);
        for (int piece = 0; piece < kPieces; ++piece) {
          if (row.token >= 0 && column_of(piece) < a.dim)
            raw[i][piece] = RawVec8(a.q.at(tile.sequence, row.token, row.head) + column_of(piece));
        }
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        Vec8 vectors[kPieces];
        const float excess = shrink_query<kDType>(raw[i], a.q.first.dtype, kWarp, vectors);
        if (lane() == 0) excesses[first + i] = excess;
        std::byte* row = query_tile() + (first + i) % kGroupQueries * 2 * kTileDepth + (lane() ^ (first + i)) % 8 * 16;
        for (int piece = 0; piece < kPieces; ++piece) {
          if (column_of(piece) < kDim)
            store_vec8({row + column_of(piece) / kTileDepth * kSlabBytes, kDType}, vectors[piece]);
        }
      }
    }
    publish_to_tensor_cores();
    meet_sharers();
    for (int r = 0; r < 2; ++r) this->rows_[r].scale = a.scale * excesses[index_of(r)];
  }

  /// A value that no query sees may hold NaN, which a weight of 0 would not remove. Each warpgroup clears all that it
  /// sums.
  __device__ static const std::byte* await_values(Ring& values, int first, KeyRange range) {
    auto* tile = reinterpret_cast<uint4*>(values.await_data() + first_column() / kTileDepth * kSlabBytes);
    if (first < range.first || first + kTileKeys > range.last) {
      constexpr int kRowPieces = kTileDepth / kVec8;
#pragma unroll 1
      for (int i = threadIdx.x % kWarpgroup; i < kTileKeys * Sizes::kSummedDim / kVec8; i += kWarpgroup) {
        if (!range.contains(first + i / kRowPieces % kTileKeys)) tile[i] = {};
      }
      publish_to_tensor_cores();
      meet_threads<kWarpgroup>(3 + warpgroup());
    }
    return reinterpret_cast<const std::byte*>(tile);
  }

  __device__ __forceinline__ void start_scores(const std::byte* keys) {
    uint64_t tile = tile_descriptor(keys);
    uint64_t queries = tile_descriptor(query_tile());
    // This keeps the compiler from holding every step's descriptors in registers through the caller's loop.
    if (Sizes::kSharesQueries) asm volatile("" : "+l"(tile), "+l"(queries));
    begin_products();
    const auto multiply = [&]<Product kForm>(int k) {
      const int bytes = k / 4 * kSlabBytes + k % 4 * 32;
      if constexpr (Tiling<kDim>::kIsWide) {
        multiply_add<kDType, kForm>(scores_, further(queries, bytes), further(tile, bytes));
      } else {
        multiply_add<kDType, kForm>(scores_, q_[k], further(tile, bytes));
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

  uint32_t q_[Sizes::kIsWide ? 1 : kDim / 16][4];
  float scores_[kTileKeys / 8][4];
  uint32_t weights_[kTileKeys / 16][4];
};

/// The first warp of the third warpgroup makes the jobs, and the second fills the rings. With `widens`, all four do
/// that.
template <int kDim>
__device__ __forceinline__ void supply(const Work& work, bool widens, Ring& jobs, Ring& keys, Ring& values) {
  const int warp = warp_number() - kMultipliers / kWarp;
  if (warp == 0) {
    return make_jobs(work.view, work.order, Tiling<kDim>::kQueries, [&](const Job& job) {
      post<kDim>(work.view, job, jobs);
      if (widens && !job.is_end) feed_widened<kDim>(work.view, job.tile, job.keys, keys, values);
    });
  }
#pragma unroll 1
  while (widens || warp == 1) {
    const Job job = await_job(jobs);
    jobs.release();
    if (job.is_end) return;
    if (widens) feed_widened<kDim>(work.view, job.tile, job.keys, keys, values);
    if (!widens && lane() == 0) feed<kDim>(work, job.tile, job.keys, keys, values);
    __syncwarp();
  }
}

template <DType kDType, int kDim>
__global__ __launch_bounds__(kThreads, 1) void attend_tile(const __grid_constant__ Work work) {
  __shared__ RingBarriers barriers[3];
  __shared__ uint64_t posted[sizeof(Job) / sizeof(uint64_t)];
  using Sizes = Tiling<kDim>;
  const bool widens = kDType == DType::f16 && work.view.keys.first.dtype == DType::f8_e4m3;
  Ring keys(barriers[0], tile_memory(), Sizes::kKeyBytes, Sizes::kSlots);
  Ring values(barriers[1], tile_memory() + Sizes::kSlots * Sizes::kKeyBytes, Sizes::kValueBytes, Sizes::kSlots);
  Ring jobs(barriers[2], reinterpret_cast<std::byte*>(posted), sizeof posted, 1);
  for (int i = 0; i < 2; ++i) barriers[i].initialise(kMultipliers / kWarp);
  barriers[2].initialise(kMultipliers / kWarp + (widens ? 3 : 1));
  __syncthreads();
  wait_for_previous_grid();
  if (blockIdx.x == 0) work.view.check_starts(threadIdx.x, kThreads);
  if (warp_number() >= kMultipliers / kWarp) {
    keep_registers<40>();
    supply<kDim>(work, widens, jobs, keys, values);
  } else {
    claim_registers<232>();
    if (warpgroup() == 1) Turns<kDim>::pass();
#pragma unroll 1
    for (;;) {
      const Job job = await_job(jobs);
      if (job.is_end) break;
      Queries<kDType, kDim> queries(work.view, job, jobs);
      if (job.keys.first < job.keys.last) queries.meet(job.keys, keys, values);
      queries.write(work.view.softcap != 0, queries.first_column());
    }
    if (warpgroup() == 0) Turns<kDim>::await();
  }
}

template <int kDim>
void plan_with_dim(const kernels::AttentionCall& call, PlanBuilder& plan) {
  const unsigned tiles = call.sizes.kv_heads() * call.sizes.tile_count(Tiling<kDim>::kQueries);
  constexpr int64_t kSectionBytes = 16 << 20;
  const int64_t sequences = call.sizes.sequences;
  const int64_t sequence_bytes = call.capacity() * call.sizes.kv_heads() * 2 * (call.sizes.dim + call.sizes.value_dim);
  const unsigned section = std::clamp<int64_t>(kSectionBytes / std::max<int64_t>(sequence_bytes, 1), 1, sequences);
  constexpr int kSharedBytes = Tiling<kDim>::kSharedBytes;
  constexpr int kTileKeys = Tiling<kDim>::kKeys;
  const auto kernel = call.keys.dtype() == DType::bf16 ? attend_tile<DType::bf16, kDim> : attend_tile<DType::f16, kDim>;
  Gpu::of(plan).allow_shared_memory(reinterpret_cast<const void*>(kernel), kSharedBytes);
  const Grid grid{std::min<int64_t>(tiles, Gpu::of(plan).multiprocessors()), kThreads, kSharedBytes};
  plan.launch([=](const Run& run) {
    const auto map = [&](const Tensor& cache) {
      return is_float8(cache.dtype()) ? CUtensorMap{} : map_of(run, cache, kTileKeys);
    };
    const TileOrder order{tiles, unsigned(tiles / sequences), section,
                          reinterpret_cast<unsigned*>(LaunchTarget::of(run).counters)};
    launch(run, kernel, grid, {map(call.keys), map(call.values), call.bind(run), order});
  });
}

}  // namespace

bool plan_attention_ring(const kernels::AttentionCall& call, PlanBuilder& plan) {
  constexpr int kLeastTokens = 32;
  const AttentionView& sizes = call.sizes;
  const int widest = std::max(sizes.dim, sizes.value_dim);
  const int64_t most_tiles = sizes.kv_heads() * sizes.tile_count(kGroupQueries);
  const int tile_keys = widest <= 128 ? Tiling<128>::kKeys : Tiling<256>::kKeys;
  if (!Gpu::of(plan).is_hopper() || call.keys.dtype() == DType::f32 || sizes.tokens < kLeastTokens) return false;
  if (sizes.dim > kWidestHead || sizes.value_dim > kMostValues) return false;
  // A tile must lie in one page.
  if (call.mask || (call.page_table && call.keys.size(2) % tile_keys != 0)) return false;
  if (!(sizes.scale > 0) ||
      std::max({most_tiles, sizes.rows(), sizes.sequences, call.capacity() + tile_keys}) > INT32_MAX)
    return false;
  if (!is_walkable(call.keys) || !is_walkable(call.values) || !has_whole_pieces(call)) return false;
  const auto planner = widest <= 64    ? plan_with_dim<64>
                       : widest <= 128 ? plan_with_dim<128>
                       : widest <= 256 ? plan_with_dim<256>
                                       : plan_with_dim<kWidestHead>;
  planner(call, plan);
  return true;
}

}  // namespace frit::cuda
