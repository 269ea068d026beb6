// attention and paged_attention as one problem.
#pragma once

#include "core/dispatch/plan_builder.hpp"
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

/// What a kernel needs, as plain data.
struct AttentionView {
  Heads q;
  Heads y;
  Cache keys;
  Cache values;
  Paging paging;
  Indices positions;
  Indices lengths;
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
  bool causal = false;
  bool has_offset = false;
  int64_t offset = 0;
  int64_t window = 0;  ///< 0 for none

  /// The keys that a query sees, the mask aside.
  FRIT_ANYWHERE KeyRange range(int64_t sequence, int64_t token) const {
    int64_t last = paging.capacity();
    int64_t place = 0;
    if (paging.paged) {
      place = positions[sequence * tokens + token];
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

  int64_t capacity() const { return keys.size(2) * (page_table ? page_table.size(1) : 1); }
  AttentionView bind(const Run& run) const;
};

using AttentionPlanner = bool (*)(const AttentionCall& call, PlanBuilder& plan);

struct AttentionRegistration {
  /// The rows of every tensor that `planner` gets start at multiples of `alignment` bytes.
  AttentionRegistration(KernelTable& table, AttentionPlanner planner, int alignment);
};

}  // namespace frit::kernels
