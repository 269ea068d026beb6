// Cuts each expert's rows into tiles, as groups.glsl reads them. A thread owns a tile. A count that does not fit is a
// fault, and is taken as 0.
#version 460
#include "kernel.glsl"

ARGUMENTS {
  int64_t groups;
  View counts;
  View tiles;
  Faults faults;
  uint tile_count;
  uint experts;
  uint rows;
  uint height;  // a power of two
};

/// The counts come in this many at a time.
shared uint held[THREADS];

void main() {
  if (group_number() >= groups) return;
  const uint index = uint(thread_number());
  uvec4 found = uvec4(0, 0, -1, 0);
  uint first = 0, tiles_before = 0;
  for (uint base = 0; base <= experts; base += THREADS) {
    const int64_t given = base + ME < experts ? load_index(counts, base + ME) : 0;
    barrier();
    held[ME] = check(faults, given, rows + 1l, kCount) ? uint(given) : 0;
    barrier();
    for (uint expert = base; expert <= min(experts, base + THREADS - 1); ++expert) {
      uint count = expert < experts ? held[expert - base] : rows - first;
      if (count > rows - first) {
        report(faults, kCount, int64_t(first) + count);
        count = 0;
      }
      const uint own = (count + height - 1) >> findLSB(height), done = (index - tiles_before) * height;
      if (index - tiles_before < own) found.xyz = uvec3(first + done, min(height, count - done), expert < experts ? expert : ~0u);
      first += count;
      tiles_before += own;
    }
  }
  if (index < tile_count) AT(Quad, tiles.at + 16 * int64_t(index)) = found;
}
