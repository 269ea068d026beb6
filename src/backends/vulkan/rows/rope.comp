// Rotary embedding. A thread owns one pair of one token, or eight where rows are aligned, in a band of heads that share
// their sines and cosines. The threads past the pairs copy the values that do not rotate.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "math.glsl"

DTYPE(0, kX);
SIZE(0, kPairs);

ARGUMENTS {
  int64_t groups;
  View x;  // [tokens, heads, dim]
  View y;
  View positions;
  View frequencies;
  View cosines;
  View sines;
  int64_t tokens;
  int64_t heads;
  int64_t dim;
  int64_t pairs;
  int64_t band;
  int64_t table_rows;
  Faults faults;
  float log_ratio_high;  // between one pair's frequency and the next
  float log_ratio_low;
  bool interleaved;
};

vec2 rotation_of(int64_t position, int64_t pair) {
  vec2 rotation = vec2(1, 0);
  if (table_rows >= 0) {
    if (!check(faults, position, table_rows, kRopePosition)) return vec2(0);
    return vec2(load_float(cosines.dtype, cosines.at + position * cosines.strides[0], pair),
                load_float(sines.dtype, sines.at + position * sines.strides[0], pair));
  }
  const float steps = float(pair);
  float frequency = exp_of(steps * log_ratio_high, steps * log_ratio_low + lost_in_product(steps, log_ratio_high, steps * log_ratio_high));
  if (frequencies.at != 0) frequency = load_float(kF32, frequencies.at, pair);
  sincos_of(float(position) * frequency, rotation.x, rotation.y);
  return rotation;
}

Vec8 fetch(int64_t row, int64_t i) {
  return kPairs > 1 ? load_vec8(dtype_of(x, kX), row, i) : Vec8(load_float(dtype_of(x, kX), row, i));
}

void put(int64_t row, int64_t i, Vec8 values) {
  if (kPairs > 1) store_vec8(dtype_of(x, kX), row, i, values);
  if (kPairs == 1) store_float(dtype_of(x, kX), row, i, values[0].x);
}

void main() {
  const int64_t bands = quotient(heads + band - 1, band), units = (dim - pairs) / kPairs;
  const int64_t item = quotient(thread_number(), units), token = quotient(item, bands);
  const int64_t pair = (thread_number() - item * units) * kPairs;
  if (token >= tokens) return;
  const bool rotates = pair < pairs, alternates = kPairs > 1 && interleaved;
  const int64_t first = !rotates ? pair + pairs : interleaved ? 2 * pair : pair;
  const int64_t second = !rotates ? first : first + (interleaved ? kPairs : pairs);
  const int64_t head = (item - token * bands) * band;
  const int64_t from = x.at + token * x.strides[0], to = y.at + token * y.strides[0];
  // Each head is fetched a step ahead, so that memory is busy during the arithmetic.
  Vec8 next_a = fetch(from, head * dim + first), next_b = fetch(from, head * dim + second);
  const int64_t position = load_index(positions, token);
  Vec8 cosine = Vec8(0), sine = Vec8(0);
  [[unroll]] for (uint k = 0; k < kPairs; ++k) {
    const vec2 rotation = rotates ? rotation_of(position, pair + k) : vec2(0);
    cosine[k / 4][k % 4] = rotation.x, sine[k / 4][k % 4] = rotation.y;
  }
  const int64_t end = min(heads, head + band) * dim;
  for (int64_t at = head * dim; at < end; at += dim) {
    Vec8 a = next_a, b = next_b;
    if (at + dim < end) next_a = fetch(from, at + dim + first), next_b = fetch(from, at + dim + second);
    if (rotates) {
      const Vec8 p = alternates ? Vec8(a[0].xz, a[1].xz, b[0].xz, b[1].xz) : a, q = alternates ? Vec8(a[0].yw, a[1].yw, b[0].yw, b[1].yw) : b;
      const Vec8 r = matrixCompMult(p, cosine) - matrixCompMult(q, sine), s = matrixCompMult(p, sine) + matrixCompMult(q, cosine);
      a = alternates ? Vec8(vec4(r[0].xy, s[0].xy).xzyw, vec4(r[0].zw, s[0].zw).xzyw) : r;
      b = alternates ? Vec8(vec4(r[1].xy, s[1].xy).xzyw, vec4(r[1].zw, s[1].zw).xzyw) : s;
      put(to, at + second, b);
    }
    put(to, at + first, a);
  }
}
