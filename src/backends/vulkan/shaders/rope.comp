// Rotary embedding. A thread owns one pair of one token in up to four heads, which share its sine and cosine. The
// threads past the pairs copy the values that do not turn.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "math.glsl"

DTYPE(0, kX);
const int kHeads = 4;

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

void main() {
  const int64_t bands = (heads + kHeads - 1) / kHeads;
  const int64_t item = quotient(thread_number(), dim - pairs);
  const int64_t pair = thread_number() - item * (dim - pairs);
  const int64_t token = quotient(item, bands);
  if (token >= tokens) return;
  const bool turns = pair < pairs;
  vec2 turn = vec2(1, 0);
  if (turns) turn = turn_of(load_index(positions, token), pair);
  const int64_t first = !turns ? pair + pairs : interleaved ? 2 * pair : pair;
  const int64_t second = !turns ? first : first + (interleaved ? 1 : pairs);
  const uint dtype = dtype_of(x, kX);
  const int64_t head = (item - token * bands) * kHeads;
  const int64_t from = x.at + token * x.strides[0], to = y.at + token * y.strides[0];
  for (int64_t at = head * dim; at < min(heads, head + kHeads) * dim; at += dim) {
    const float a = load_float(dtype, from, at + first), b = load_float(dtype, from, at + second);
    store_float(dtype, to, at + first, turns ? a * turn.x - b * turn.y : a);
    if (turns) store_float(dtype, to, at + second, a * turn.y + b * turn.x);
  }
}
