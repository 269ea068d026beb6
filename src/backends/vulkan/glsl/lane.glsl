// Any element type in memory, as the type `T` that a shader is compiled for: LANE_F32, LANE_F64 or LANE_I64.
#include "floats.glsl"

#if defined(LANE_I64)
#define T int64_t
#define T4 i64vec4
#elif defined(LANE_F64)
#define T double
#define T4 dvec4
#else
#define T float
#define T4 vec4
#endif

/// Only a shader that may meet 8-bit floats pays for compiling their conversions.
#ifndef MEETS_FLOAT8
#define MEETS_FLOAT8 false
#endif
bool is_float8(uint dtype) { return MEETS_FLOAT8 && is_float(dtype) && bytes_of(dtype) == 1; }

#ifdef LANE_I64
T from_bits(uint dtype, uint64_t bits) { return integer_from(dtype, bits); }

/// `value` holds the bits of a u64 if `is_unsigned`.
uint64_t to_bits(uint dtype, T value, bool is_unsigned) {
  const float real = is_unsigned ? float(uint64_t(value)) : float(value);
  if (is_float8(dtype)) return to_float8(dtype, real);
  if (is_float(dtype)) return float_bits(dtype, real);
  return dtype == kBool ? uint64_t(value != 0) : uint64_t(value);
}
#else
T from_bits(uint dtype, uint64_t bits) {
#ifdef LANE_F64
  if (dtype == kF64) return uint64BitsToDouble(bits);
#endif
  if (is_float8(dtype)) return T(dtype == kF8_E4M3 ? from_e4m3(uint(bits)).x : float_from(kF16, uint(bits) << 8));
  if (is_float(dtype)) return T(float_from(dtype, uint(bits)));
  return dtype == kU64 ? T(bits) : T(integer_from(dtype, bits));
}

/// Rounds to the f32 whose last bit is odd, so that rounding on to fewer bits gives what one rounding would.
float round_to_odd(T value) {
  const float nearest = float(value);
  // Mesa takes `T(float(value))` for `value`, unless something stands between the two.
  const T size = T(uintBitsToFloat(floatBitsToUint(nearest) & 0x7FFFFFFFu));
  if (size == abs(value) || isnan(value)) return nearest;
  return uintBitsToFloat(floatBitsToUint(nearest) - uint(size > abs(value)) | 1u);
}

/// To an integer it truncates and saturates, and NaN gives 0.
uint64_t to_bits(uint dtype, T value, bool is_unsigned) {
  if (is_float8(dtype)) return to_float8(dtype, round_to_odd(value));
#ifdef LANE_F64
  if (dtype == kF64) return doubleBitsToUint64(value);
  if (dtype == kF16 || dtype == kBf16) return float_bits(dtype, round_to_odd(value));
#endif
  if (is_float(dtype)) return float_bits(dtype, float(value));
  if (dtype == kBool) return uint64_t(!(value == 0));
  const uint64_t most = ~0ul >> (64 - 8 * bytes_of(dtype) + uint(is_signed(dtype)));
  if (isnan(value) || (!is_signed(dtype) && value <= 0)) return 0;
  if (value >= T(most)) return most;
  if (value <= -T(most) - 1) return ~most;
  return !is_signed(dtype) ? uint64_t(value) : uint64_t(int64_t(value));
}
#endif

T load(uint dtype, int64_t at) { return from_bits(dtype, load_bits(bytes_of(dtype), at)); }
void store(uint dtype, int64_t at, T value) { store_bits(bytes_of(dtype), at, to_bits(dtype, value, false)); }

/// Four neighbours in one or two accesses. They are aligned to their joint size, or to 16 bytes.
T4 load_four(uint dtype, int64_t at) {
  const uint bytes = bytes_of(dtype);
  u64vec4 bits;
  if (bytes == 1) bits = uvec4(AT(Word, at)) >> uvec4(0, 8, 16, 24) & 0xFFu;
  if (bytes == 2) {
    const uvec2 words = AT(Pair, at);
    bits = words.xxyy >> uvec4(0, 16, 0, 16) & 0xFFFFu;
  }
  if (bytes == 4) bits = AT(Quad, at);
  if (bytes == 8) {
    const uvec4 low = AT(Quad, at), high = AT(Quad, at + 16);
    bits = u64vec4(packUint2x32(low.xy), packUint2x32(low.zw), packUint2x32(high.xy), packUint2x32(high.zw));
  }
  return T4(from_bits(dtype, bits.x), from_bits(dtype, bits.y), from_bits(dtype, bits.z), from_bits(dtype, bits.w));
}

void store_four(uint dtype, int64_t at, u64vec4 bits) {
  const uint bytes = bytes_of(dtype);
  const uvec4 low = uvec4(bits);
  if (bytes == 1) AT(Word, at) = (low.x & 0xFFu) | (low.y & 0xFFu) << 8 | (low.z & 0xFFu) << 16 | low.w << 24;
  if (bytes == 2) AT(Pair, at) = (low.xz & 0xFFFFu) | low.yw << 16;
  if (bytes == 4) AT(Quad, at) = low;
  if (bytes == 8) AT(Quad, at) = uvec4(unpackUint2x32(bits[0]), unpackUint2x32(bits[1]));
  if (bytes == 8) AT(Quad, at + 16) = uvec4(unpackUint2x32(bits[2]), unpackUint2x32(bits[3]));
}
