// The elementwise engine. Where lines are dense and aligned, a thread owns a few runs of four elements, a workgroup
// apart. Otherwise it owns one element.
#version 460
#include "kernel.glsl"

DTYPE(0, kY); DTYPE(1, kA); DTYPE(2, kB); DTYPE(3, kC);
#define ROUGH (kY == kF16 || kY == kBf16)
OPTION(0, uint, kFunction);
OPTION(1, int, kArity);
OPTION(2, int, kRuns);  // 0 for single elements
OPTION(3, bool, kOneLine);  // each workgroup keeps to one line
OPTION(4, uint, kRepeated);  // bit k is set if operand k is the same all along a line
OPTION(5, bool, kFloat8);
#define MEETS_FLOAT8 kFloat8
#include "lane.glsl"
#include "walk.glsl"

#include "functions.glsl"

ARGUMENTS {
  int64_t groups;
  View y;
  View a;  // A number has no address.
  View b;
  View c;
  uint64_t numbers[4];
  Walk walk;
  int64_t count;
  bool is_unsigned;
};

T read_one(View x, uint special, uint64_t number, int64_t offset) {
  if (x.at != 0) number = load_bits(bytes_of(dtype_of(x, special)), x.at + offset);
  return from_bits(dtype_of(x, special), number);
}

T4 read_four(int k, View x, uint special, uint64_t number, int64_t offset, uint skipped) {
  if (k > kArity) return T4(0);
  if ((kRepeated >> k & 1) != 0) return T4(read_one(x, special, number, offset));
  return load_four(dtype_of(x, special), x.at + offset + skipped * bytes_of(dtype_of(x, special)));
}

uint64_t result_of(T a, T b, T c) { return to_bits(dtype_of(y, kY), apply(kFunction, a, b, c, is_unsigned), is_unsigned); }

void map_fours() {
  const int64_t start = int64_t(group_number()) * (4 * kRuns * THREADS);
  if (start >= count) return;
  const uint left = uint(min(count - start, 4 * kRuns * THREADS));
  LOCATE(walk, start, line)
  T4 first[4], second[4], third[4];
  int64_t outputs[4];
  [[unroll]] for (int run = 0; run < kRuns; ++run) {
    uint skipped = min(4 * (ME + run * THREADS), left - 4);
    i64vec4 offsets = line;
    if (!kOneLine) {
      LOCATE(walk, start + skipped, own)
      offsets = own, skipped = 0;
    }
    outputs[run] = y.at + offsets.x + skipped * bytes_of(dtype_of(y, kY));
    first[run] = read_four(1, a, kA, numbers[1], offsets.y, skipped);
    second[run] = read_four(2, b, kB, numbers[2], offsets.z, skipped);
    third[run] = read_four(3, c, kC, numbers[3], offsets.w, skipped);
  }
  [[unroll]] for (int run = 0; run < kRuns; ++run) {
    // A loop, so that a driver inlines the functions once, and drops all but one before it unrolls.
    u64vec4 bits;
    [[unroll]] for (int i = 0; i < 4; ++i) bits[i] = result_of(first[run][i], second[run][i], third[run][i]);
    if (4 * (ME + run * THREADS) < left) store_four(dtype_of(y, kY), outputs[run], bits);
  }
}

void main() {
  if (kRuns > 0) {
    map_fours();
  } else if (thread_number() < count) {
    LOCATE(walk, thread_number(), offsets)
    const uint64_t bits = result_of(read_one(a, kA, numbers[1], offsets.y), kArity > 1 ? read_one(b, kB, numbers[2], offsets.z) : 0,
                                    kArity > 2 ? read_one(c, kC, numbers[3], offsets.w) : 0);
    store_bits(bytes_of(dtype_of(y, kY)), y.at + offsets.x, bits);
  }
}
