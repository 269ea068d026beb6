// A matrix of any format as f16, for the matrix units. Each row is scaled by the power of two that brings it into f16's
// range. A workgroup owns a row, and each thread keeps its first 16 values between the two passes.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "workgroup.glsl"

OPTION(0, uint, kLayout);

ARGUMENTS {
  int64_t groups;
  View x;
  View y;
  View scales;
  int64_t codebooks;
  uint columns;
};

#include "blocks.glsl"

mat4 fetch(uint column) { return weights_at(kLayout, true, x.at + group_number() * x.strides[0], column, columns); }

void put(uint column, mat4 values) {
  [[unroll]] for (int i = 0; i < 2; ++i) {
    const vec4 a = values[2 * i], b = values[2 * i + 1];
    AT(Quad, y.at + group_number() * y.strides[0] + 2 * column + 16 * i) =
        uvec4(packHalf2x16(a.xy), packHalf2x16(a.zw), packHalf2x16(b.xy), packHalf2x16(b.zw));
  }
}

void main() {
  if (group_number() >= groups) return;
  const mat4 held = fetch(min(16 * ME, columns - 16));
  float largest = largest_size(held);
  for (uint column = 16 * (ME + THREADS); column < columns; column += 16 * THREADS) largest = max(largest, largest_size(fetch(column)));
  const int exponent = clamp(floatBitsToInt(workgroup_max(largest)) >> 23 & 0xFF, 15, 254) - 14;
  const float factor = intBitsToFloat(254 - exponent << 23);
  if (ME == 0) AT(Word, scales.at + 4 * int64_t(group_number())) = exponent << 23;
  if (16 * ME < columns) put(16 * ME, held * factor);
  for (uint column = 16 * (ME + THREADS); column < columns; column += 16 * THREADS) put(column, fetch(column) * factor);
}
