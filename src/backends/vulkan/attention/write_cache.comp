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
  const i64vec2 slot = slot_to_write(paging, quotient(token, tokens), load_index(positions, token));
  if (slot.x >= 0) store_result(true, cache.dtype, cached_row(cache, slot, row - token * heads), i - row * dim, load_float(x.dtype, x.at, i));
}
