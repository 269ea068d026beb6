// f32, f16, bf16 and the 8-bit floats in memory, as f32.
#define INFINITY uintBitsToFloat(0x7F800000u)

/// By hand: `packHalf2x16` may round towards zero.
uint to_f16(float value) {
  const uint sign = floatBitsToUint(value) >> 16 & 0x8000u;
  const uint size = floatBitsToUint(value) & 0x7FFFFFFFu;
  if (size >= 0x477FF000u) return sign | (size > 0x7F800000u ? 0x7E00u : 0x7C00u);
  if (size < 0x38800000u) return sign | uint(roundEven(abs(value) * 16777216.0));
  return sign | (size - 0x38000000u + 0xFFFu + (size >> 13 & 1u)) >> 13;
}

uint to_bf16(float value) {
  const uint bits = floatBitsToUint(value);
  return (isnan(value) ? 0x7FC00000u : bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16;
}

/// As `to_float8` in element.hpp.
uint to_float8(uint dtype, float value) {
  const uint fraction_bits = dtype == kF8_E4M3 ? 3 : 2, bias = (64 >> fraction_bits) - 1, dropped = 23 - fraction_bits;
  const uint size = floatBitsToUint(value) & 0x7FFFFFFFu;
  uint code = min(size - (127 - bias << 23) + (1 << dropped - 1) - 1 + (size >> dropped & 1) >> dropped, dtype == kF8_E4M3 ? 0x7E : 0x7C);
  if (size < 128 - bias << 23) code = uint(roundEven(abs(value) * float(1 << bias + fraction_bits - 1)));
  return floatBitsToUint(value) >> 24 & 0x80 | (size > 0x7F800000u ? 0x7F : code);
}

/// Four of them, with their bits in the places of an f16's. A NaN's ones carry into the top bit of the exponent.
vec4 e4m3_over_256(uint four) {
  const uvec2 high = uvec2(four << 8, four), sizes = high >> 1 & 0x3F803F80u;
  const uvec2 halves = high & 0x80008000u | sizes | sizes + 0x00800080u & 0x40004000u;
  return vec4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y)).xzyw;
}

vec4 from_e4m3(uint four) { return e4m3_over_256(four) * 256; }

float float_from(uint dtype, uint bits) {
  return dtype == kF16 ? unpackHalf2x16(bits).x : uintBitsToFloat(dtype == kF32 ? bits : bits << 16);
}

uint float_bits(uint dtype, float value) {
  return dtype == kF32 ? floatBitsToUint(value) : dtype == kF16 ? to_f16(value) : to_bf16(value);
}

/// Element `i` of the dense run at `at`.
float load_float(uint dtype, int64_t at, int64_t i) {
  if (dtype == kF32) return uintBitsToFloat(AT(Word, at + 4 * i));
  return float_from(dtype, uint(AT(Half, at + 2 * i)));
}

void store_float(uint dtype, int64_t at, int64_t i, float value) {
  if (dtype == kF32) AT(Word, at + 4 * i) = floatBitsToUint(value);
  if (dtype != kF32) AT(Half, at + 2 * i) = uint16_t(float_bits(dtype, value));
}

/// Eight floats: two columns of four.
#define Vec8 mat2x4

float sum_of(Vec8 x) { return dot(x[0] + x[1], vec4(1)); }
float dot_of(Vec8 a, Vec8 b) { return dot(a[0], b[0]) + dot(a[1], b[1]); }

/// The elements from `i` on, of a run that is aligned there to 16 bytes.
Vec8 load_vec8(uint dtype, int64_t at, int64_t i) {
  if (dtype == kF32) return Vec8(uintBitsToFloat(AT(Quad, at + 4 * i)), uintBitsToFloat(AT(Quad, at + 4 * i + 16)));
  const uvec4 w = AT(Quad, at + 2 * i);
  if (dtype == kF16) return Vec8(unpackHalf2x16(w.x), unpackHalf2x16(w.y), unpackHalf2x16(w.z), unpackHalf2x16(w.w));
  const vec4 even = uintBitsToFloat(w << 16), odd = uintBitsToFloat(w & 0xFFFF0000u);
  return Vec8(even.x, odd.x, even.y, odd.y, even.z, odd.z, even.w, odd.w);
}

void store_vec8(uint dtype, int64_t at, int64_t i, Vec8 x) {
  if (dtype == kF32) {
    AT(Quad, at + 4 * i) = floatBitsToUint(x[0]);
    AT(Quad, at + 4 * i + 16) = floatBitsToUint(x[1]);
    return;
  }
  uvec4 words;
  [[unroll]] for (int k = 0; k < 4; ++k) {
    words[k] = float_bits(dtype, x[k / 2][k % 2 * 2]) | float_bits(dtype, x[k / 2][k % 2 * 2 + 1]) << 16;
  }
  AT(Quad, at + 2 * i) = words;
}

/// The same for a run of any alignment and `length`, past which it reads `padding`.
Vec8 load_some(bool aligned, uint dtype, int64_t at, int64_t i, int64_t length, float padding) {
  if (aligned) return load_vec8(dtype, at, i);
  Vec8 x = Vec8(vec4(padding), vec4(padding));
  [[unroll]] for (int k = 0; k < 8; ++k) {
    if (i + k < length) x[k / 4][k % 4] = load_float(dtype, at, i + k);
  }
  return x;
}

void store_some(bool aligned, uint dtype, int64_t at, int64_t i, int64_t length, Vec8 x) {
  if (aligned) store_vec8(dtype, at, i, x);
  [[unroll]] for (int k = 0; k < 8; ++k) {
    if (!aligned && i + k < length) store_float(dtype, at, i + k, x[k / 4][k % 4]);
  }
}
