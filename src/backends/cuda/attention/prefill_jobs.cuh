// Which queries each block of prefill_hopper.cu takes next. One warp works that out, ahead of the others.
#pragma once

#include "cuda/attention/query_rows.cuh"
#include "cuda/hopper/instructions.cuh"

namespace frit::cuda {

/// Some queries, and keys that are each seen by at least one of them.
struct Job {
  QueryTile tile;
  /// Any further queries of its last token belong to the next tile.
  int most_queries;
  KeyRange keys;
  /// Nothing is gained by copying its queries ahead.
  bool is_first;
  bool is_end;
};

/// One job at a time, which a warp posts and the others read. Whole warps make these calls.
class JobBoard {
 public:
  struct Memory {
    Barrier posted;
    Barrier queries_arrived;
    Barrier read;
    uint32_t job[sizeof(Job) / sizeof(uint32_t)];
  };

  /// The block then synchronises.
  __device__ JobBoard(Memory& memory, int reading_threads) : memory_(memory) {
    if (threadIdx.x > 0) return;
    memory.posted.initialise(kWarp);
    memory.queries_arrived.initialise(1);
    memory.read.initialise(reading_threads);
  }

  /// Waits until the job before is released, and gives the barrier for the copies of this one's queries.
  __device__ __forceinline__ Barrier& post(const Job& job, int query_bytes) {
    parity_ ^= 1;
    memory_.read.await(parity_);
    if (lane() == 0) {
      memcpy(memory_.job, &job, sizeof job);
      memory_.queries_arrived.arrive_expecting(query_bytes);
    }
    memory_.posted.arrive();
    __syncwarp();
    return memory_.queries_arrived;
  }

  /// The shuffles tell the compiler that the lanes agree.
  __device__ __forceinline__ Job await() const {
    memory_.posted.await(parity_);
    uint32_t words[std::extent_v<decltype(Memory::job)>];
#pragma unroll
    for (int i = 0; i < std::size(words); ++i) words[i] = __shfl_sync(kAllLanes, memory_.job[i], 0);
    Job job;
    memcpy(&job, words, sizeof job);
    return job;
  }
  __device__ void await_queries() const { memory_.queries_arrived.await(parity_); }
  __device__ void release() {
    memory_.read.arrive();
    parity_ ^= 1;
  }

 private:
  Memory& memory_;
  int parity_ = 0;
};

/// The longest tiles come first. A block knows its next while it works on one, so the first two rounds are dealt out,
/// in opposite orders, and the rest are drawn from a counter. They finish one section of the sequences before the next,
/// so that its keys stay in the second-level cache.
struct TileOrder {
  __device__ QueryTile at(const AttentionView& a, unsigned number, int queries) const {
    if (a.is_flat) return tile_at(a, number, queries);
    const unsigned first = number / (section_sequences * sequence_tiles) * section_sequences;
    const unsigned count = ::min(section_sequences, unsigned(a.sequences) - first);
    const unsigned inside = number - first * sequence_tiles;
    const unsigned rest = inside / unsigned(a.kv_heads());
    return a.tile(inside % unsigned(a.kv_heads()), rest / count * a.sequences + first + rest % count, queries);
  }

  unsigned tiles;
  /// Of all its key heads.
  unsigned sequence_tiles;
  unsigned section_sequences;
  /// It ends at zero again.
  unsigned* counter;
};

/// A whole warp calls `take(job)` for each of the block's, and then with one that `is_end`.
__device__ __forceinline__ void make_jobs(const AttentionView& a, const TileOrder& order, int queries,
                                          const auto& take) {
  unsigned number = blockIdx.x;
  // Windows at scattered positions may leave keys between them that are not there. Each token is then a job.
  int next_token = -1;
#pragma unroll 1
  for (bool is_end = false; !is_end;) {
    is_end = number >= order.tiles;
    QueryTile tile = order.at(a, is_end ? 0 : number, queries);
    const int64_t end_query = tile.first + queries;
    const int end = ::min(tile.end_token, quotient(end_query - 1, a.group_size) + 1);
    const int first = next_token >= 0 ? next_token : quotient(tile.first, a.group_size);
    KeyRange keys;
    bool has_gap = next_token >= 0;
#pragma unroll 1
    for (int token = first + lane(); token < end; token += kWarp) {
      const KeyRange own = a.range(tile.sequence, token);
      const KeyRange before = token > first && a.window > 0 && a.paging.paged ? a.range(tile.sequence, token - 1) : own;
      has_gap |= own.last > 0 && (before.last == 0 || own.first > before.last || own.last < before.first);
      keys = keys.join(own);
    }
    keys = reduce_lanes(keys, [](KeyRange x, KeyRange y) { return x.join(y); });
    next_token = -1;
    if (__any_sync(kAllLanes, has_gap)) {
      tile.first = ::max(tile.first, int64_t{first} * a.group_size);
      tile.end_token = first + 1;
      keys = a.range(tile.sequence, first);
      if (first + 1 < end) next_token = first + 1;
    }
    take(Job{tile, int(end_query - tile.first), keys, number < gridDim.x, is_end});
    if (is_end || next_token >= 0) continue;
    if (lane() == 0)
      number = number < gridDim.x ? 2 * gridDim.x - 1 - number
                                  : 2 * gridDim.x + atomicInc(order.counter, order.tiles - gridDim.x - 1);
    number = __shfl_sync(kAllLanes, number, 0);
  }
}

}  // namespace frit::cuda
