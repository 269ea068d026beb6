// attention and paged_attention as one problem.
#pragma once

#include "core/dispatch/plan_builder.hpp"
#include "kernels/array/walk.hpp"
#include "kernels/paging.hpp"

namespace frit::kernels {

/// [sequences, tokens, heads, dim], with dense rows.
struct Heads {
  Floats first;
  int64_t sequence_stride = 0;
  int64_t token_stride = 0;
  int64_t head_stride = 0;

  FRIT_ANYWHERE Floats at(int64_t sequence, int64_t token, int64_t head) const {
    return first + (sequence * sequence_stride + token * token_stride + head * head_stride);
  }
};

/// The keys [first, last).
struct KeyRange {
  int first = 0;
  int last = 0;

  FRIT_ANYWHERE bool contains(int key) const { return key >= first && key < last; }
  /// The least range that holds both.
  FRIT_ANYWHERE KeyRange join(KeyRange other) const {
    if (other.first >= other.last) return *this;
    if (first >= last) return other;
    return {first < other.first ? first : other.first, last > other.last ? last : other.last};
  }
  /// Part `index` of `count`. Parts are whole tiles, so the last ones may be empty.
  FRIT_ANYWHERE KeyRange part(int index, int count, int tile) const {
    const int64_t each = int64_t{(last - first + count * tile - 1) / (count * tile)} * tile;
    const auto clip = [this](int64_t key) { return static_cast<int>(key < last ? key : last); };
    return {clip(first + index * each), clip(first + (index + 1) * each)};
  }
};

/// Some queries of one sequence that share a key head. They are numbered by token, and then by head within the group.
struct QueryTile {
  int64_t sequence;
  int kv_head;
  int64_t first;
  /// The sequence's tokens end here. A tile that starts beyond them is empty.
  int64_t end_token;
};

/// What a kernel needs, as plain data. In a flat list, `tokens` are those of all sequences, and are numbered through.
struct AttentionView {
  Heads q;
  Heads y;
  Cache keys;
  Cache values;
  Paging paging;
  Indices positions;
  Indices lengths;
  Indices starts;
  const float* sinks = nullptr;
  const std::byte* mask = nullptr;
  DType mask_dtype = DType::boolean;
  int64_t mask_byte_strides[4] = {};  ///< sequence, token, head, key

  int64_t sequences = 0;
  int64_t tokens = 0;
  int heads = 0;
  int group_size = 1;  ///< query heads for each key head
  int dim = 0;
  int value_dim = 0;
  float scale = 1;
  float softcap = 0;  ///< 0 for none
  bool is_flat = false;
  bool causal = false;
  bool has_offset = false;
  int64_t offset = 0;
  int64_t window = 0;  ///< 0 for none

  FRIT_ANYWHERE int kv_heads() const { return heads / group_size; }
  /// How many tokens there are in all.
  FRIT_ANYWHERE int64_t rows() const { return is_flat ? tokens : sequences * tokens; }

  /// How many tiles of `queries` there are for each key head. In a flat list, some are empty.
  FRIT_ANYWHERE int64_t tile_count(int queries) const {
    return is_flat ? tokens * group_size / queries + sequences
                   : (tokens * group_size + queries - 1) / queries * sequences;
  }

  /// The last tokens see the most keys, and so have the first tiles.
  FRIT_ANYWHERE QueryTile tile(int kv_head, int64_t index, int queries) const {
    const int64_t number = tile_count(queries) - 1 - index;
    if (!is_flat) {
      const int64_t place = quotient(number, sequences);
      return {number - place * sequences, kv_head, place * queries, tokens};
    }
    const auto first_tile = [&](int64_t sequence) { return start_of(sequence) * group_size / queries + sequence; };
    const int64_t sequence = last_sequence_with(first_tile, number);
    return {sequence, kv_head, start_of(sequence) * group_size + (number - first_tile(sequence)) * queries,
            start_of(sequence + 1)};
  }

  /// Of a flat list. Whatever `starts` holds, this is a token's number or the end.
  FRIT_ANYWHERE int64_t start_of(int64_t sequence) const {
    const int64_t start = sequence == 0 ? 0 : sequence == sequences ? tokens : starts[sequence];
    return start < 0 ? 0 : start > tokens ? tokens : start;
  }
  /// The last sequence whose `measure` is at most `limit`.
  template <class Measure>
  FRIT_ANYWHERE int64_t last_sequence_with(const Measure& measure, int64_t limit) const {
    int64_t low = 0;
    for (int64_t high = sequences; high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      (measure(middle) <= limit ? low : high) = middle;
    }
    return low;
  }
  /// Some threads share this, each from its `first` sequence on.
  FRIT_ANYWHERE void check_starts(int64_t first, int64_t step) const {
    for (int64_t sequence = first; is_flat && sequence < sequences; sequence += step) {
      if (sequence == 0) paging.faults.check(starts[0], 1, Fault::expert_count);
      paging.faults.check(starts[sequence + 1] - starts[sequence], tokens + 1, Fault::expert_count);
      if (sequence + 1 == sequences) paging.faults.check(starts[sequences] - tokens, 1, Fault::expert_count);
    }
  }

  /// What a head's sink adds to the total of a softmax whose largest score is `top`.
  FRIT_ANYWHERE float sink_weight(int64_t head, float top) const {
    return sinks != nullptr && top != -kInfinity ? expf(sinks[head] - top) : 0;
  }

  /// The keys that a query sees, the mask aside.
  FRIT_ANYWHERE KeyRange range(int64_t sequence, int64_t token) const {
    int64_t last = paging.capacity();
    int64_t place = 0;
    if (paging.paged) {
      place = positions[(is_flat ? 0 : sequence * tokens) + token];
      if (place < 0 || !paging.faults.check(place, last, Fault::cache_position)) return {};
    } else {
      if (lengths && !paging.faults.check(lengths[sequence], last + 1, Fault::key_length)) return {};
      if (lengths) last = lengths[sequence];
      place = token + (has_offset ? offset : last - tokens);
    }
    return range_from(place, last);
  }

  /// Those of the first `last` keys that a query in this place sees.
  FRIT_ANYWHERE KeyRange range_from(int64_t place, int64_t last) const {
    if (causal && place < last) last = place + 1;
    const int64_t first = window > 0 && place >= window ? place - window + 1 : 0;
    return first < last ? KeyRange{static_cast<int>(first), static_cast<int>(last)} : KeyRange{};
  }

  /// What the mask adds to a score. Minus infinity hides the key.
  FRIT_ANYWHERE float bias(int64_t sequence, int64_t token, int64_t head, int64_t key) const {
    const int64_t* strides = mask_byte_strides;
    const float value = load_float(
        mask_dtype, mask + sequence * strides[0] + token * strides[1] + head * strides[2] + key * strides[3]);
    return mask_dtype != DType::boolean ? value : value != 0 ? 0 : -kInfinity;
  }
};

struct AttentionCall {
  /// All but the addresses.
  AttentionView sizes;
  Tensor q;
  Tensor y;
  Tensor keys;
  Tensor values;
  Tensor page_table;
  Tensor positions;
  Tensor lengths;
  Tensor mask;
  Tensor sinks;
  Tensor starts;

  int64_t capacity() const { return keys.size(2) * (page_table ? page_table.size(1) : 1); }
  AttentionView bind(const Run& run) const;
};

using AttentionPlanner = bool (*)(const AttentionCall& call, PlanBuilder& plan);

struct AttentionRegistration {
  /// The rows of every tensor that `planner` gets start at multiples of `alignment` bytes.
  AttentionRegistration(KernelTable& table, AttentionPlanner planner, int alignment);
};

}  // namespace frit::kernels
