// What norm_qkv_rope does to its queries, keys or values: each head's norm, the rotation, and the way into the cache. A
// warp owns one head of a token.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "math.glsl"
#include "paging.glsl"
#include "warp.glsl"

OPTION(0, bool, kNormalises);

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

void main() {
  if (group_number() >= groups) return;
  const uint wanted = group_number() * kWarps + warp_id(), number = min(wanted, count - 1);
  const uint token = number / heads, head = number % heads;
  const int64_t row = x.at + 4 * int64_t(number) * dim, position = load_index(positions, token);
  float scale = 1;
  if (kNormalises) {
    float squares = 0;
    for (uint i = lane_id(); i < dim; i += kWarpSize) squares += load_float(kF32, row, i) * load_float(kF32, row, i);
    scale = inversesqrt(warp_sum(squares) / dim + eps);
  }
  if (wanted >= count) return;
  int64_t to = y.at + token * y.strides[0] + int64_t(head) * dim * y.strides[1];
  if (paging.table.at != 0) {
    const i64vec2 slot = slot_to_write(paging, token / tokens_per_sequence, position);
    if (slot.x < 0) return;
    to = cached_row(y, slot, head);
  }
  for (uint pair = lane_id(); pair < dim / 2; pair += kWarpSize) {
    const uvec2 places = interleaved || pair >= rotary_pairs ? 2 * pair + uvec2(0, 1) : pair + uvec2(0, rotary_pairs);
    vec2 values = vec2(load_float(kF32, row, places.x), load_float(kF32, row, places.y));
    if (kNormalises) values *= scale * vec2(load_float(norm_weight.dtype, norm_weight.at, places.x), load_float(norm_weight.dtype, norm_weight.at, places.y));
    if (pair < rotary_pairs) {
      vec2 rotation;
      sincos_of(float(position) * load_float(kF32, frequencies.at, pair), rotation.x, rotation.y);
      values = magnitude * (values * rotation.x + vec2(-values.y, values.x) * rotation.y);
    }
    [[unroll]] for (int i = 0; i < 2; ++i) store_result(paging.table.at != 0, y.dtype, to, places[i], values[i]);
  }
}
