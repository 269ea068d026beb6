// Attention for many queries, on the tensor cores, with a running softmax.
//
// A block owns 64 queries of one key head. Keys and values come through shared memory a tile at a time, the next
// loading while this one is used. The sums of the widest heads do not fit in registers, so blocks share their columns.
// An 8-bit cache takes the kernel for f16: each thread widens, in their places, the pieces that it has copied.
#include "core/independent_rows.hpp"
#include "cuda/attention/prefill.hpp"
#include "cuda/attention/query_rows.cuh"
#include "cuda/runtime/float8.cuh"

namespace frit::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
constexpr int kTileQueries = 16 * kWarps;

template <int kDim>
struct Tiling {
  static constexpr int kKeys = kDim <= 128 ? 64 : 32;
  static constexpr int kValueDim = kDim <= 256 ? kDim : 128;
};

template <int kDim>
struct KeyTile {
  SwizzledTile<uint16_t, Tiling<kDim>::kKeys, kDim> keys;
  SwizzledTile<uint16_t, Tiling<kDim>::kKeys, Tiling<kDim>::kValueDim> values;
};

template <DType kDType, int kDim>
class Queries : public QueryRows<Tiling<kDim>::kValueDim> {
  static constexpr int kTileKeys = Tiling<kDim>::kKeys;
  static constexpr int kValueDim = Tiling<kDim>::kValueDim;
  static constexpr int kPieces = kValueDim / kVec8;
  using Base = QueryRows<kValueDim>;
  using Base::a_, Base::sequence_, Base::rows_, Base::sums_;

 public:
  __device__ __forceinline__ Queries(const AttentionView& a, const QueryTile& tile)
      : Base(a, tile, threadIdx.x / kWarp) {
    this->template load_queries<kDType>(q_, [&](int r) { return a.q.at(sequence_, rows_[r].token, rows_[r].head); });
    kv_head_ = tile.kv_head;
  }

  /// The keys that any of the block's queries sees.
  __device__ KeyRange keys() const {
    const auto join = [](KeyRange x, KeyRange y) { return x.join(y); };
    return reduce_block(rows_[0].keys.join(rows_[1].keys), join);
  }

  template <DType kCache>
  __device__ __forceinline__ void start_loading_from(KeyTile<kDim>& tile, int first, int last) const {
    const kernels::Slot start = a_.paging.find(sequence_, first);
#pragma unroll
    for (int i = threadIdx.x / kPieces; i < kTileKeys; i += kThreads / kPieces) {
      bool real = first + i < last;
      kernels::Slot slot{start.page, start.index + (real ? i : 0)};
      if (slot.index >= a_.paging.page_size) slot = a_.paging.find(sequence_, first + i);
      if (slot.page < 0) {
        real = false;
        slot.page = 0;
      }
      const auto copy = [&](uint4* to, kernels::Cache cache, int from, int dim) {
        cache.first.dtype = kCache;
        const std::byte* piece = (cache.at(slot, kv_head_) + (from < dim ? from : 0)).data;
        if (kCache == DType::f8_e4m3) return copy_half_async(to, piece, real && from < dim);
        copy_async(to, piece, real && from < dim);
      };
#pragma unroll
      for (int at = 0; at < kDim; at += kValueDim) {
        if (at + column() < kDim) copy(tile.keys.at(i, at + column()), a_.keys, at + column(), a_.dim);
      }
      copy(tile.values.at(i, column()), a_.values, blockIdx.y * kValueDim + column(), a_.value_dim);
    }
  }

  __device__ __forceinline__ void start_loading(KeyTile<kDim>& tile, int first, int last) const {
    if constexpr (kDType == DType::f16) {
      if (has_float8()) return start_loading_from<DType::f8_e4m3>(tile, first, last);
    }
    start_loading_from<kDType>(tile, first, last);
  }

  __device__ __forceinline__ void finish_loading(KeyTile<kDim>& tile) const {
    await_copies();
    if (!has_float8()) return;
    const auto widen = [](uint4* piece) {
      auto* bytes = reinterpret_cast<std::byte*>(piece);
      kernels::store(bytes, widen_e4m3(kernels::load<uint2>(bytes)));
    };
#pragma unroll 4
    for (int i = threadIdx.x / kPieces; i < kTileKeys; i += kThreads / kPieces) {
      for (int at = column(); at < kDim; at += kValueDim) widen(tile.keys.at(i, at));
      widen(tile.values.at(i, column()));
    }
  }

  __device__ __forceinline__ void meet(KeyTile<kDim>& tile, int first) {
    float scores[kTileKeys / 8][4] = {};
#pragma unroll
    for (int k = 0; k < kDim / 16; ++k) {
#pragma unroll
      for (int n = 0; n < kTileKeys / 16; ++n) {
        uint32_t b[4];
        load_fragments<false>(b, tile.keys.at(16 * n + lane() / 16 * 8 + lane() % 8, 16 * k + lane() / 8 % 2 * 8));
        multiply_add<kDType>(scores[2 * n], q_[k], b[0], b[1]);
        multiply_add<kDType>(scores[2 * n + 1], q_[k], b[2], b[3]);
      }
    }
    const uint64_t seen = hide_keys(scores, first);
    // Only these can leave a key unseen between others that are seen.
    if (a_.mask != nullptr || (a_.paging.paged && a_.window > 0)) clear_unseen_values(tile, seen);
    soften(scores);
#pragma unroll
    for (int k = 0; k < kTileKeys / 16; ++k) {
      uint32_t weights[4];
      as_left_operand<kDType>(scores, k, weights);
#pragma unroll
      for (int n = 0; n < kValueDim / 16; ++n) {
        uint32_t b[4];
        load_fragments<true>(b, tile.values.at(16 * k + lane() % 16, 16 * n + lane() / 16 * 8));
        multiply_add<kDType>(sums_[2 * n], weights, b[0], b[1]);
        multiply_add<kDType>(sums_[2 * n + 1], weights, b[2], b[3]);
      }
    }
  }

 private:
  /// A thread loads eight values at a time, from this column on.
  __device__ static int column() { return threadIdx.x % kPieces * kVec8; }
  __device__ bool has_float8() const { return kDType == DType::f16 && a_.keys.first.dtype == DType::f8_e4m3; }

  /// Turns products into scores, and returns one bit for each key that this thread saw.
  __device__ uint64_t hide_keys(float (&scores)[kTileKeys / 8][4], int first) const {
    uint64_t seen = 0;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const QueryRow& row = rows_[r];
      const auto for_each_score = [&](const auto& visit) {
#pragma unroll
        for (int i = 0; i < kTileKeys / 4; ++i) visit(scores[i / 2][2 * r + i % 2], i / 2 * 8 + lane() % 4 * 2 + i % 2);
      };
      for_each_score([&](float& score, int) { score *= row.scale; });
      if (a_.softcap != 0) for_each_score([&](float& score, int) { score = capped(score, a_.softcap); });
      if (a_.mask == nullptr && row.keys.first <= first && row.keys.last >= first + kTileKeys) {
        seen = ~uint64_t{0};
        continue;
      }
      for_each_score([&](float& score, int key) {
        float bias = row.keys.contains(first + key) ? 0 : -kInfinity;
        if (a_.mask != nullptr && bias == 0) bias = mask_bias(a_, sequence_, row.token, row.head, first + key);
        score = bias == -kInfinity ? bias : score + bias;
        seen |= uint64_t{bias != -kInfinity} << key;
      });
    }
    return seen;
  }

  __device__ __noinline__ static float mask_bias(const AttentionView& a, int64_t sequence, int64_t token, int head,
                                                 int key) {
    return a.bias(sequence, token, head, key);
  }

  /// A value that no query sees may hold NaN, which a weight of 0 would not remove.
  __device__ static void clear_unseen_values(KeyTile<kDim>& tile, uint64_t seen) {
    seen = reduce_block(seen, [](uint64_t x, uint64_t y) { return x | y; });
    for (int i = threadIdx.x; i < kTileKeys * kPieces; i += kThreads) {
      const int key = i / kPieces;
      if ((seen >> key & 1) == 0) *tile.values.at(key, i % kPieces * kVec8) = {};
    }
    __syncthreads();
  }

  /// Turns scores into weights, and rescales the sums for the new largest score.
  __device__ void soften(float (&scores)[kTileKeys / 8][4]) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const float factor = rows_[r].soften(scores, r, kLog2E);
      for (auto& four : sums_) four[2 * r] *= factor, four[2 * r + 1] *= factor;
    }
  }

  uint32_t q_[kDim / 16][4];
  int kv_head_;
};

template <DType kDType, int kDim>
__global__ __launch_bounds__(kThreads, 2) void attend_tile(const __grid_constant__ AttentionView a) {
  constexpr int kTileKeys = Tiling<kDim>::kKeys;
  auto* tiles = block_memory<KeyTile<kDim>>();
  wait_for_previous_grid();
  if (blockIdx.x == 0) a.check_starts(threadIdx.x, kThreads);
  Queries<kDType, kDim> queries(a, tile_at(a, blockIdx.x, kTileQueries));
  KeyRange keys = queries.keys();
  // Tiles start at the same keys whichever queries share them, so that a window's sums do not depend on that. They stay
  // within the page of the first key, as earlier ones may be gone.
  if (a.paging.paged && a.paging.page_size % kTileKeys == 0 && keys.first < keys.last)
    keys.first -= keys.first % kTileKeys;
  if (keys.first < keys.last) queries.start_loading(tiles[0], keys.first, keys.last);
  for (int first = keys.first, stage = 0; first < keys.last; first += kTileKeys, stage ^= 1) {
    queries.finish_loading(tiles[stage]);
    __syncthreads();
    if (first + kTileKeys < keys.last) queries.start_loading(tiles[stage ^ 1], first + kTileKeys, keys.last);
    queries.meet(tiles[stage], first);
  }
  queries.write(true, blockIdx.y * Tiling<kDim>::kValueDim);
}

template <int kDim>
void plan_with_dim(const kernels::AttentionCall& call, PlanBuilder& plan, int64_t blocks) {
  const auto kernel = call.keys.dtype() == DType::bf16 ? attend_tile<DType::bf16, kDim> : attend_tile<DType::f16, kDim>;
  Gpu::of(plan).allow_shared_memory(reinterpret_cast<const void*>(kernel));
  const Grid grid{blocks, kThreads, 2 * sizeof(KeyTile<kDim>),
                  int(ceil_div(call.sizes.value_dim, Tiling<kDim>::kValueDim))};
  plan.launch([=](const Run& run) { launch(run, kernel, grid, call.bind(run)); });
}

}  // namespace

bool plan_attention_tiles(const kernels::AttentionCall& call, PlanBuilder& plan, bool takes_few) {
  constexpr int kLeastTokens = 8;
  // With this many heads to a key head, single tokens fill a good part of a tile.
  constexpr int kLargeGroup = 32;
  const AttentionView& sizes = call.sizes;
  const int widest = std::max(sizes.dim, sizes.value_dim);
  const int64_t tiles = sizes.kv_heads() * sizes.tile_count(kTileQueries);
  const bool is_many = sizes.is_flat || sizes.tokens >= kLeastTokens ||
                       (sizes.group_size >= kLargeGroup && sizes.rows() > kIndependentRows &&
                        4 * tiles >= Gpu::of(plan).multiprocessors());
  if (call.keys.dtype() == DType::f32 || !(is_many || takes_few) || widest > kWidestHead ||
      std::max(tiles, sizes.rows()) > kMaxBlocks || sizes.sequences > kMaxBlocks)
    return false;
  const auto planner = widest <= 64    ? plan_with_dim<64>
                       : widest <= 128 ? plan_with_dim<128>
                       : widest <= 256 ? plan_with_dim<256>
                                       : plan_with_dim<kWidestHead>;
  planner(call, plan, tiles);
  return true;
}

}  // namespace frit::cuda
