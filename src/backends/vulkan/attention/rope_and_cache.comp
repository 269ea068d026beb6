// The problem of rotary_heads.hpp: each head's norm, the rotation, and the way into the cache. A workgroup has queries,
// keys or values, and a warp one head of a token. All of its loads start together, but for that of the page.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "math.glsl"
#include "paging.glsl"
#include "warp.glsl"

OPTION(0, uint, kNormWeight);  // the dtype of any that there are
SIZE(1, kPairs);               // of each lane

ARGUMENTS {
  int64_t groups;
  View q;
  View k;
  View v;
  View q_norm_weight;
  View k_norm_weight;
  View v_norm_weight;
  View y;
  View key_cache;
  View value_cache;
  View positions;
  View frequencies;
  Paging paging;
  uint tokens;
  uint query_heads;
  uint kv_heads;
  uint key_dim;
  uint value_dim;
  uint frequency_count;
  uint tokens_per_sequence;
  float eps;
  float magnitude;
  bool interleaved;
};

// Of this workgroup's part.
View x, target;
int64_t norm_weight;
uint group, heads, dim, rotary_pairs;
bool is_cached;

uint groups_of(uint count) { return (tokens * count + kWarps - 1) / kWarps; }

void find_part() {
  group = group_number();
  is_cached = group >= groups_of(query_heads);
  x = q, norm_weight = q_norm_weight.at, target = y, heads = query_heads, dim = key_dim, rotary_pairs = frequency_count;
  if (!is_cached) return;
  group -= groups_of(query_heads);
  x = k, norm_weight = k_norm_weight.at, target = key_cache, heads = kv_heads;
  if (group < groups_of(kv_heads)) return;
  group -= groups_of(kv_heads);
  x = v, norm_weight = v_norm_weight.at, target = value_cache, dim = value_dim, rotary_pairs = 0;
}

uint pair_of(uint i) { return min(lane_id() + i * kWarpSize, dim / 2 - 1); }
uvec2 places_of(uint pair) { return interleaved || pair >= rotary_pairs ? 2 * pair + uvec2(0, 1) : pair + uvec2(0, rotary_pairs); }
vec2 load_pair(uint dtype, int64_t at, uvec2 places) { return vec2(load_float(dtype, at, places.x), load_float(dtype, at, places.y)); }

void finish_pair(uint i, vec2 values, float angle, int64_t to) {
  if (pair_of(i) < rotary_pairs) {
    vec2 rotation;
    sincos_of(angle, rotation.x, rotation.y);
    values = magnitude * (values * rotation.x + vec2(-values.y, values.x) * rotation.y);
  }
  [[unroll]] for (int side = 0; side < 2; ++side) {
    if (lane_id() + i * kWarpSize < dim / 2) store_result(is_cached, target.dtype, to, places_of(pair_of(i))[side], values[side]);
  }
}

void main() {
  if (group_number() >= groups) return;
  find_part();
  const uint count = tokens * heads, wanted = group * kWarps + warp_id(), number = min(wanted, count - 1);
  const uint token = number / heads, head = number % heads;
  vec2 values[kPairs], weights[kPairs];
  float own_frequencies[kPairs], squares = 0;
  [[unroll]] for (uint i = 0; i < kPairs; ++i) {
    values[i] = load_pair(kF32, x.at + number * x.strides[0], places_of(pair_of(i)));
    own_frequencies[i] = pair_of(i) < rotary_pairs ? load_float(kF32, frequencies.at, pair_of(i)) : 0;
  }
  [[unroll]] for (uint i = 0; i < kPairs; ++i) weights[i] = vec2(1);
  if (norm_weight != 0) {
    [[unroll]] for (uint i = 0; i < kPairs; ++i) weights[i] = load_pair(kNormWeight, norm_weight, places_of(pair_of(i)));
  }
  const int64_t position = load_index(positions, token);
  [[unroll]] for (uint i = 0; i < kPairs; ++i) squares += lane_id() + i * kWarpSize < dim / 2 ? dot(values[i], values[i]) : 0;
  squares = warp_sum(squares);
  const float scale = norm_weight != 0 ? inversesqrt(squares / dim + eps) : 1;
  if (wanted >= count) return;
  int64_t to = target.at + number * target.strides[0];
  if (is_cached) {
    const i64vec2 slot = slot_to_write(paging, token / tokens_per_sequence, position);
    if (slot.x < 0) return;
    to = cached_row(target, slot, head);
  }
  if (kSoftware) {
    [[dont_unroll]] for (uint i = 0; i < kPairs; ++i) finish_pair(i, values[i] * (scale * weights[i]), float(position) * own_frequencies[i], to);
  } else {
    [[unroll]] for (uint i = 0; i < kPairs; ++i) finish_pair(i, values[i] * (scale * weights[i]), float(position) * own_frequencies[i], to);
  }
}
