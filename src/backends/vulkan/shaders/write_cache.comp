// write_cache. A thread owns one value.
#version 460
#include "kernel.glsl"
#include "floats.glsl"
#include "paging.glsl"

ARGUMENTS {
  int64_t groups;
  View x;
  View cache;
  View positions;
  Paging paging;
  int64_t count;
  int64_t tokens;
  int64_t heads;
  int64_t dim;
};

void main() {
  const int64_t i = thread_number();
  if (i >= count) return;
  const int64_t row = quotient(i, dim), token = quotient(row, heads);
  const int64_t position = load_index(positions, token);
  if (position < 0 || !check(paging.faults, position, paging.table_width * paging.page_size, kCachePosition)) return;
  const i64vec2 slot = find_slot(paging, quotient(token, tokens), uint(position));
  if (slot.x >= 0) store_float(cache.dtype, cached_row(cache, slot, row - token * heads), i - row * dim, load_float(x.dtype, x.at, i));
}
