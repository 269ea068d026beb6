// A few tokens times a weight, with the norm before it and the bias, gate or residual after it. A workgroup owns one
// token and four rows: of one weight, or two each of a gate and an up weight. A thread takes 16 columns at a time, whose
// activations serve all four rows. The norm's scale is applied to the sums, so x is read once.
#version 460
#define THREADS 64
#include "kernel.glsl"
#include "floats.glsl"
#include "workgroup.glsl"

#include "blocks.glsl"

DTYPE(0, kX); DTYPE(1, kNormWeight);
OPTION(0, uint, kWeight);
OPTION(1, uint, kUpWeight);  // 0 if there is none
OPTION(2, bool, kAligned);
OPTION(3, bool, kNormalises);

ARGUMENTS {
  int64_t groups;
  View x;
  View norm_weight;
  View weight;
  View up_weight;
  View bias;
  View residual;
  View y;
  uint tokens;
  uint rows;
  uint columns;
  float eps;
};

float dot_of(mat4 a, mat4 b) { return dot(a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3], vec4(1)); }

float product(uint layout_code, View matrix, uint row, uint column, mat4 inputs, float total) {
  const int64_t at = matrix.at + min(row, rows - 1) * matrix.strides[0];
  if (layout_code < kQ4_0) return dot_of(load_run(layout_code, kAligned, at, column, columns), inputs);
  const Block b = block_at(layout_code, at, column);
  const uint run = column % block_values(b.format) / 16;
  const uvec4 quants = quants_of(b, run);
  const Line line = line_of(b, run);
  const float sum = dot_of(mat4(spread(quants.x), spread(quants.y), spread(quants.z), spread(quants.w)), inputs);
  return line.scale * sum - (line.scale * line.zero + line.min) * total;
}

void main() {
  if (group_number() >= groups) return;
  const uint owned = kUpWeight != 0 ? 2 : 4;
  const uint token = group_number() % tokens, first = group_number() / tokens * owned;
  vec4 sums = vec4(0);
  float squares = 0;
  for (uint column = 16 * ME; column < columns; column += 16 * THREADS) {
    mat4 inputs = load_run(dtype_of(x, kX), kAligned, x.at + token * x.strides[0], column, columns);
    if (kNormalises) {
      squares += dot_of(inputs, inputs);
      inputs = matrixCompMult(inputs, load_run(dtype_of(norm_weight, kNormWeight), kAligned, norm_weight.at, column, columns));
    }
    const float total = dot(inputs[0] + inputs[1] + inputs[2] + inputs[3], vec4(1));
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      if (i < owned) sums[i] += product(kWeight, weight, first + i, column, inputs, total);
      if (i >= owned) sums[i] += product(kUpWeight, up_weight, first + i - 2, column, inputs, total);
    }
  }
  sums = workgroup_sum(sums);
  if (kNormalises) sums *= inversesqrt(workgroup_sum(squares) / columns + eps);
  const uint row = first + ME;
  if (ME >= owned || row >= rows) return;
  float result = sums[ME];
  if (bias.at != 0) result += load_float(bias.dtype, bias.at, row);
  if (kUpWeight != 0) result = result / (1 + exp(-result)) * sums[ME + 2];
  if (residual.at != 0) result += load_float(residual.dtype, residual.at + token * residual.strides[0], row);
  store_float(y.dtype, y.at + token * y.strides[0], row, result);
}
