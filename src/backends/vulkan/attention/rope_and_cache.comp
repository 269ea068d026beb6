// What norm_qkv_rope does to its queries, keys or values: each head's norm, the rotation, and the way into the cache. A
// warp owns one head of a token. All of its loads start together, but for that of the page.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "math.glsl"
#include "paging.glsl"
#include "warp.glsl"

DTYPE(1, kNormWeight);
OPTION(0, bool, kNormalises);
SIZE(1, kPairs);  // of each lane

ARGUMENTS {
  int64_t groups;
  View x;  // contiguous f32
  View norm_weight;
  View y;  // or the cache, with a page table
  View positions;
  View frequencies;
  Paging paging;
  uint count;  // of all tokens' heads
  uint heads;
  uint dim;
  uint rotary_pairs;
  uint tokens_per_sequence;
  float eps;
  float magnitude;
  bool interleaved;
};

uint pair_of(uint i) { return min(lane_id() + i * kWarpSize, dim / 2 - 1); }
uvec2 places_of(uint pair) { return interleaved || pair >= rotary_pairs ? 2 * pair + uvec2(0, 1) : pair + uvec2(0, rotary_pairs); }
vec2 load_pair(uint dtype, int64_t at, uvec2 places) { return vec2(load_float(dtype, at, places.x), load_float(dtype, at, places.y)); }

void finish_pair(uint i, vec2 values, float angle, int64_t to) {
  if (pair_of(i) < rotary_pairs) {
    vec2 rotation;
    sincos_of(angle, rotation.x, rotation.y);
    values = magnitude * (values * rotation.x + vec2(-values.y, values.x) * rotation.y);
  }
  [[unroll]] for (int k = 0; k < 2; ++k) {
    if (lane_id() + i * kWarpSize < dim / 2) store_result(paging.table.at != 0, y.dtype, to, places_of(pair_of(i))[k], values[k]);
  }
}

void main() {
  if (group_number() >= groups) return;
  const uint wanted = group_number() * kWarps + warp_id(), number = min(wanted, count - 1);
  const uint token = number / heads, head = number % heads;
  vec2 values[kPairs], weights[kPairs];
  float own_frequencies[kPairs], squares = 0;
  [[unroll]] for (uint i = 0; i < kPairs; ++i) {
    values[i] = load_pair(kF32, x.at + 4 * int64_t(number) * dim, places_of(pair_of(i)));
    own_frequencies[i] = pair_of(i) < rotary_pairs ? load_float(kF32, frequencies.at, pair_of(i)) : 0;
  }
  [[unroll]] for (uint i = 0; i < kPairs; ++i) weights[i] = kNormalises ? load_pair(dtype_of(norm_weight, kNormWeight), norm_weight.at, places_of(pair_of(i))) : vec2(1);
  const int64_t position = load_index(positions, token);
  [[unroll]] for (uint i = 0; i < kPairs; ++i) squares += lane_id() + i * kWarpSize < dim / 2 ? dot(values[i], values[i]) : 0;
  const float scale = kNormalises ? inversesqrt(warp_sum(squares) / dim + eps) : 1;
  if (wanted >= count) return;
  int64_t to = y.at + token * y.strides[0] + int64_t(head) * dim * y.strides[1];
  if (paging.table.at != 0) {
    const i64vec2 slot = slot_to_write(paging, token / tokens_per_sequence, position);
    if (slot.x < 0) return;
    to = cached_row(y, slot, head);
  }
  if (kSoftware) {
    [[dont_unroll]] for (uint i = 0; i < kPairs; ++i) finish_pair(i, values[i] * (scale * weights[i]), float(position) * own_frequencies[i], to);
  } else {
    [[unroll]] for (uint i = 0; i < kPairs; ++i) finish_pair(i, values[i] * (scale * weights[i]), float(position) * own_frequencies[i], to);
  }
}
