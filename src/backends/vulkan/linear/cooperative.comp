// y = a @ b.T on the matrix units, for f16 [batch, m, k] and [batch, n, k] with aligned rows. The sums are f32, and may
// be scaled by row and by column. A workgroup owns 128 by 128 results, and each of its four subgroups of 32 a quarter.
// The next slab is fetched while this one is multiplied.
#version 460
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#define THREADS 128
#include "kernel.glsl"
#include "floats.glsl"

DTYPE(2, kY);
const uint kSide = 128, kPiece = 16, kDown = 4, kAcross = 4;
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
  uint m;
  uint n;
  uint depth;
};

#define Piece(Type, Use) coopmat<Type, gl_ScopeSubgroup, kPiece, kPiece, Use>
shared uvec4 tiles[2 * kSide * kPitch];
uvec4 next_a[kFetched], next_b[kFetched];
int64_t rows_a[kFetched], rows_b[kFetched];

void fetch(uint first) {
  const bool inside = first + ME % kQuads * 8 < depth;
  [[unroll]] for (uint i = 0; i < kFetched; ++i) {
    next_a[i] = next_b[i] = uvec4(0);
    if (inside) next_a[i] = AT(Quad, rows_a[i] + 2 * first), next_b[i] = AT(Quad, rows_b[i] + 2 * first);
  }
}

void place() {
  [[unroll]] for (uint i = 0; i < kFetched; ++i) {
    const uint at = (ME / kQuads + i * (THREADS / kQuads)) * kPitch + ME % kQuads;
    tiles[at] = next_a[i];
    tiles[at + kSide * kPitch] = next_b[i];
  }
}

void finish(uint batch, uint row, uint column, Vec8 sums) {
  if (row >= m || column >= n) return;
  if (row_scales.at != 0) sums = matrixCompMult(sums, load_vec8(kF32, column_scales.at, column)) * load_float(kF32, row_scales.at, row);
  if (bias.at != 0) sums += load_vec8(bias.dtype, bias.at, column);
  if (residual.at != 0) sums += load_vec8(dtype_of(y, kY), residual.at + row * residual.strides[0], column);
  store_vec8(dtype_of(y, kY), y.at + batch * y.strides[0] + row * y.strides[1], column, sums);
}

void main() {
  if (group_number() >= groups) return;
  const uint down = (m + kSide - 1) / kSide, across = (n + kSide - 1) / kSide;
  const uint batch = group_number() / down / across;
  const uvec2 corner = kSide * uvec2(group_number() % down, group_number() / down % across);
  const uvec2 mine = kPiece * uvec2(gl_SubgroupID % 2 * kDown, gl_SubgroupID / 2 * kAcross);
  [[unroll]] for (uint i = 0; i < kFetched; ++i) {
    const uvec2 rows = min(corner + ME / kQuads + i * (THREADS / kQuads), uvec2(m, n) - 1);
    rows_a[i] = a.at + batch * a.strides[0] + rows.x * a.strides[1] + ME % kQuads * 16;
    rows_b[i] = b.at + batch * b.strides[0] + rows.y * b.strides[1] + ME % kQuads * 16;
  }
  Piece(float, gl_MatrixUseAccumulator) sums[kDown * kAcross];
  [[unroll]] for (uint i = 0; i < kDown * kAcross; ++i) sums[i] = Piece(float, gl_MatrixUseAccumulator)(0);
  fetch(0);
  for (uint first = 0; first < depth; first += 8 * kQuads) {
    barrier();
    place();
    fetch(first + 8 * kQuads);
    barrier();
    [[unroll]] for (uint k = 0; k < kQuads; k += 2) {
      Piece(float16_t, gl_MatrixUseB) right[kAcross];
      [[unroll]] for (uint j = 0; j < kAcross; ++j) {
        coopMatLoad(right[j], tiles, (kSide + mine.y + j * kPiece) * kPitch + k, kPitch, gl_CooperativeMatrixLayoutColumnMajor);
      }
      [[unroll]] for (uint i = 0; i < kDown; ++i) {
        Piece(float16_t, gl_MatrixUseA) left;
        coopMatLoad(left, tiles, (mine.x + i * kPiece) * kPitch + k, kPitch, gl_CooperativeMatrixLayoutRowMajor);
        [[unroll]] for (uint j = 0; j < kAcross; ++j) sums[i * kAcross + j] = coopMatMulAdd(left, right[j], sums[i * kAcross + j]);
      }
    }
  }
  // Which thread holds which sum is not known, so each piece goes through shared memory.
  const uint room = gl_SubgroupID * kPiece * kPiece / 4, lane = gl_SubgroupInvocationID;
  barrier();
  [[unroll]] for (uint i = 0; i < kDown * kAcross; ++i) {
    coopMatStore(sums[i], tiles, room, kPiece / 4, gl_CooperativeMatrixLayoutRowMajor);
    subgroupBarrier();
    const Vec8 vector = Vec8(uintBitsToFloat(tiles[room + 2 * lane]), uintBitsToFloat(tiles[room + 2 * lane + 1]));
    subgroupBarrier();
    const uvec2 at = corner + mine + kPiece * uvec2(i / kAcross, i % kAcross) + uvec2(lane / 2, lane % 2 * 8);
    finish(batch, at.x, at.y, vector);
  }
}
