// The elementwise engine. Where lines are dense and aligned, a thread owns two runs of four elements, a workgroup
// apart. Otherwise it owns one element.
#version 460
#include "kernel.glsl"
#include "lane.glsl"
#include "walk.glsl"

#include "functions.glsl"

DTYPE(0, kY); DTYPE(1, kA); DTYPE(2, kB); DTYPE(3, kC);
OPTION(0, uint, kFunction);
OPTION(1, int, kArity);
OPTION(2, bool, kByFours);

ARGUMENTS {
  int64_t groups;
  View operands[4];  // A number has no address.
  uint64_t numbers[4];
  Walk walk;
  int64_t count;
  bool is_unsigned;
};

uint dtype_at(int k) { return dtype_of(operands[k], k == 0 ? kY : k == 1 ? kA : k == 2 ? kB : kC); }

T read_one(int k, i64vec4 offsets) {
  uint64_t bits = numbers[k];
  if (operands[k].at != 0) bits = load_bits(bytes_of(dtype_at(k)), operands[k].at + offsets[k]);
  return from_bits(dtype_at(k), bits);
}

uint64_t result_of(T a, T b, T c) { return to_bits(dtype_at(0), apply(kFunction, a, b, c, is_unsigned), is_unsigned); }

void map_fours() {
  const int64_t first = 4 * (int64_t(group_number()) * 2 * THREADS + ME);
  T values[2][3][4];
  int64_t outputs[2];
  [[unroll]] for (int run = 0; run < 2; ++run) {
    LOCATE(walk, min(first + run * 4 * THREADS, count - 4), offsets)
    outputs[run] = operands[0].at + offsets[0];
    [[unroll]] for (int k = 1; k <= 3; ++k) {
      if (k <= kArity && walk.strides[k][0] != 0) {
        load_four(dtype_at(k), operands[k].at + offsets[k], values[run][k - 1]);
      } else {
        const T value = k <= kArity ? read_one(k, offsets) : 0;
        values[run][k - 1] = T[4](value, value, value, value);
      }
    }
  }
  [[unroll]] for (int run = 0; run < 2; ++run) {
    uint64_t bits[4];
    [[unroll]] for (int i = 0; i < 4; ++i) bits[i] = result_of(values[run][0][i], values[run][1][i], values[run][2][i]);
    if (first + run * 4 * THREADS < count) store_four(dtype_at(0), outputs[run], bits);
  }
}

void main() {
  if (kByFours) {
    map_fours();
  } else if (thread_number() < count) {
    LOCATE(walk, thread_number(), offsets)
    const uint64_t bits = result_of(read_one(1, offsets), kArity > 1 ? read_one(2, offsets) : 0, kArity > 2 ? read_one(3, offsets) : 0);
    store_bits(bytes_of(dtype_at(0)), operands[0].at + offsets[0], bits);
  }
}
