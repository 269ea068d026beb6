// How each warp of decode.cu finds its keys and values, and brings them into shared memory.
#pragma once

#include "cuda/attention/query_rows.cuh"

namespace frit::cuda {

inline constexpr int kWarpKeys = 16;

/// For heads of up to `kDim`. A block's tiles take about 70 KB at most, so the wider they are, the fewer warps it has.
template <int kDim>
struct DecodeTiling {
  static constexpr int kValueDim = kDim < 512 ? kDim : 512;
  static constexpr int kWarps = kDim <= 128 ? 8 : kDim <= 256 ? 4 : 2;
  static constexpr int kBlockKeys = kWarps * kWarpKeys;
};

/// One token's heads that share a key head.
struct HeadGroup {
  int sequence;
  int token;
  int kv_head;
  int first_head;
  int heads;
};

/// Where a warp's 16 keys are, which may be beyond those that the table is valid for.
class KeyPlace {
 public:
  __device__ KeyPlace(const kernels::Paging& paging, int sequence, int first) : page_(sequence), index_(first) {
    if (!paging.paged) return;
    const int entry = unsigned(first) / unsigned(paging.page_size);
    index_ -= entry * int(paging.page_size);
    page_ = entry < paging.table_width ? PendingIndex(paging.table, sequence * paging.table_width + entry)
                                       : PendingIndex(-1);
  }
  __device__ kernels::Slot get() const { return {page_.get(), index_}; }

 private:
  PendingIndex page_;
  int index_;
};

/// The keys of one warp: 16 from `first` on, and again every `stride()`.
template <int kBlockKeys>
struct KeyShare {
  /// Fewer keys are not worth splitting. The widest heads, whose blocks are smallest, take long over each tile.
  static constexpr int kUnsplitKeys = (kBlockKeys > 2 * kWarpKeys ? 3 : 1) * kBlockKeys;

  __device__ KeyShare(KeyRange seen, int split, int most_splits) : range(seen) {
    const int start = range.first / kWarpKeys * kWarpKeys;
    splits =
        range.last - start <= kUnsplitKeys ? 1 : ::min(most_splits, (range.last - start + kBlockKeys - 1) / kBlockKeys);
    first = split < splits ? start + split * kBlockKeys + threadIdx.x / kWarp * kWarpKeys : range.last;
  }
  __device__ int stride() const { return splits * kBlockKeys; }
  __device__ bool is_empty() const { return first >= range.last; }

  KeyRange range;
  /// Those that have any keys.
  int splits;
  int first;
};

template <DType kDType>
using Stored = std::conditional_t<kDType == DType::f8_e4m3, uint8_t, uint16_t>;

template <DType kDType, int kDim>
using WarpTile = KeysAndValues<kWarpKeys, kDim, DecodeTiling<kDim>::kValueDim, Stored<kDType>>;

/// With 8 bits it takes two tiles to keep as many bytes on their way.
template <DType kDType, int kDim>
using WarpTiles = WarpTile<kDType, kDim>[2 / sizeof(Stored<kDType>)];

/// A tile's keys are replaced while its values are used, and the other way round, so that some are always on their way.
enum class TilePart : uint8_t { keys, values };

/// A lane's first vectors of a warp's keys and values.
template <DType kDType, int kDim>
class TileSource {
 public:
  __device__ TileSource(const AttentionView& a, const HeadGroup& group, kernels::Slot slot, uint64_t policy)
      : policy_(policy) {
    const auto find = [&](kernels::Cache cache) {
      cache.first.dtype = kDType;
      return reinterpret_cast<const Stored<kDType>*>(cache.at({slot.page, slot.index + key()}, group.kv_head).data) +
             column();
    };
    keys_ = find(a.keys);
    values_ = find(a.values);
  }

  /// A key outside the range is never loaded, so it does not matter what it holds. A narrower head is padded with
  /// zeros.
  template <TilePart kPart>
  __device__ __forceinline__ void start_loading(const AttentionView& a, WarpTile<kDType, kDim>& tile, int first,
                                                KeyRange range) const {
#pragma unroll
    for (int i = 0; i < kWarpKeys; i += kWarp / kLanes) {
      const bool is_seen = range.contains(first + key() + i);
#pragma unroll
      for (int at = 0; at < kDim; at += kLanes * kPiece) {
        const int own = at + column();
        if (kPart == TilePart::keys && (kDim % (kLanes * kPiece) == 0 || own < kDim))
          copy_async(&tile.keys[key() + i][own], keys_ + i * int(a.keys.slot_stride) + at, is_seen && own < a.dim,
                     policy_);
        if (kPart == TilePart::values && at < DecodeTiling<kDim>::kValueDim)
          copy_async(&tile.values[key() + i][own], values_ + i * int(a.values.slot_stride) + at,
                     is_seen && own < a.value_dim, policy_);
      }
    }
  }

  /// Both parts, as two groups of copies.
  __device__ __forceinline__ void start_loading_all(const AttentionView& a, WarpTile<kDType, kDim>& tile, int first,
                                                    KeyRange range) const {
    start_loading<TilePart::keys>(a, tile, first, range);
    commit_copies();
    start_loading<TilePart::values>(a, tile, first, range);
    commit_copies();
  }

 private:
  static constexpr int kPiece = 16 / sizeof(Stored<kDType>);
  static constexpr int kLanes = kDim < kWarp * kPiece ? kDim / kPiece : kWarp;
  __device__ static int key() { return lane() / kLanes; }
  __device__ static int column() { return lane() % kLanes * kPiece; }

  uint64_t policy_;
  const Stored<kDType>* keys_;
  const Stored<kDType>* values_;
};

/// The launch before this one seldom writes the position or the page table. So a feed guesses, ahead of its turn, that
/// they stay as they are, and checks that while its first keys are on their way.
template <DType kDType, int kDim>
class KeyFeed {
 public:
  using Share = KeyShare<DecodeTiling<kDim>::kBlockKeys>;

  __device__ __forceinline__ KeyFeed(const AttentionView& a, const HeadGroup& group, int split, int splits,
                                     WarpTiles<kDType, kDim>& tiles, uint64_t policy)
      : policy_(policy),
        a_(a),
        group_(group),
        split_(split),
        splits_(splits),
        tiles_(tiles),
        guessed_position_(read_position().get()),
        share_(is_position(guessed_position_) ? a.range_from(guessed_position_, a.paging.capacity()) : KeyRange{},
               split, splits),
        guessed_slot_(place_of(share_.first).get()),
        guessed_source_(a, group, guessed_slot_, policy) {
    // One lane asks the second-level cache for the keys, and its neighbour for the values, if they lie together.
    const kernels::Cache& cache = lane() == 0 ? a.keys : a.values;
    if (lane() < 2 && guessed_keys() && cache.slot_stride == kDim)
      prefetch(cache.at(guessed_slot_, group.kv_head).data, sizeof(Stored<kDType>) * kWarpKeys * kDim);
  }

  /// Starts to load the first keys. From here on, `share` is no guess.
  __device__ __forceinline__ void begin() {
    const PendingIndex position = read_position();
    const KeyPlace place = place_of(share_.first);
    if (guessed_keys()) guessed_source_.start_loading_all(a_, tiles_[0], share_.first, share_.range);
    const bool is_sound = is_position(guessed_position_) && (share_.is_empty() || guessed_keys());
    if (is_sound && position.get() == guessed_position_ && place.get().page == guessed_slot_.page) [[likely]]
      return;
    await_copies();
    share_ = Share(a_.range(group_.sequence, group_.token), split_, splits_);
    if (!share_.is_empty()) start_loading_all(0, share_.first);
  }

  /// Each time that a tile has the 16 keys from `first` on, it calls `meet_keys(tile, first)`, and then
  /// `meet_values(tile, what that gave)`.
  __device__ __forceinline__ void for_each_tile(const auto& meet_keys, const auto& meet_values) const {
    constexpr int kStages = std::extent_v<WarpTiles<kDType, kDim>>;
    if constexpr (kStages > 1) {
      const int second = share_.first + share_.stride();
      if (second < share_.range.last) {
        start_loading_all(1, second);
      } else {
        commit_copies(), commit_copies();
      }
    }
    const auto await_part = [] {
      await_copy_groups<2 * kStages - 1>(2 * kStages - 1);
      __syncwarp();
    };
#pragma unroll 1
    for (int first = share_.first, stage = 0; first < share_.range.last;
         first += share_.stride(), stage ^= kStages - 1) {
      const int next = first + kStages * share_.stride();
      const bool has_next = next < share_.range.last;
      const kernels::Slot slot = has_next ? place_of(next).get() : kernels::Slot{};
      await_part();
      const auto weights = meet_keys(tiles_[stage], first);
      __syncwarp();
      const KeyRange range = has_next ? range_in(slot) : KeyRange{};
      const TileSource<kDType, kDim> source(a_, group_, range.last > 0 ? slot : kernels::Slot{0, 0}, policy_);
      if (has_next) source.template start_loading<TilePart::keys>(a_, tiles_[stage], next, range);
      commit_copies();
      await_part();
      meet_values(tiles_[stage], weights);
      __syncwarp();
      if (has_next) source.template start_loading<TilePart::values>(a_, tiles_[stage], next, range);
      commit_copies();
    }
  }

  __device__ const Share& share() const { return share_; }

 private:
  /// Without pages there is nothing to guess from.
  __device__ PendingIndex read_position() const {
    return a_.paging.paged ? PendingIndex(a_.positions, group_.sequence * a_.tokens + group_.token) : PendingIndex(-1);
  }
  __device__ KeyPlace place_of(int first) const { return {a_.paging, group_.sequence, first}; }
  __device__ bool is_position(int64_t position) const { return position >= 0 && position < a_.paging.capacity(); }
  __device__ bool guessed_keys() const {
    return !share_.is_empty() && guessed_slot_.page >= 0 && guessed_slot_.page < a_.paging.pages;
  }
  /// It is empty if the slot has no page.
  __device__ KeyRange range_in(kernels::Slot slot) const {
    return a_.paging.faults.check(slot.page, a_.paging.pages, Fault::cache_page) ? share_.range : KeyRange{};
  }
  __device__ __forceinline__ void start_loading_all(int stage, int first) const {
    const kernels::Slot slot = place_of(first).get();
    const KeyRange range = range_in(slot);
    TileSource<kDType, kDim>(a_, group_, range.last > 0 ? slot : kernels::Slot{0, 0}, policy_)
        .start_loading_all(a_, tiles_[stage], first, range);
  }

  uint64_t policy_;
  const AttentionView& a_;
  HeadGroup group_;
  int split_;
  int splits_;
  WarpTiles<kDType, kDim>& tiles_;
  int64_t guessed_position_;
  Share share_;
  kernels::Slot guessed_slot_;
  TileSource<kDType, kDim> guessed_source_;
};

}  // namespace frit::cuda
