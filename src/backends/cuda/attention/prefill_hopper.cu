// Attention for many queries on Hopper.
//
// A block takes a job of one key head's queries at a time, 64 for each of its multiplying warpgroups. One more gives up
// most of its registers to them, and supplies their tiles.
//   heads of 64    The exponentials are most of the work, so three warpgroups share it, each at its own pace.
//   128            Two take turns to start their products, so that one's exponentials run beside the other's products.
//   256            Likewise, but registers hold only 64 keys at a time, and the queries lie in shared memory.
//   wider          There is room for only 64 queries and one tile of each kind. Both warpgroups have the same scores,
//                  and each sums half of the values' columns.
#include <cfloat>

#include "cuda/attention/prefill_hopper.hpp"
#include "cuda/attention/prefill_supply.cuh"

namespace frit::cuda {
namespace {

using namespace prefill;

__device__ int warpgroup() { return threadIdx.x / kWarpgroup; }

template <DType kDType>
__device__ bool is_widened(const AttentionView& a) {
  return kDType == DType::f16 && a.keys.first.dtype == DType::f8_e4m3;
}

/// For two warpgroups. With one slot for each ring, they go in step instead.
template <int kDim>
struct Turns {
  static constexpr bool kAreTaken = Tiling<kDim>::kGroups == 2 && !Tiling<kDim>::kSharesQueries;

  __device__ static void await() {
    if (kAreTaken) meet_threads<2 * kWarpgroup>(1 + warpgroup());
  }
  __device__ static void pass() {
    if (kAreTaken) arrive_with_threads<2 * kWarpgroup>(2 - warpgroup());
  }
};

template <DType kDType, int kDim>
class Queries : public QueryRows<Tiling<kDim>::kSummedDim> {
  using Sizes = Tiling<kDim>;
  static constexpr int kTileKeys = Sizes::kKeys;
  static constexpr int kSlabBytes = Sizes::kSlabBytes;

 public:
  __device__ __forceinline__ Queries(const AttentionView& a, const Job& job, JobBoard& jobs)
      : QueryRows<Sizes::kSummedDim>(a, job.tile, threadIdx.x / kWarp % (Sizes::kQueries / 16)) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (index_of(r) >= job.most_queries) this->rows_[r].token = -1;
    }
    const auto& [upper, lower] = this->rows_;
    plain_keys_ = {__reduce_max_sync(kAllLanes, ::max(upper.keys.first, lower.keys.first)),
                   __reduce_min_sync(kAllLanes, a.softcap != 0 ? 0 : ::min(upper.keys.last, lower.keys.last))};
    jobs.await_queries();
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
    if constexpr (Sizes::kGroups == 3) {
#pragma unroll 1
      for (; first < range.last; first += kTileKeys) {
        meet_keys(first, keys);
        meet_values(first, range, values);
      }
    } else {
      meet_keys(first, keys);
#pragma unroll 1
      for (; first + kTileKeys < range.last; first += kTileKeys) meet_values_and_next_keys(first, range, keys, values);
      meet_values(first, range, values);
    }
  }

 private:
  using Scores = float[kTileKeys / 8][4];

  __device__ __forceinline__ void meet_keys(int first, Ring& keys) {
    Scores scores;
    const std::byte* tile = keys.await_data();
    Turns<kDim>::await();
    start_scores(scores, tile);
    Turns<kDim>::pass();
    await_products<0>();
    keys.release();
    weigh(scores, first);
  }

  __device__ __forceinline__ void meet_values(int first, KeyRange range, Ring& values) {
    start_sums(await_values(values, first, range));
    await_sums();
    values.release();
  }

  __device__ __forceinline__ void meet_values_and_next_keys(int first, KeyRange range, Ring& keys, Ring& values) {
    Scores scores;
    const std::byte* value_tile = await_values(values, first, range);
    const std::byte* key_tile = keys.await_data();
    Turns<kDim>::await();
    start_scores(scores, key_tile);
    start_sums(value_tile);
    Turns<kDim>::pass();
    await_products<1>();
    keys.release();
    weigh(scores, first + kTileKeys);
    values.release();
  }

  /// Turns products into weights. The values before them may still be being summed, but no longer when it returns.
  __device__ __forceinline__ void weigh(Scores& scores, int first) {
    // Weights may reach 2 to this power, so that the sums are seldom rescaled.
    constexpr float kSlack = 8;
    pin(scores);
    if (first < plain_keys_.first || first + kTileKeys > plain_keys_.last) cap_and_mask(scores, first);
    const auto scale_of = [&](int r) { return (this->a_.softcap != 0 ? 1 : this->rows_[r].scale) * kLog2E; };
    auto& rows = this->rows_;
    if (__any_sync(kAllLanes, may_exceed(scores, 0, limits_[0]) | may_exceed(scores, 1, limits_[1]))) {
      await_sums();
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const float slack = fminf(__fdividef(kSlack, scale_of(r)), FLT_MAX);
        const float factor = rows[r].raise_top(scores, r, scale_of(r), slack);
#pragma unroll
        for (int i = 0; i < Sizes::kSummedDim / 4; ++i) this->sums_[i / 2][2 * r + i % 2] *= factor;
        offsets_[r] = rows[r].find_offset(scores, r, scale_of(r));
        limits_[r] = rows[r].has_plain_offset(scale_of(r)) ? rows[r].top + slack : -kInfinity;
      }
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) rows[r].weigh(scores, r, scale_of(r), offsets_[r]);
    pin(scores);
    await_sums();
#pragma unroll
    for (int k = 0; k < kTileKeys / 16; ++k) as_left_operand<kDType>(scores, k, weights_[k]);
    pin(weights_);
    pin(this->sums_);
  }

  /// False only if none of this thread's scores in row `r` exceeds the limit. Hopper compares three integers at once,
  /// and those sort as the floats do against a limit that is not negative.
  __device__ __forceinline__ static bool may_exceed(const Scores& scores, int r, float limit) {
    int tops[2] = {};
#pragma unroll
    for (int i = 0; i < kTileKeys / 8; ++i)
      tops[i % 2] = __vimax3_s32(tops[i % 2], __float_as_int(scores[i][2 * r]), __float_as_int(scores[i][2 * r + 1]));
    return ::max(tops[0], tops[1]) > __float_as_int(limit);
  }

  /// Within the tile, of this thread's row `r`.
  __device__ static int index_of(int r) { return (threadIdx.x / kWarp * 16 + r * 8 + lane() / 4) % Sizes::kQueries; }

  __device__ static std::byte* query_tile() {
    return tile_memory() + Sizes::kRingBytes + (Sizes::kSharesQueries ? 0 : warpgroup() * Sizes::kKeyBytes);
  }

  /// A warp brings some of the queries into shared memory, a few at a time.
  __device__ __forceinline__ void store_queries(const QueryTile& tile) {
    constexpr int kSharers = Sizes::kSharesQueries ? Sizes::kMultipliers : kWarpgroup;
    constexpr int kEach = Sizes::kQueries * kWarp / Sizes::kMultipliers;
    constexpr int kPieces = (kDim + kWarp * kVec8 - 1) / (kWarp * kVec8);
    constexpr int kAtOnce = kPieces == 1 ? 8 : 4;
    __shared__ float excesses[Sizes::kQueries];
    const AttentionView& a = this->a_;
    const auto meet_sharers = [] { meet_threads<kSharers>(Sizes::kSharesQueries ? 1 : 3 + warpgroup()); };
    const auto column_of = [](int piece) { return (piece * kWarp + lane()) * kVec8; };
    const auto place_of = [](int index, int column) {
      return query_tile() + column / kTileDepth * kSlabBytes + index % kGroupQueries * 2 * kTileDepth +
             (lane() ^ index) % 8 * 16;
    };
    // Each lane finds one query.
    const int first = warp_number() * kEach;
    const QueryRow own = query_row(a, tile, first + lane() % kEach);
    const auto own_source =
        reinterpret_cast<uintptr_t>(own.token >= 0 ? a.q.at(tile.sequence, own.token, own.head).data : nullptr);
    const auto source_of = [&](int i) {
      return Floats{reinterpret_cast<std::byte*>(__shfl_sync(kAllLanes, own_source, i)), a.q.first.dtype};
    };
    meet_sharers();
    if (a.q.first.dtype == kDType) {
#pragma unroll 4
      for (int i = 0; i < kEach; ++i) {
        const Floats source = source_of(i);
        for (int column = column_of(0); column < kDim; column += kWarp * kVec8) {
          const bool is_real = source && column < a.dim;
          copy_async(place_of(first + i, column), is_real ? source.data + 2 * column : a.q.first.data, is_real);
        }
      }
      if (lane() < kEach) excesses[first + lane()] = 1;
      await_copies();
    }
#pragma unroll 1
    for (int done = 0; a.q.first.dtype != kDType && done < kEach; done += kAtOnce) {
      RawVec8 raw[kAtOnce][kPieces];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const Floats source = source_of(done + i);
        for (int piece = 0; piece < kPieces; ++piece) {
          if (source && column_of(piece) < a.dim) raw[i][piece] = RawVec8(source + column_of(piece));
        }
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        Vec8 vectors[kPieces];
        const float excess = shrink_query<kDType>(raw[i], a.q.first.dtype, kWarp, vectors);
        if (lane() == 0) excesses[first + done + i] = excess;
        for (int piece = 0; piece < kPieces; ++piece) {
          if (column_of(piece) < kDim)
            store_vec8({place_of(first + done + i, column_of(piece)), kDType}, vectors[piece]);
        }
      }
    }
    publish_to_tensor_cores();
    meet_sharers();
    for (int r = 0; r < 2; ++r) this->rows_[r].scale = a.scale * excesses[index_of(r)];
  }

  /// A value that no query sees may hold NaN, which a weight of 0 would not remove. Each warpgroup clears all that it
  /// sums, unless they were cleared while being widened.
  __device__ const std::byte* await_values(Ring& values, int first, KeyRange range) const {
    auto* tile = reinterpret_cast<uint4*>(values.await_data() + first_column() / kTileDepth * kSlabBytes);
    if ((first < range.first || first + kTileKeys > range.last) && !is_widened<kDType>(this->a_)) {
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

  __device__ __forceinline__ void start_scores(Scores& scores, const std::byte* keys) {
    uint64_t tile = tile_descriptor(keys);
    uint64_t queries = tile_descriptor(query_tile());
    // This keeps the compiler from holding every step's descriptors in registers through the caller's loop.
    if (Sizes::kSharesQueries) asm volatile("" : "+l"(tile), "+l"(queries));
    begin_products();
    const auto multiply = [&]<Product kForm>(int k) {
      const int bytes = k / 4 * kSlabBytes + k % 4 * 32;
      if constexpr (Tiling<kDim>::kIsWide) {
        multiply_add<kDType, kForm>(scores, further(queries, bytes), further(tile, bytes));
      } else {
        multiply_add<kDType, kForm>(scores, q_[k], further(tile, bytes));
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

  __device__ __forceinline__ void await_sums() {
    await_products<0>();
    pin(this->sums_);
  }

  __device__ __forceinline__ void cap_and_mask(Scores& scores, int first) const {
    const float cap = this->a_.softcap;
    if (cap != 0) {
#pragma unroll
      for (int i = 0; i < kTileKeys / 2; ++i)
        scores[i / 4][i % 4] = capped(scores[i / 4][i % 4], cap, this->rows_[i % 4 / 2].scale);
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const KeyRange seen = this->rows_[r].keys;
      const int before = first + threadIdx.x % 4 * 2 - seen.first;
#pragma unroll
      for (int i = 0; i < kTileKeys / 4; ++i) {
        if (unsigned(before + i / 2 * 8 + i % 2) >= unsigned(seen.last - seen.first))
          scores[i / 2][2 * r + i % 2] = -kInfinity;
      }
    }
  }

  /// Those that all of the warp's queries see, if there is no cap.
  KeyRange plain_keys_;
  /// Of each row: the largest product that needs no more than its offset, and that.
  float limits_[2] = {-kInfinity, -kInfinity};
  float offsets_[2] = {};
  uint32_t q_[Sizes::kIsWide ? 1 : kDim / 16][4];
  uint32_t weights_[kTileKeys / 16][4];
};

template <DType kDType, int kDim>
__global__ __launch_bounds__(Tiling<kDim>::kThreads, 1) void attend_tile(const __grid_constant__ Work work) {
  __shared__ RingBarriers barriers[2];
  __shared__ JobBoard::Memory board;
  using Sizes = Tiling<kDim>;
  constexpr int kMultipliers = Sizes::kMultipliers;
  const bool widens = is_widened<kDType>(work.view);
  Ring keys(barriers[0], tile_memory(), Sizes::kKeyBytes, Sizes::kSlots);
  Ring values(barriers[1], tile_memory() + Sizes::kSlots * Sizes::kKeyBytes, Sizes::kValueBytes, Sizes::kSlots);
  JobBoard jobs(board, kMultipliers + (widens ? 3 : 1) * kWarp);
  for (RingBarriers& each : barriers) each.initialise(kMultipliers / kWarp);
  __syncthreads();
  wait_for_previous_grid();
  if (blockIdx.x == 0) work.view.check_starts(threadIdx.x, Sizes::kThreads);
  if (warp_number() >= kMultipliers / kWarp) {
    keep_registers<Sizes::kSupplierRegisters>();
    supply<kDim>(work, widens, jobs, keys, values);
  } else {
    claim_registers<Sizes::kMultiplierRegisters>();
    if (warpgroup() == 1) Turns<kDim>::pass();
#pragma unroll 1
    for (;;) {
      const Job job = jobs.await();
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
  const Grid grid{std::min<int64_t>(tiles, Gpu::of(plan).multiprocessors()), Tiling<kDim>::kThreads, kSharedBytes};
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
