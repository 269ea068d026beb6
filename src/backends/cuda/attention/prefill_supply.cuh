// The tiles of prefill_hopper.cu, and the warpgroup that brings them into shared memory. It has the copy engine fill
// rings of keys and of values, and fetch the next queries meanwhile. An 8-bit cache takes the kernel for f16, and the
// warpgroup then fills the rings itself, widening as it goes.
#pragma once

#include "cuda/attention/prefill_jobs.cuh"
#include "cuda/hopper/ring.cuh"
#include "cuda/runtime/float8.cuh"
#include "cuda/runtime/fragments.cuh"

namespace frit::cuda::prefill {

inline constexpr int kGroupQueries = 64;
inline constexpr int kMostValues = 512;

/// A tile is stored as slabs of 64 columns.
template <int kDim>
struct Tiling {
  static constexpr bool kIsWide = kDim > 128;
  static constexpr bool kSharesQueries = kDim > 256;
  static constexpr int kGroups = kDim == 64 ? 3 : 2;
  static constexpr int kMultipliers = kGroups * kWarpgroup;
  static constexpr int kThreads = kMultipliers + kWarpgroup;
  static constexpr int kMultiplierRegisters = kGroups == 3 ? 160 : 232;
  static constexpr int kSupplierRegisters = kGroups == 3 ? 32 : 40;
  static constexpr int kQueries = kSharesQueries ? kGroupQueries : kGroups * kGroupQueries;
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
__device__ __forceinline__ void post(const AttentionView& a, const Job& job, JobBoard& jobs) {
  using Sizes = Tiling<kDim>;
  const int64_t left = job.is_first || job.is_end ? 0 : job.tile.end_token * a.group_size - job.tile.first;
  const int count = ::max(::min(left, int64_t{Sizes::kQueries}), int64_t{0});
  const int bytes = a.dim * kernels::float_bytes(a.q.first.dtype);
  Barrier& arrived = jobs.post(job, Sizes::kIsWide ? 0 : count * bytes);
#pragma unroll 1
  for (int index = lane(); index < count; index += kWarp) {
    const QueryRow row = query_row(a, job.tile, index);
    const std::byte* q = a.q.at(job.tile.sequence, row.token, row.head).data;
    if (Sizes::kIsWide) prefetch(q, bytes);
    if (!Sizes::kIsWide) copy_bytes(Sizes::waiting_query(a, index).data, q, bytes, arrived);
  }
  __syncwarp();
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

/// A slot that is being filled with `kColumns` of a tile of e4m3, as the copy engine would with f16. A thread owns 16
/// columns of some keys. It has too few registers to hold their codes, so it copies them in and widens them in place.
template <int kTileKeys, int kColumns>
class WidenedSlot {
 public:
  /// Starts a group of copies. Keys that are not `seen`, within the tile, become zeros.
  __device__ __forceinline__ WidenedSlot(Ring& ring, const kernels::Cache& cache, kernels::Slot slot, int kv_head,
                                         int dim, KeyRange seen)
      : slot_(ring.await_room()) {
    const std::byte* from = cache.at({::max(slot.page, int64_t{0}), slot.index + key()}, kv_head).data + column();
    const int columns_left = slot.page >= 0 ? dim - column() : 0;
#pragma unroll 1
    for (int pass = 0; pass < kSlabPasses; ++pass, from += kKeysApart * cache.slot_stride) {
      const bool is_seen = seen.contains(key() + pass * kKeysApart);
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab)
        copy_async(piece(slab * kSlabPasses + pass, 0), from + slab * kTileDepth,
                   is_seen && slab * kTileDepth < columns_left);
    }
    commit_copies();
  }

  /// Widens the codes and hands the slot over. `kLater` groups of copies were started after its own.
  template <int kLater>
  __device__ __forceinline__ void finish() const {
    constexpr int kBarrier = 6;
    await_copy_groups<kLater>(kLater);
#pragma unroll 1
    for (int pass = 0; pass < kSlabs * kSlabPasses; pass += 2) {
      const uint4 codes[] = {*piece(pass, 0), *piece(pass + 1, 0)};
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        *piece(pass + i, 0) = widen_e4m3(uint2{codes[i].x, codes[i].y});
        *piece(pass + i, 1) = widen_e4m3(uint2{codes[i].z, codes[i].w});
      }
    }
    publish_to_tensor_cores();
    meet_threads<kWarpgroup>(kBarrier);
    if (threadIdx.x % kWarpgroup == 0) slot_.filled.arrive();
  }

 private:
  static constexpr int kRowLanes = kTileDepth / 16;
  static constexpr int kKeysApart = kWarpgroup / kRowLanes;
  static constexpr int kSlabPasses = kTileKeys / kKeysApart;
  static constexpr int kSlabs = kColumns / kTileDepth;

  __device__ static int key() { return threadIdx.x % kWarpgroup / kRowLanes; }
  __device__ static int column() { return threadIdx.x % kRowLanes * 16; }
  __device__ uint4* piece(int pass, int half) const {
    auto* row = reinterpret_cast<uint4*>(slot_.data + (pass * kKeysApart + key()) * 2 * kTileDepth);
    return row + ((column() / kVec8 + half) ^ key() % 8);
  }

  Ring::Slot slot_;
};

template <int kDim>
__device__ __forceinline__ void feed_widened(const AttentionView& a, const QueryTile& tile, KeyRange range, Ring& keys,
                                             Ring& values) {
  constexpr int kTileKeys = Tiling<kDim>::kKeys;
#pragma unroll 1
  for (int first = range.first / kTileKeys * kTileKeys; first < range.last; first += kTileKeys) {
    const kernels::Slot slot = a.paging.find(tile.sequence, first);
    const KeyRange seen{range.first - first, range.last - first};
    // With one slot, the last values are released only after these keys arrive, so waiting first would deadlock.
    constexpr bool kComeTogether = Tiling<kDim>::kSlots > 1;
    const WidenedSlot<kTileKeys, kDim> of_keys(keys, a.keys, slot, tile.kv_head, a.dim, seen);
    if constexpr (!kComeTogether) of_keys.template finish<0>();
    const WidenedSlot<kTileKeys, Tiling<kDim>::kValueDim> of_values(values, a.values, slot, tile.kv_head, a.value_dim,
                                                                    seen);
    if constexpr (kComeTogether) of_keys.template finish<1>();
    of_values.template finish<0>();
  }
}

/// The first warp of the last warpgroup makes the jobs, and the second fills the rings. With `widens`, all four do
/// that.
template <int kDim>
__device__ __forceinline__ void supply(const Work& work, bool widens, JobBoard& jobs, Ring& keys, Ring& values) {
  const int warp = warp_number() - Tiling<kDim>::kMultipliers / kWarp;
  if (warp == 0) {
    return make_jobs(work.view, work.order, Tiling<kDim>::kQueries, [&](const Job& job) {
      post<kDim>(work.view, job, jobs);
      if (widens && !job.is_end) feed_widened<kDim>(work.view, job.tile, job.keys, keys, values);
    });
  }
#pragma unroll 1
  while (widens || warp == 1) {
    const Job job = jobs.await();
    jobs.release();
    if (job.is_end) return;
    if (widens) feed_widened<kDim>(work.view, job.tile, job.keys, keys, values);
    if (!widens && lane() == 0) feed<kDim>(work, job.tile, job.keys, keys, values);
    __syncwarp();
  }
}

}  // namespace frit::cuda::prefill
