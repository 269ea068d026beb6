// put_along_axis. A thread owns one value, and writes it unless a later one goes to the same entry.
#version 460
#include "kernel.glsl"
#include "walk.glsl"

DTYPE(0, kTarget);

ARGUMENTS {
  int64_t groups;
  View target;
  View values;
  View indices;  // i64 or u64
  View superseded;
  Walk walk;
  int64_t extent;
  int64_t stride;
  Faults faults;
};

void main() {
  if (thread_number() >= walk.lines * walk.sizes[0]) return;
  LOCATE(walk, thread_number(), offsets)
  int64_t index = int64_t(load_bits(8, indices.at + offsets[2]));
  if (indices.dtype == kI64 && index < 0 && index >= -extent) index += extent;
  if (!check(faults, index, extent, kTakeIndex) || load_bits(1, superseded.at + offsets[3]) != 0) return;
  const uint bytes = bytes_of(dtype_of(target, kTarget));
  store_bits(bytes, target.at + offsets[1] + index * stride, load_bits(bytes, values.at + offsets[0]));
}
