// Rotary embedding. A thread owns one pair of one token, or eight where rows are aligned, in a band of heads that share
// their sines and cosines. The threads past the pairs copy the values that do not turn.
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
  int64_t faults;
  float log_ratio_high;  // between one pair's frequency and the next
  float log_ratio_low;
  bool interleaved;
};

vec2 turn_of(int64_t position, int64_t pair) {
  vec2 turn = vec2(1, 0);
  if (table_rows >= 0) {
    if (!check(faults, position, table_rows, kRopePosition)) return turn;
    return vec2(load_float(cosines.dtype, cosines.at + position * cosines.strides[0], pair),
                load_float(sines.dtype, sines.at + position * sines.strides[0], pair));
  }
  const float steps = float(pair);
  float frequency = exp_of(steps * log_ratio_high, steps * log_ratio_low + lost_in_product(steps, log_ratio_high, steps * log_ratio_high));
  if (frequencies.at != 0) frequency = load_float(kF32, frequencies.at, pair);
  sincos_of(float(position) * frequency, turn.x, turn.y);
  return turn;
}

Octet fetch(int64_t row, int64_t i) {
  return kPairs > 1 ? load_octet(dtype_of(x, kX), row, i) : Octet(load_float(dtype_of(x, kX), row, i));
}

void put(int64_t row, int64_t i, Octet values) {
  if (kPairs > 1) store_octet(dtype_of(x, kX), row, i, values);
  if (kPairs == 1) store_float(dtype_of(x, kX), row, i, values[0].x);
}

void main() {
  const int64_t bands = quotient(heads + band - 1, band), units = (dim - pairs) / kPairs;
  const int64_t item = quotient(thread_number(), units), token = quotient(item, bands);
  const int64_t pair = (thread_number() - item * units) * kPairs;
  if (token >= tokens) return;
  const bool turns = pair < pairs, alternates = kPairs > 1 && interleaved;
  const int64_t first = !turns ? pair + pairs : interleaved ? 2 * pair : pair;
  const int64_t second = !turns ? first : first + (interleaved ? kPairs : pairs);
  const int64_t head = (item - token * bands) * band;
  const int64_t from = x.at + token * x.strides[0], to = y.at + token * y.strides[0];
  // Each head is fetched a step ahead, so that memory is busy during the arithmetic.
  Octet next_a = fetch(from, head * dim + first), next_b = fetch(from, head * dim + second);
  const int64_t position = load_index(positions, token);
  Octet cosine = Octet(0), sine = Octet(0);
  [[unroll]] for (uint k = 0; k < kPairs; ++k) {
    const vec2 turn = turns ? turn_of(position, pair + k) : vec2(0);
    cosine[k / 4][k % 4] = turn.x, sine[k / 4][k % 4] = turn.y;
  }
  const int64_t end = min(heads, head + band) * dim;
  for (int64_t at = head * dim; at < end; at += dim) {
    Octet a = next_a, b = next_b;
    if (at + dim < end) next_a = fetch(from, at + dim + first), next_b = fetch(from, at + dim + second);
    if (turns) {
      const Octet p = alternates ? Octet(a[0].xz, a[1].xz, b[0].xz, b[1].xz) : a, q = alternates ? Octet(a[0].yw, a[1].yw, b[0].yw, b[1].yw) : b;
      const Octet r = matrixCompMult(p, cosine) - matrixCompMult(q, sine), s = matrixCompMult(p, sine) + matrixCompMult(q, cosine);
      a = alternates ? Octet(vec4(r[0].xy, s[0].xy).xzyw, vec4(r[0].zw, s[0].zw).xzyw) : r;
      b = alternates ? Octet(vec4(r[1].xy, s[1].xy).xzyw, vec4(r[1].zw, s[1].zw).xzyw) : s;
      put(to, at + second, b);
    }
    put(to, at + first, a);
  }
}
