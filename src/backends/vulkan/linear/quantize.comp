// Writing block formats by the methods of quantize.hpp. A thread owns one block.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "math.glsl"

OPTION(0, uint, kFormat);

ARGUMENTS {
  int64_t groups;
  View x;
  View y;
  int64_t blocks;
};

uint encoded[53];

float value(uint i) { return load_float(x.dtype, x.at, thread_number() * block_values(kFormat) + i); }
void put(uint byte, int bits) { encoded[byte / 4] |= uint(bits) << byte % 4 * 8; }
float reciprocal(float v) { return v == 0 ? 0 : divide(1, v); }
float more_extreme(float extreme, float v) { return abs(v) > abs(extreme) || isnan(v) ? v : extreme; }

/// NaN gives `least`.
int nearest(float v, int least, int most) { return least + int(min(v > least ? v - least : 0, most - least) + 0.5); }

float extreme_of(uint first, uint count) {
  float extreme = 0;
  for (uint i = first; i < first + count; ++i) extreme = more_extreme(extreme, value(i));
  return extreme;
}

/// Stores an f16 factor, and returns what it has become.
float store_factor(uint byte, float v) {
  put(byte, int(to_f16(v)));
  return float_from(kF16, to_f16(v));
}

/// The `i`-th of 32 quants from byte `first` on. Any fifth bits come before the nibbles.
void put_quant(uint first, uint i, int quant) {
  put(first + (kFormat == kQ4_0 ? 0 : 4) + i % 16, (quant & 15) << i / 16 * 4);
  put(first + i / 8, quant >> 4 << i % 8);
}

void encode_q5_1() {
  float least = value(0), most = least;
  for (uint i = 0; i < 32; ++i) {
    least = min(least, value(i));
    most = value(i) > most || isnan(value(i)) ? value(i) : most;
  }
  const float scale = divide(most - least, 31);
  store_factor(0, scale);
  store_factor(2, least);
  for (uint i = 0; i < 32; ++i) put_quant(4, i, nearest((value(i) - least) * reciprocal(scale), 0, 31));
}

void encode_32() {
  const int zero = kFormat == kQ4_0 ? 8 : 16;
  const float scale = kFormat == kQ8_0 ? divide(abs(extreme_of(0, 32)), 127) : extreme_of(0, 32) / -zero;
  store_factor(0, scale);
  for (uint i = 0; i < 32; ++i) {
    const float steps = value(i) * reciprocal(scale);
    const int quant = nearest(steps, -zero, zero - 1) + zero;
    if (kFormat == kQ8_0) put(2 + i, nearest(trunc(steps + with_sign(0.49999997, steps)), -127, 127) & 0xFF);
    if (kFormat != kQ8_0) put_quant(2, i, quant);
  }
}

const int kTop = kFormat == kQ5_K ? 31 : 15;

/// The best scale and min for 32 values, for quants of 0 to kTop and a min that is not negative.
vec2 fit_line(uint first) {
  float least = 0, most = value(first), squares = 0;
  for (uint i = first; i < first + 32; ++i) {
    least = min(least, value(i));
    most = max(most, value(i));
    squares += value(i) * value(i);
  }
  if (!is_finite(squares)) return vec2(squares, 0);
  const float typical = sqrt(squares / 32);
  vec2 best = vec2((most - least) / kTop, -least);
  float best_gain = 0;
  // In units of a typical value, f32 has room for every product.
  for (int attempt = -10; attempt <= 10 && most > least; ++attempt) {
    float w = 0, wq = 0, wqq = 0, wx = 0, wqx = 0;
    for (uint i = first; i < first + 32; ++i) {
      const float q = nearest((value(i) - least) * ((kTop + 0.1 * attempt) / (most - least)), 0, kTop);
      const float v = value(i) / typical, weight = 1 + abs(v);
      w += weight, wq += weight * q, wqq += weight * q * q, wx += weight * v, wqx += weight * q * v;
    }
    const float determinant = w * wqq - wq * wq;
    const float lowered = max((wq * wqx - wqq * wx) / determinant, 0), scale = (wqx + lowered * wq) / wqq;
    const float gain = scale * wqx - lowered * wx;
    if (determinant <= 1e-5 * w * wqq || !(gain > best_gain)) continue;
    best_gain = gain;
    best = vec2(scale, lowered) * typical;
  }
  return best;
}

/// q4_k and q5_k.
void encode_lines() {
  vec2 lines[8];
  vec2 extremes = vec2(0);
  for (uint group = 0; group < 8; ++group) {
    lines[group] = fit_line(32 * group);
    extremes = vec2(more_extreme(extremes.x, lines[group].x), more_extreme(extremes.y, lines[group].y));
  }
  const vec2 steps = vec2(store_factor(0, abs(extremes.x) / 63), store_factor(2, extremes.y / 63));
  for (uint group = 0; group < 8; ++group) {
    ivec2 codes;
    [[unroll]] for (int which = 0; which < 2; ++which) {
      codes[which] = nearest(lines[group][which] * reciprocal(steps[which]), 0, 63);
      put(4 + 4 * which + group % 4, group < 4 ? codes[which] : codes[which] >> 4 << 6);
      if (group >= 4) put(8 + group, (codes[which] & 15) << 4 * which);
    }
    for (uint i = 0; i < 32; ++i) {
      const int quant = nearest((value(32 * group + i) + steps.y * codes.y) * reciprocal(steps.x * codes.x), 0, kTop);
      put((kFormat == kQ5_K ? 48 : 16) + group / 2 * 32 + i, (quant & 15) << group % 2 * 4);
      put(16 + i, quant >> 4 << group);
    }
  }
}

/// The best scale for 16 values, for quants of -32 to 31.
float fit_scale(uint first) {
  const float extreme = extreme_of(first, 16);
  float best = extreme / -32, best_gain = 0;
  for (int attempt = -9; attempt <= 9 && extreme != 0; ++attempt) {
    float wqq = 0, wqx = 0;
    for (uint i = first; i < first + 16; ++i) {
      const float share = value(i) / extreme, q = nearest(share * (0.1 * attempt - 32), -32, 31);
      wqq += share * share * q * q;
      wqx += share * share * q * share;
    }
    if (!(wqx * wqx > best_gain * wqq)) continue;
    best_gain = wqx * wqx / wqq;
    best = wqx / wqq * extreme;
  }
  return best;
}

void encode_q6_k() {
  float scales[16];
  float extreme = 0;
  for (uint group = 0; group < 16; ++group) extreme = more_extreme(extreme, scales[group] = fit_scale(16 * group));
  const float step = store_factor(208, extreme / -128);
  for (uint group = 0; group < 16; ++group) {
    const int code = nearest(scales[group] * reciprocal(step), -128, 127);
    put(192 + group, code & 0xFF);
    for (uint i = 16 * group; i < 16 * group + 16; ++i) {
      const int quant = nearest(value(i) * reciprocal(step * code), -32, 31) + 32;
      put(i / 128 * 64 + i % 64, (quant & 15) << i / 64 % 2 * 4);
      put(128 + i / 128 * 32 + i % 32, quant >> 4 << i / 32 % 4 * 2);
    }
  }
}

void encode_fp8_128() {
  const float scale = divide(abs(extreme_of(0, 128)), 448);
  put(0, floatBitsToInt(scale));
  for (uint i = 0; i < 128; ++i) put(4 + i, int(to_float8(kF8_E4M3, scale != 0 ? divide(value(i), scale) : 0)));
}

void main() {
  if (thread_number() >= blocks) return;
  for (uint i = 0; 4 * i < block_bytes(kFormat); ++i) encoded[i] = 0;
  if (kFormat == kQ4_K || kFormat == kQ5_K) encode_lines();
  if (kFormat == kQ6_K) encode_q6_k();
  if (kFormat == kQ5_1) encode_q5_1();
  if (kFormat == kFP8_128) encode_fp8_128();
  if (kFormat == kQ4_0 || kFormat == kQ5_0 || kFormat == kQ8_0) encode_32();
  for (uint i = 0; i < block_bytes(kFormat); i += 2) store_bits(2, y.at + thread_number() * block_bytes(kFormat) + i, encoded[i / 4] >> i % 4 * 8);
}
