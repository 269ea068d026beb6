// The sources of sources.hpp. A thread owns one group: the elements that share one draw of random bits.
#version 460
#include "kernel.glsl"
#include "lane.glsl"
#include "philox.glsl"

const uint kCounting = 0, kUniform = 1, kNormal = 2;
DTYPE(0, kY);
OPTION(0, uint, kSource);

ARGUMENTS {
  int64_t groups;
  View y;
  int64_t count;
  Seed seed;
  int64_t last;  // the element that is `top` itself
  T start;
  T scale;
  T top;
};

#ifdef LANE_I64
const int kGroup = 2;
T value_of(int64_t group, int k) { return start + (group * kGroup + k) * scale; }
#else
#include "math.glsl"
const int kGroup = BY_WIDTH(4, 2);
const int kBits = BY_WIDTH(32, 64);
#define PART(words, k) BY_WIDTH(words[k], packUint2x32(k == 0 ? words.xy : words.zw))

/// The very steps of random.hpp, so a device that fuses its multiply-adds gives the very same bits.
T portable_log(T x) {
  const Bits exponent = (BITS_OF(x) - BITS_OF(T(0.70710678lf))) >> kFraction;
  const T near_one = REAL_OF(BITS_OF(x) - (exponent << kFraction));
  const T s = divide(near_one - 1, near_one + 1);
  T series = 0;
  [[unroll]] for (int k = BY_WIDTH(4, 10); k >= 0; --k) series = fma(series, s * s, T(2) / (2 * k + 1));
  return fma(T(int(exponent)), T(0.6931471805599453lf), s * series);
}

T value_of(int64_t group, int k) {
  const int64_t i = group * kGroup + k;
  if (kSource == kCounting) return i == last ? top : start + T(i) * scale;
  const uvec4 words = philox(seed, uint64_t(group), 0);
  if (kSource == kUniform) return min(fma(T(PART(words, k) >> kBits - kFraction - 1) * power_of_two(-kFraction - 1), scale, start), top);
  const T step = power_of_two(1 - kBits);
  const Bits second = Bits(PART(words, (k | 1)));
  T cosine, sine;
  turn_by(T(second << 2) * (step * T(0.7853981633974483lf)), uint(second >> kBits - 2), cosine, sine);
  const T radius = root(-2 * portable_log(fma(T(PART(words, (k & ~1)) >> 1), step, step / 2)));
  return fma(radius * (k % 2 == 0 ? cosine : sine), scale, start);
}
#endif

void main() {
  const uint dtype = dtype_of(y, kY);
  [[unroll]] for (int k = 0; k < kGroup; ++k) {
    const int64_t i = thread_number() * kGroup + k;
    if (i < count) store(dtype, y.at + i * bytes_of(dtype), value_of(thread_number(), k));
  }
}
