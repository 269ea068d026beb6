// The norms and softmax. A workgroup owns a row. Each thread keeps its first two vectors in registers, and reads any
// more again on each pass. Nothing is written before the last pass, so any output may be an input.
#version 460
#define CHOSEN_THREADS
#include "kernel.glsl"

DTYPE(0, kX); DTYPE(2, kWeight); DTYPE(3, kBiasDType);
#define ROUGH (kX == kF16 || kX == kBf16)
#include "floats.glsl"
#include "math.glsl"
#include "workgroup.glsl"

const uint kRms = 0, kCentred = 1, kSoftmax = 2;
OPTION(0, uint, kKind);
OPTION(1, bool, kAligned);
OPTION(2, bool, kAdds);
OPTION(3, bool, kBiasHasRows);

ARGUMENTS {
  int64_t groups;
  View x;
  View residual;
  View weight;
  View bias;
  View y;
  View sum;
  int64_t width;
  float eps;
};

int64_t row_of(View matrix) { return matrix.at + group_number() * matrix.strides[0]; }
Vec8 every(float value) { return Vec8(vec4(value), vec4(value)); }

Vec8 fetch(int64_t i) {
  const Vec8 values = load_some(kAligned, dtype_of(x, kX), row_of(x), i, width, kKind == kSoftmax ? -INFINITY : 0);
  if (!kAdds) return values;
  return values + load_some(kAligned, dtype_of(x, kX), row_of(residual), i, width, 0);
}

const uint kStride = 8 * THREADS;
Vec8 held[2];

/// Runs `statement` with `values` as each of this thread's vectors, which starts at column `i`.
#define FOR_EACH_OCTET(statement)                                     \
  [[unroll]] for (int k = 0; k < 2; ++k) {                            \
    const int64_t i = 8 * ME + k * kStride;                           \
    const Vec8 values = held[k];                                     \
    const bool is_held = true;                                        \
    if (i < width) statement;                                         \
  }                                                                   \
  for (int64_t i = 8 * ME + 2 * kStride; i < width; i += kStride) {   \
    const Vec8 values = fetch(i);                                    \
    const bool is_held = false;                                       \
    statement;                                                        \
  }

/// The terms of the sum that the row is scaled by.
Vec8 terms(Vec8 values, float centre, int64_t i) {
  Vec8 distances = kKind == kRms ? values : values - every(centre);
  [[unroll]] for (int k = 0; k < 8; ++k) {
    if (kKind == kSoftmax) distances[k / 4][k % 4] = exp_of(distances[k / 4][k % 4]);
    if (!kAligned && i + k >= width) distances[k / 4][k % 4] = 0;
  }
  if (kKind == kSoftmax) return distances;
  return matrixCompMult(distances, distances);
}

float largest(Vec8 values) {
  const vec4 four = max(values[0], values[1]);
  return max(max(four.x, four.y), max(four.z, four.w));
}

void finish(Vec8 values, bool is_held, float centre, float scale, int64_t i) {
  if (kAdds) store_some(kAligned, dtype_of(x, kX), row_of(sum), i, width, values);
  Vec8 result = (kKind == kCentred ? values - every(centre) : kKind == kSoftmax && !is_held ? terms(values, centre, i) : values) * scale;
  if (weight.at != 0) result = matrixCompMult(result, load_some(kAligned, dtype_of(weight, kWeight), weight.at, i, width, 0));
  if (bias.at != 0) result += load_some(kAligned, dtype_of(bias, kBiasDType), kBiasHasRows ? row_of(bias) : bias.at, i, width, 0);
  store_some(kAligned, dtype_of(x, kX), row_of(y), i, width, result);
}

void main() {
  if (group_number() >= groups) return;
  [[unroll]] for (int k = 0; k < 2; ++k) {
    // Loads that no branch guards are all under way together.
    held[k] = fetch(kAligned ? min(8 * ME + k * kStride, width - 8) : 8 * ME + k * kStride);
  }
  float centre = kKind == kSoftmax ? -INFINITY : 0;
  if (kKind == kSoftmax) {
    FOR_EACH_OCTET(centre = max(centre, largest(values)))
    centre = workgroup_max(centre);
    [[unroll]] for (int k = 0; k < 2; ++k) held[k] = terms(held[k], centre, 8 * ME + k * kStride);
  } else if (kKind == kCentred) {
    FOR_EACH_OCTET(centre += sum_of(values))
    centre = workgroup_sum(centre) / float(width);
  }
  float total = 0;
  FOR_EACH_OCTET(total += sum_of(kKind == kSoftmax && is_held ? values : terms(values, centre, i)))
  total = workgroup_sum(total);
  const float scale = kKind == kSoftmax ? 1 / total : inversesqrt(total / float(width) + eps);
  FOR_EACH_OCTET(finish(values, is_held, centre, scale, i))
}
