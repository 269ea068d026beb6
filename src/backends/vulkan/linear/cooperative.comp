// y = a @ b.T on the matrix units, for f16 [batch, m, k] and [batch, n, k] with aligned rows. The sums are f32, and may
// be scaled by row and by column. A workgroup owns 128 by 128 results, and each of its four subgroups of 32 a quarter.
// The next slab is fetched while this one is multiplied.
//
// With rows that are grouped by expert, a workgroup owns 64 rows, the batch is 1, and `b` and the bias hold those of
// every expert in turn. Each weight then meets few tiles, so it is converted to f16 here, from whatever format it has.
//
// cooperative.spv is this file compiled, for builds whose glslc is too old for it. After a change, copy it from the build.
#version 460
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#define THREADS 128
#include "kernel.glsl"
#include "floats.glsl"
#include "groups.glsl"

DTYPE(2, kY);
OPTION(0, bool, kGrouped);
OPTION(1, uint, kWeight);  // the layout of grouped weights
const uint kSide = 128, kPiece = 16, kAcross = 4;
const uint kDown = kGrouped ? 2 : 4, kHeight = 2 * kDown * kPiece;
/// The sums stay in registers only if their loops have literal bounds and small bodies.
const uint kMostDown = 4, kSums = kMostDown * kAcross;
/// A slab's depth, in 16 bytes.
const uint kQuads = 8;
/// One quad of padding puts eight rows on different banks.
const uint kPitch = kQuads + 1;
const uint kFetched = kSide * kQuads / THREADS;

ARGUMENTS {
  int64_t groups;
  View a;
  View b;
  View y;
  View row_scales;
  View column_scales;
  View bias;
  View residual;
  View row_tiles;
  int64_t codebooks;
  uint down;  // tiles
  uint m;
  uint n;
  uint depth;
};

#include "blocks.glsl"

#define Piece(Type, Use) coopmat<Type, gl_ScopeSubgroup, kPiece, kPiece, Use>
shared uvec4 tiles[2 * kSide * kPitch];
uvec4 next_a[kFetched], next_b[kFetched];
int64_t rows_a[kFetched], rows_b[kFetched];
RowTile tile;

/// Where a thread's `i`-th quad of `b` lies in a slab: its row, and its place in that. Grouped weights come in pairs.
uvec2 place_in_b(uint i) {
  if (kGrouped) return uvec2(ME / (kQuads / 2) + i / 2 * (2 * THREADS / kQuads), ME % (kQuads / 2) * 2 + i % 2);
  return uvec2(ME / kQuads + i * (THREADS / kQuads), ME % kQuads);
}

uvec4 as_halves(vec4 low, vec4 high) { return uvec4(packHalf2x16(low.xy), packHalf2x16(low.zw), packHalf2x16(high.xy), packHalf2x16(high.zw)); }

void fetch(uint first) {
  const bool inside = first + ME % kQuads * 8 < depth;
  [[unroll]] for (uint i = 0; i < kFetched; ++i) {
    next_a[i] = next_b[i] = uvec4(0);
    if (inside && i < kFetched * kHeight / kSide) next_a[i] = AT(Quad, rows_a[i] + 2 * first);
    if (inside && !kGrouped) next_b[i] = AT(Quad, rows_b[i] + 2 * first + ME % kQuads * 16);
  }
  const uint column = first + 8 * place_in_b(0).y;
  if (!kGrouped || column >= depth) return;
  [[unroll]] for (uint i = 0; i < kFetched; i += 2) {
    const mat4 values = weights_at(kWeight, true, rows_b[i], column, depth);
    next_b[i] = as_halves(values[0], values[1]);
    next_b[i + 1] = as_halves(values[2], values[3]);
  }
}

void place() {
  [[unroll]] for (uint i = 0; i < kFetched; ++i) {
    if (i < kFetched * kHeight / kSide) tiles[(ME / kQuads + i * (THREADS / kQuads)) * kPitch + ME % kQuads] = next_a[i];
    tiles[(kSide + place_in_b(i).x) * kPitch + place_in_b(i).y] = next_b[i];
  }
}

/// It is slow, and for sums that are not finite: a grouped weight may be beyond f16.
Vec8 exact_sums(uint row, uint weight_row) {
  Vec8 sums = Vec8(0);
  [[dont_unroll]] for (uint i = 0; i < 8; ++i) {
    float sum = 0;
    [[dont_unroll]] for (uint column = 0; column < depth && !isnan(sum); column += 16) {
      const mat4 products = matrixCompMult(weights_at(kWeight, true, b.at + (weight_row + i) * b.strides[1], column, depth),
                                           load_run(kF16, true, a.at + row * a.strides[1], column, depth));
      sum += dot(products * vec4(1), vec4(1));
    }
    sums = Vec8(vec4(sums[0].yzw, sums[1].x), vec4(sums[1].yzw, sum));
  }
  return sums;
}

void finish(uint batch, uint row, uint column, Vec8 sums) {
  if (row >= tile.first + tile.rows || column >= n) return;
  if (tile.expert >= 0) {
    const uint weight_row = tile.expert * n + column;
    if (kGrouped && (isnan(sum_of(sums)) || isinf(sum_of(sums)))) sums = exact_sums(row, weight_row);
    if (column_scales.at != 0) sums = matrixCompMult(sums, load_vec8(kF32, column_scales.at, column));
    if (row_scales.at != 0) sums *= load_float(kF32, row_scales.at, row);
    if (bias.at != 0) sums += load_vec8(bias.dtype, bias.at, weight_row);
  }
  if (residual.at != 0) sums += load_vec8(dtype_of(y, kY), residual.at + row * residual.strides[0], column);
  store_vec8(dtype_of(y, kY), y.at + batch * y.strides[0] + row * y.strides[1], column, sums);
}

void main() {
  if (group_number() >= groups) return;
  const uint across = (n + kSide - 1) / kSide, batch = group_number() / down / across;
  tile = find_row_tile(row_tiles, m, group_number() % down, kHeight);
  if (tile.rows == 0) return;
  const uvec2 corner = uvec2(tile.first, kSide * (group_number() / down % across));
  const uvec2 mine = kPiece * uvec2(gl_SubgroupID % 2 * kDown, gl_SubgroupID / 2 * kAcross);
  [[unroll]] for (uint i = 0; i < kFetched; ++i) {
    const uvec2 rows = min(corner + uvec2(ME / kQuads + i * (THREADS / kQuads), place_in_b(i).x), uvec2(m, n) - 1);
    rows_a[i] = a.at + batch * a.strides[0] + rows.x * a.strides[1] + ME % kQuads * 16;
    rows_b[i] = b.at + batch * b.strides[0] + (max(tile.expert, 0) * n + rows.y) * b.strides[1];
  }
  Piece(float, gl_MatrixUseAccumulator) sums[kSums];
  [[unroll]] for (uint i = 0; i < kSums; ++i) sums[i] = Piece(float, gl_MatrixUseAccumulator)(0);
  fetch(0);
  for (uint first = 0; first < depth && tile.expert >= 0; first += 8 * kQuads) {
    barrier();
    place();
    fetch(first + 8 * kQuads);
    barrier();
    [[unroll]] for (uint k = 0; k < kQuads; k += 2) {
      Piece(float16_t, gl_MatrixUseB) right[kAcross];
      [[unroll]] for (uint j = 0; j < kAcross; ++j) {
        coopMatLoad(right[j], tiles, (kSide + mine.y + j * kPiece) * kPitch + k, kPitch, gl_CooperativeMatrixLayoutColumnMajor);
      }
      [[unroll]] for (uint i = 0; i < kMostDown; ++i) {
        if (i < kDown) {
          Piece(float16_t, gl_MatrixUseA) left;
          coopMatLoad(left, tiles, (mine.x + i * kPiece) * kPitch + k, kPitch, gl_CooperativeMatrixLayoutRowMajor);
          [[unroll]] for (uint j = 0; j < kAcross; ++j) sums[i * kAcross + j] = coopMatMulAdd(left, right[j], sums[i * kAcross + j]);
        }
      }
    }
  }
  // Which thread holds which sum is not known, so the pieces go through shared memory, eight at a time.
  const uint kPieceQuads = kPiece * kPiece / 4, kTogether = 8;
  const uint room = gl_SubgroupID * kTogether * kPieceQuads, lane = gl_SubgroupInvocationID;
  barrier();
  [[dont_unroll]] for (uint first = 0; first < kDown * kAcross; first += kTogether) {
    [[unroll]] for (uint i = 0; i < kSums; ++i) {
      if (i - i % kTogether == first) coopMatStore(sums[i], tiles, room + i % kTogether * kPieceQuads, kPiece / 4, gl_CooperativeMatrixLayoutRowMajor);
    }
    subgroupBarrier();
    for (uint i = first; i < first + kTogether; ++i) {
      const uint own = room + i % kTogether * kPieceQuads + 2 * lane;
      const uvec2 at = corner + mine + kPiece * uvec2(i / kAcross, i % kAcross) + uvec2(lane / 2, lane % 2 * 8);
      finish(batch, at.x, at.y, Vec8(uintBitsToFloat(tiles[own]), uintBitsToFloat(tiles[own + 1])));
    }
    subgroupBarrier();
  }
}
