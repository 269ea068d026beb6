// How each warp of decode.cu finds its keys and values, and brings them into shared memory.
#pragma once

#include <numeric>

#include "cuda/attention/query_rows.cuh"

namespace frit::cuda {

inline constexpr int kWarpKeys = 16;
inline constexpr int kMostDecodeWarps = 8;

/// For heads of up to `kDim`. The warps of a team have the same keys, and each a slice of their columns, so that wide
/// heads take a warp no longer than narrow ones.
template <int kDim>
struct DecodeTiling {
  static constexpr int kValueDim = kDim < 512 ? kDim : 512;
  static constexpr int kSlices = kDim <= 128 ? 1 : kDim <= 256 ? 2 : 3;
  static constexpr int kColumns = kDim / kSlices;
  static constexpr int kTeams = kMostDecodeWarps / kSlices;
  static constexpr int kWarps = kTeams * kSlices;
  static constexpr int kBlockKeys = kTeams * kWarpKeys;

  __device__ static int team() { return threadIdx.x / kWarp / kSlices; }
  __device__ static int first_column() { return threadIdx.x / kWarp % kSlices * kColumns; }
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
template <int kDim>
struct KeyShare {
  static constexpr int kBlockKeys = DecodeTiling<kDim>::kBlockKeys;
  /// Fewer keys are not worth splitting. The widest heads take long over each tile.
  static constexpr int kUnsplitKeys = (kBlockKeys > 2 * kWarpKeys ? 3 : 1) * kBlockKeys;

  __device__ KeyShare(KeyRange seen, int split, int most_splits) : range(seen) {
    const int start = range.first / kWarpKeys * kWarpKeys;
    splits =
        range.last - start <= kUnsplitKeys ? 1 : ::min(most_splits, (range.last - start + kBlockKeys - 1) / kBlockKeys);
    first = split < splits ? start + split * kBlockKeys + DecodeTiling<kDim>::team() * kWarpKeys : range.last;
  }
  __device__ int stride() const { return splits * kBlockKeys; }
  __device__ bool is_empty() const { return first >= range.last; }

  /// Whether the block's first team has one more.
  __device__ bool misses_last_turn() const {
    const int behind = DecodeTiling<kDim>::team() * kWarpKeys;
    return first - behind < range.last && (range.last - 1 - (first - behind)) % stride() < behind;
  }

  KeyRange range;
  /// Those that have any keys.
  int splits;
  int first;
};

template <DType kDType>
using Stored = std::conditional_t<kDType == DType::f8_e4m3, uint8_t, uint16_t>;

/// A warp's slice of 16 keys or values.
template <DType kDType, int kDim>
using WarpTile = SwizzledTile<Stored<kDType>, kWarpKeys, DecodeTiling<kDim>::kColumns>;

/// A ring. One tile is refilled while the next is used, so that some are always on their way. With 8 bits it takes
/// twice as many for that.
template <DType kDType, int kDim>
using WarpTiles = WarpTile<kDType, kDim>[4 / sizeof(Stored<kDType>)];

/// A lane's first vectors of a warp's keys and values.
template <DType kDType, int kDim>
class TileSource {
 public:
  __device__ TileSource(const AttentionView& a, const HeadGroup& group, kernels::Slot slot, uint64_t policy)
      : a_(a), policy_(policy) {
    const auto find = [&](kernels::Cache cache) {
      cache.first.dtype = kDType;
      return reinterpret_cast<const Stored<kDType>*>(cache.at({slot.page, slot.index + key()}, group.kv_head).data) +
             (DecodeTiling<kDim>::first_column() + column());
    };
    keys_ = find(a.keys);
    values_ = find(a.values);
  }

  __device__ __forceinline__ void start_keys(WarpTile<kDType, kDim>& tile, int first, KeyRange range) const {
    start_loading(tile, keys_, a_.keys.slot_stride, a_.dim, first, range);
  }
  __device__ __forceinline__ void start_values(WarpTile<kDType, kDim>& tile, int first, KeyRange range,
                                               bool are_keys) const {
    start_loading(tile, values_, a_.values.slot_stride, are_keys ? a_.dim : a_.value_dim, first, range);
  }

 private:
  static constexpr int kColumns = DecodeTiling<kDim>::kColumns;
  static constexpr int kPiece = WarpTile<kDType, kDim>::kPieceValues;
  static constexpr int kLanes = std::gcd(kColumns / kPiece, kWarp);
  __device__ static int key() { return lane() / kLanes; }
  __device__ static int column() { return lane() % kLanes * kPiece; }

  /// A key outside the range is never loaded, so it does not matter what it holds. A narrower head is padded with
  /// zeros.
  __device__ __forceinline__ void start_loading(WarpTile<kDType, kDim>& tile, const Stored<kDType>* from, int stride,
                                                int width, int first, KeyRange range) const {
    const int columns_left = width - DecodeTiling<kDim>::first_column() - column();
#pragma unroll
    for (int i = 0; i < kWarpKeys; i += kWarp / kLanes) {
      const bool is_seen = range.contains(first + key() + i);
#pragma unroll
      for (int at = 0; at < kColumns; at += kLanes * kPiece)
        copy_async(tile.at(key() + i, at + column()), from + i * stride + at, is_seen && at < columns_left, policy_);
    }
  }

  const AttentionView& a_;
  uint64_t policy_;
  const Stored<kDType>* keys_;
  const Stored<kDType>* values_;
};

/// The launch before this one seldom writes the position or the page table. So a feed guesses, ahead of its turn, that
/// they stay as they are, and checks that while its first keys are on their way.
template <DType kDType, int kDim>
class KeyFeed {
 public:
  using Share = KeyShare<kDim>;

  /// In latent attention the values are the first columns of the keys, and one tile then serves for both.
  __device__ __forceinline__ KeyFeed(const AttentionView& a, const HeadGroup& group, int split, int splits,
                                     bool values_are_keys, WarpTiles<kDType, kDim>& tiles, uint64_t policy)
      : policy_(policy),
        tiles_each_(kDim == kWidestHead && values_are_keys ? 1 : 2),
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
    if (lane() < tiles_each_ && DecodeTiling<kDim>::first_column() == 0 && guessed_keys() && cache.slot_stride == kDim)
      prefetch(cache.at(guessed_slot_, group.kv_head).data, sizeof(Stored<kDType>) * kWarpKeys * kDim);
  }

  /// Starts to load the first keys. From here on, `share` is no guess.
  __device__ __forceinline__ void begin() {
    const PendingIndex position = read_position();
    const KeyPlace place = place_of(share_.first);
    if (guessed_keys()) start_both(guessed_source_, 0, share_.first, share_.range);
    const bool is_sound = is_position(guessed_position_) && (share_.is_empty() || guessed_keys());
    if (is_sound && position.get() == guessed_position_ && place.get().page == guessed_slot_.page) [[likely]]
      return;
    await_copies();
    share_ = Share(a_.range(group_.sequence, group_.token), split_, splits_);
    if (!share_.is_empty()) start_both(0, share_.first);
  }

  /// For the 16 keys from each `first` on, it calls `meet_keys(their tile, first)`, and then
  /// `meet_values(their tile, what that gave)`.
  __device__ __forceinline__ void for_each_tile(const auto& meet_keys, const auto& meet_values) const {
    const int turns_ahead = kTiles / tiles_each_;
#pragma unroll 1
    for (int turn = 1; turn < turns_ahead; ++turn) {
      const int first = share_.first + turn * share_.stride();
      if (first < share_.range.last) {
        start_both(turn * tiles_each_, first);
      } else {
        for (int i = 0; i < tiles_each_; ++i) commit_copies();
      }
    }
    const auto await_tile = [] {
      await_copy_groups<kTiles - 1>(kTiles - 1);
      __syncwarp();
    };
#pragma unroll 1
    for (int first = share_.first, at = 0; first < share_.range.last;
         first += share_.stride(), at = (at + tiles_each_) & (kTiles - 1)) {
      const int next = first + turns_ahead * share_.stride();
      const bool has_next = next < share_.range.last;
      const kernels::Slot slot = has_next ? place_of(next).get() : kernels::Slot{};
      await_tile();
      const auto weights = meet_keys(tiles_[at], first);
      __syncwarp();
      const KeyRange range = has_next ? range_in(slot) : KeyRange{};
      const TileSource<kDType, kDim> source(a_, group_, range.last > 0 ? slot : kernels::Slot{0, 0}, policy_);
      if (tiles_each_ > 1) {
        if (has_next) source.start_keys(tiles_[at], next, range);
        commit_copies();
        await_tile();
      }
      auto& values = tiles_[at + tiles_each_ - 1];
      meet_values(values, weights);
      __syncwarp();
      if (has_next) source.start_values(values, next, range, tiles_each_ == 1);
      commit_copies();
    }
  }

  __device__ const Share& share() const { return share_; }

 private:
  static constexpr int kTiles = std::extent_v<WarpTiles<kDType, kDim>>;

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
  /// Each tile is a group of copies.
  __device__ __forceinline__ void start_both(const TileSource<kDType, kDim>& source, int at, int first,
                                             KeyRange range) const {
    if (tiles_each_ > 1) {
      source.start_keys(tiles_[at], first, range);
      commit_copies();
    }
    source.start_values(tiles_[at + tiles_each_ - 1], first, range, tiles_each_ == 1);
    commit_copies();
  }
  __device__ __forceinline__ void start_both(int at, int first) const {
    const kernels::Slot slot = place_of(first).get();
    const KeyRange range = range_in(slot);
    start_both({a_, group_, range.last > 0 ? slot : kernels::Slot{0, 0}, policy_}, at, first, range);
  }

  uint64_t policy_;
  int tiles_each_;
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
