// take_along_axis. A thread owns one element of the result.
#version 460
#include "kernel.glsl"
#include "walk.glsl"

DTYPE(0, kY); DTYPE(2, kIndices);

ARGUMENTS {
  int64_t groups;
  View y;
  View x;
  View indices;
  Walk walk;
  int64_t extent;
  int64_t stride;
  Faults faults;
};

void main() {
  if (thread_number() >= walk.lines * walk.sizes[0]) return;
  LOCATE(walk, thread_number(), offsets)
  const uint index_dtype = dtype_of(indices, kIndices), bytes = bytes_of(dtype_of(y, kY));
  int64_t index = integer_from(index_dtype, load_bits(bytes_of(index_dtype), indices.at + offsets[2]));
  if (index < 0 && index >= -extent && index_dtype != kU64) index += extent;
  uint64_t bits = 0;
  if (check(faults, index, extent, kTakeIndex)) bits = load_bits(bytes, x.at + offsets[1] + index * stride);
  store_bits(bytes, y.at + offsets[0], bits);
}
