// Tiled products: y = a @ b.T, for [batch, m, k] and [batch, n, k] of any dtypes and strides. `b` may be a weight in a
// block format. A workgroup owns 128 by 128 results and a thread 8 by 8, which makes 64 multiplications for 16 loads
// from shared memory. The next slab is fetched while this one is multiplied. With rows that are grouped by
// expert, the batch is 1, and `b` and the bias hold those of every expert in turn.
#version 460
#include "kernel.glsl"
#include "groups.glsl"
#include "lane.glsl"

/// Both tiles together fill the 16 KiB of shared memory that every device has.
#ifdef LANE_F32
const int kDepth = 16;
#else
const int kDepth = 8;
#endif
const int kSide = 128;
/// A thread fetches this many runs of four values from each operand.
const int kRuns = kDepth / 8;
/// How an operand's runs lie: along k, or along its rows; and whether each is one aligned access.
const uint kAlongRows = 1, kWhole = 2;

DTYPE(0, kA); DTYPE(1, kB); DTYPE(2, kY); DTYPE(3, kBias);
OPTION(0, uint, kRunsOfA);
OPTION(1, uint, kRunsOfB);
OPTION(2, uint, kBlocks);  // the layout of a weight in a block format, or 0
OPTION(3, bool, kGrouped);

ARGUMENTS {
  int64_t groups;
  View a;
  View b;
  View y;
  View bias;
  View row_tiles;
  int64_t codebooks;
  uint down;  // tiles
  uint m;
  uint n;
  uint depth;
};

#ifdef LANE_F32
#include "blocks.glsl"
#endif

/// Where the rows of each operand end, for this workgroup.
uvec2 ends;

shared T4 tiles[2][kDepth][kSide / 4];

/// Where this thread's run `i` starts in a tile: its row and its k.
uvec2 run_start(uint how, int i) {
  if ((how & kAlongRows) != 0) return uvec2(ME % 32 * 4, ME / 32 * kRuns + i);
  return uvec2(ME % kSide, (ME / kSide * kRuns + i) * 4);
}

T4 fetch(View x, uint dtype, uint how, uint batch, uvec2 start, uint rows) {
  const uvec2 step = (how & kAlongRows) != 0 ? uvec2(1, 0) : uvec2(0, 1);
  const int64_t at = x.at + batch * x.strides[0] + start.x * x.strides[1] + start.y * x.strides[2];
  T4 values = T4(0);
  if ((how & kWhole) != 0) {
    if (start.x < rows && start.y < depth) values = load_four(dtype, at);
  } else {
    [[unroll]] for (int i = 0; i < 4; ++i) {
      if (all(lessThan(start + i * step, uvec2(rows, depth)))) values[i] = load(dtype, at + i * (step.y == 0 ? x.strides[1] : x.strides[2]));
    }
  }
  return values;
}

void fetch_slab(uint batch, uvec2 corner, uint k, out T4 runs[2][kRuns]) {
  [[unroll]] for (int i = 0; i < kRuns; ++i) {
    runs[0][i] = fetch(a, dtype_of(a, kA), kRunsOfA, batch, uvec2(corner.x, k) + run_start(kRunsOfA, i), ends.x);
    runs[1][i] = T4(0);
    if (kBlocks == 0) runs[1][i] = fetch(b, dtype_of(b, kB), kRunsOfB, batch, uvec2(corner.y, k) + run_start(kRunsOfB, i), ends.y);
  }
#ifdef LANE_F32
  if (kBlocks == 0 || k >= depth) return;
  const mat4 values = weights_at(kBlocks, false, b.at + min(corner.y + ME % kSide, ends.y - 1) * b.strides[1], k, depth);
  [[unroll]] for (int i = 0; i < kRuns; ++i) runs[1][i] = ME < kSide ? values[i] : values[2 + i];
#endif
}

void place(int operand, uint how, int i, T4 run) {
  const uvec2 start = run_start(how, i);
  if ((how & kAlongRows) != 0) {
    tiles[operand][start.y][start.x / 4] = run;
  } else {
    [[unroll]] for (int k = 0; k < 4; ++k) tiles[operand][start.y + k][start.x / 4][start.x % 4] = run[k];
  }
}

T4 sums[8][2];

void multiply(uvec2 mine, int k) {
  const T4 left[2] = {tiles[0][k][mine.x], tiles[0][k][mine.x + 16]};
  const T4 right[2] = {tiles[1][k][mine.y], tiles[1][k][mine.y + 16]};
  [[unroll]] for (int i = 0; i < 16; ++i) sums[i / 2][i % 2] += left[i / 8][i / 2 % 4] * right[i % 2];
}

void main() {
  if (group_number() >= groups) return;
  const uint across = (n + kSide - 1) / kSide;
  const uint batch = group_number() / down / across;
  const uint index = group_number() % down;
  const RowTile tile = kGrouped ? find_row_tile(row_tiles, m, index, kSide) : RowTile(index * kSide, min(kSide, m - index * kSide), 0);
  if (tile.rows == 0) return;
  const uint expert_row = max(tile.expert, 0) * n;
  const uvec2 corner = uvec2(tile.first, expert_row + kSide * (group_number() / down % across));
  ends = uvec2(tile.first + tile.rows, expert_row + n);
  // A thread's rows are two runs of four, half a tile apart, and so are its columns.
  const uvec2 mine = uvec2(ME / 16, ME % 16);
  [[unroll]] for (int i = 0; i < 16; ++i) sums[i / 2][i % 2] = T4(0);
  T4 runs[2][kRuns];
  fetch_slab(batch, corner, 0, runs);
  for (uint first = 0; first < depth && tile.expert >= 0; first += kDepth) {
    barrier();
    [[unroll]] for (int i = 0; i < kRuns; ++i) {
      place(0, kRunsOfA, i, runs[0][i]);
      place(1, kRunsOfB, i, runs[1][i]);
    }
    barrier();
    fetch_slab(batch, corner, first + kDepth, runs);
    if (kSoftware) {
      for (int k = 0; k < kDepth; ++k) multiply(mine, k);
    } else {
      [[unroll]] for (int k = 0; k < kDepth; ++k) multiply(mine, k);
    }
  }
  [[unroll]] for (int i = 0; i < 16; ++i) {
    const uvec2 at = corner + 4 * mine + uvec2(i / 8 * 64 + i / 2 % 4, i % 2 * 64);
    T4 four = sums[i / 2][i % 2];
    [[dont_unroll]] for (uint column = at.y; at.x < ends.x && column < min(ends.y, at.y + 4); ++column, four = four.yzwx) {
      if (bias.at != 0 && tile.expert >= 0) four.x += load(dtype_of(bias, kBias), bias.at + column * bias.strides[0]);
      store(dtype_of(y, kY), y.at + batch * y.strides[0] + at.x * y.strides[1] + (column - expert_row) * y.strides[2], four.x);
    }
  }
}
