// Attention with a running softmax. A task owns a tile of the queries that share one key head, and meets the keys a
// tile at a time. Each segment of keys has sums of its own, which are then merged in order. Tiles and segments start at
// fixed keys, so a query's bits do not depend on the other queries, or on whether threads share its segments.
#include "kernels/attention.hpp"

#include <bitset>
#include <utility>

#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/dense.hpp"
#include "cpu/vector/float8.hpp"
#include "cpu/vector/maps.hpp"
#include "cpu/vector/rows.hpp"

namespace frit::cpu {
namespace {

using kernels::AttentionView;
using kernels::KeyRange;
using kernels::kInfinity;

constexpr int kTileQueries = 96;
constexpr int kTileKeys = 64;
constexpr int kSegmentKeys = 4 * kTileKeys;

/// A query's running sums: its values, padded, then these two.
struct Running {
  static int64_t floats(const AttentionView& view) { return round_up(view.value_dim, kTileColumns) + kTileColumns; }
  static float& top(Tile<float> sums, int64_t query) { return sums[query + 1][-2]; }
  static float& total(Tile<float> sums, int64_t query) { return sums[query + 1][-1]; }
};

class QueryTile {
 public:
  static int64_t count(const AttentionView& view) { return view.kv_heads() * view.tile_count(kTileQueries); }
  /// A tile of an 8-bit cache is widened before it is used.
  static int64_t widened_floats(const AttentionView& view) {
    return int64_t{kTileKeys} * std::max(view.dim, view.value_dim);
  }
  static int64_t scratch_floats(const AttentionView& view) {
    return int64_t{kTileQueries} * (view.dim + kTileKeys) + (kTileKeys + 8) * (view.dim + Running::floats(view)) +
           widened_floats(view);
  }

  QueryTile(const AttentionView& view, int64_t number) : view_(view) {
    const int64_t tiles = view.tile_count(kTileQueries);
    const kernels::QueryTile tile = view.tile(static_cast<int>(number / tiles), number % tiles, kTileQueries);
    sequence_ = tile.sequence;
    kv_head_ = tile.kv_head;
    first_ = tile.first;
    queries_ = std::clamp<int64_t>(tile.end_token * view.group_size - first_, 0, kTileQueries);
    for (int64_t i = 0; i < queries_; ++i) all_ = all_.join(ranges_[i] = view.range(sequence_, token(i)));
  }

  /// The numbers of the segments that have any of its keys.
  KeyRange segments() const { return {all_.first / kSegmentKeys, static_cast<int>(ceil_div(all_.last, kSegmentKeys))}; }

  void clear(Tile<float> sums) const {
    for (int64_t i = 0; i < queries_; ++i) {
      std::fill_n(sums[i], sums.stride, 0.0F);
      Running::top(sums, i) = -kInfinity;
    }
  }

  void load_queries(float* scratch) {
    q_ = {scratch, view_.dim};
    scores_ = {q_[kTileQueries], kTileKeys};
    for (int64_t i = 0; i < queries_; ++i) {
      affine_row(widened(view_.q.at(sequence_, token(i), head(i)), view_.dim, q_[i]), view_.dim, 0, view_.scale,
                 nullptr, nullptr, q_[i]);
    }
  }

  void attend(int segment, Tile<float> sums) const {
    clear(sums);
    const int last = std::min((segment + 1) * kSegmentKeys, all_.last);
    for (int key = std::max(segment * kSegmentKeys, all_.first); key < last;) {
      const kernels::Slot slot = view_.paging.find(sequence_, key);
      const int64_t end_of_page = key + view_.paging.page_size - slot.index;
      const auto next = static_cast<int>(std::min<int64_t>({round_up(key + 1, kTileKeys), last, end_of_page}));
      if (slot.page >= 0) meet_keys(slot, {key, next}, sums, scores_[kTileQueries]);
      key = next;
    }
  }

  /// Folds the sums of a later part of the keys into `sums`.
  void merge(Tile<float> sums, Tile<float> later) const {
    for (int64_t i = 0; i < queries_; ++i) {
      if (Running::total(later, i) == 0) continue;
      raise_top(sums, i, Running::top(later, i));
      const float factor = std::exp(Running::top(later, i) - Running::top(sums, i));
      for (int d = 0; d < view_.value_dim; ++d) sums[i][d] += factor * later[i][d];
      Running::total(sums, i) += factor * Running::total(later, i);
    }
  }

  void write(Tile<float> sums) const {
    for (int64_t i = 0; i < queries_; ++i) {
      const float total = Running::total(sums, i);
      affine_row(sums[i], view_.value_dim, 0, 1 / (total + view_.sink_weight(head(i), Running::top(sums, i))), nullptr,
                 nullptr, sums[i]);
      if (total == 0) std::fill_n(sums[i], view_.value_dim, 0.0F);
      narrow(sums[i], view_.value_dim, view_.y.at(sequence_, token(i), head(i)));
    }
  }

 private:
  int64_t token(int64_t i) const { return (first_ + i) / view_.group_size; }
  int64_t head(int64_t i) const { return kv_head_ * view_.group_size + (first_ + i) % view_.group_size; }

  void raise_top(Tile<float> sums, int64_t i, float top) const {
    float& old = Running::top(sums, i);
    if (top <= old) return;
    const float factor = std::exp(old - top);
    affine_row(sums[i], view_.value_dim, 0, factor, nullptr, nullptr, sums[i]);
    Running::total(sums, i) *= factor;
    old = top;
  }

  void score(Rows keys, int count, float* scratch) const {
    const Tile<float> columns{scratch, kTileKeys};
    if (count < kTileKeys) std::fill_n(scratch, int64_t{kTileKeys} * view_.dim, 0.0F);
    transpose_rows(keys, count, view_.dim, columns, columns[view_.dim]);
    std::fill_n(scores_.data, queries_ * kTileKeys, 0.0F);
    products<float>().multiply_add(q_, columns, scores_, queries_, count, view_.dim);
  }

  void cap_scores(float* scores, int count) const {
    const void* inputs[] = {scores};
    affine_row(scores, count, 0, 1 / view_.softcap, nullptr, nullptr, scores);
    map_row(ops::Function::tanh, DType::f32, inputs, count, scores);
    affine_row(scores, count, 0, view_.softcap, nullptr, nullptr, scores);
  }

  /// Applies query i's range and mask to its scores, and returns the keys that it sees.
  std::bitset<kTileKeys> hide_keys(int64_t i, KeyRange keys) const {
    std::bitset<kTileKeys> seen;
    if (view_.mask == nullptr && ranges_[i].first <= keys.first && ranges_[i].last >= keys.last) return seen.set();
    for (int key = keys.first; key < keys.last; ++key) {
      float bias = ranges_[i].contains(key) ? 0 : -kInfinity;
      if (view_.mask != nullptr && bias == 0) bias = view_.bias(sequence_, token(i), head(i), key);
      float& score = scores_[i][key - keys.first];
      seen[key - keys.first] = bias != -kInfinity;
      score = bias == -kInfinity ? bias : score + bias;
    }
    return seen;
  }

  Rows rows_of(const kernels::Cache& cache, kernels::Slot slot, int count, int dim, float* room) const {
    const kernels::CachedRow first = cache.at(slot, kv_head_);
    if (first.dtype != DType::f8_e4m3) return {first.floats(), cache.slot_stride};
    widen_e4m3({first.data, cache.slot_stride}, count, dim, room);
    return {{reinterpret_cast<std::byte*>(room), DType::f32}, dim};
  }

  void meet_keys(kernels::Slot slot, KeyRange keys, Tile<float> sums, float* scratch) const {
    const int count = keys.last - keys.first;
    float* const room = std::exchange(scratch, scratch + widened_floats(view_));
    score(rows_of(view_.keys, slot, count, view_.dim, room), count, scratch);
    std::bitset<kTileKeys> seen;
    for (int64_t i = 0; i < queries_; ++i) {
      if (view_.softcap != 0) cap_scores(scores_[i], count);
      seen |= hide_keys(i, keys);
      raise_top(sums, i, max_row(scores_[i], count));
      const float top = Running::top(sums, i);
      exp_row(scores_[i], count, top == -kInfinity ? 0 : top);
      // Each weight is added in the place of its key, whichever keys the tile's other queries see.
      float weights[kTileKeys] = {};
      std::copy_n(scores_[i], count, weights + keys.first % kTileKeys);
      Running::total(sums, i) += sum_row(weights, kTileKeys);
    }
    // A value that no query sees may hold NaN, which a weight of 0 would not remove.
    const Tile<float> values{scratch, round_up(view_.value_dim, kTileColumns)};
    const Rows source = rows_of(view_.values, slot, count, view_.value_dim, room);
    for (int key = 0; key < count; ++key) {
      const int64_t kept = seen[key] ? view_.value_dim : 0;
      widen(source[key], kept, values[key]);
      std::fill(values[key] + kept, values[key + 1], 0.0F);
    }
    products<float>().multiply_add(scores_, values, sums, queries_, view_.value_dim, count);
  }

  const AttentionView& view_;
  int64_t sequence_;
  int64_t kv_head_;
  int64_t first_;
  int64_t queries_;
  Tile<float> q_{};
  Tile<float> scores_{};
  KeyRange ranges_[kTileQueries];
  KeyRange all_;
};

/// Each task has all of a tile's segments.
void plan_whole_tiles(const kernels::AttentionCall& call, PlanBuilder& plan) {
  const int64_t tiles = QueryTile::count(call.sizes);
  const int64_t stride = Running::floats(call.sizes);
  const Workers workers(plan, tiles, int64_t{2} * kTileQueries * stride + QueryTile::scratch_floats(call.sizes));
  plan.launch([=](const Run& run) {
    const AttentionView view = call.bind(run);
    view.check_starts(0, 1);
    parallel_for(tiles, workers.count(), [&](int64_t number, int worker) {
      const Tile<float> sums{workers.scratch(run, worker), stride};
      const Tile<float> later{sums[kTileQueries], stride};
      QueryTile tile(view, number);
      tile.load_queries(later[kTileQueries]);
      tile.clear(sums);
      for (int segment = tile.segments().first; segment < tile.segments().last; ++segment) {
        tile.attend(segment, later);
        tile.merge(sums, later);
      }
      tile.write(sums);
    });
  });
}

/// Each task has one segment, and keeps its sums until all have finished.
void plan_segments(const kernels::AttentionCall& call, int64_t segments, PlanBuilder& plan) {
  const int64_t tiles = QueryTile::count(call.sizes);
  const int64_t queries = std::min<int64_t>(kTileQueries, call.sizes.tokens * call.sizes.group_size);
  const Workers workers(plan, tiles * segments, QueryTile::scratch_floats(call.sizes));
  const Tensor sums = plan.temporary({tiles * (segments + 1), queries, Running::floats(call.sizes)}, DType::f32);
  plan.launch([=](const Run& run) {
    const AttentionView view = call.bind(run);
    view.check_starts(0, 1);
    const auto sums_of = [&](int64_t tile, int64_t segment) {
      return Tile<float>{run.data<float>(sums) + (segment * tiles + tile) * sums.stride(0), sums.stride(1)};
    };
    parallel_for(tiles * segments, workers.count(), [&](int64_t task, int worker) {
      QueryTile tile(view, task % tiles);
      const auto segment = static_cast<int>(task / tiles);
      if (!tile.segments().contains(segment)) return;
      tile.load_queries(workers.scratch(run, worker));
      tile.attend(segment, sums_of(task % tiles, segment));
    });
    for (int64_t number = 0; number < tiles; ++number) {
      const QueryTile tile(view, number);
      const Tile<float> all = sums_of(number, segments);
      tile.clear(all);
      for (int segment = tile.segments().first; segment < tile.segments().last; ++segment)
        tile.merge(all, sums_of(number, segment));
      tile.write(all);
    }
  });
}

bool plan_attention(const kernels::AttentionCall& call, PlanBuilder& plan) {
  const int64_t segments = ceil_div(call.capacity(), kSegmentKeys);
  if (segments > 1 && QueryTile::count(call.sizes) < int64_t{2} * thread_count()) {
    plan_segments(call, segments, plan);
  } else {
    plan_whole_tiles(call, plan);
  }
  return true;
}

const kernels::AttentionRegistration attention_kernels(kernel_table(), plan_attention, 1);

}  // namespace
}  // namespace frit::cpu
