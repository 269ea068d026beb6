// Which queries each block of prefill_hopper.cu takes next. One warp works that out, ahead of the others.
#pragma once

#include "cuda/attention/query_rows.cuh"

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
