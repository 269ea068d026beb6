// Running sums along the middle axis. A thread owns one part of one sequence, and starts from the sum of those before.
#version 460
#include "kernel.glsl"
#include "lane.glsl"

DTYPE(0, kX); DTYPE(1, kY);

ARGUMENTS {
  int64_t groups;
  View x;
  View y;
  View carries;
  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t part_length;
  int64_t parts;
};

int64_t address(View view, i64vec3 place) { return view.at + place.x * view.strides[0] + place.y * view.strides[1] + place.z * view.strides[2]; }

void main() {
  const int64_t item = quotient(thread_number(), inner);
  const int64_t sequence = quotient(item, parts);
  i64vec3 place = i64vec3(sequence, item - sequence * parts, thread_number() - item * inner);
  if (sequence >= outer) return;
  T carry = 0;
  if (parts > 1) carry = load(carries.dtype, address(carries, place));
  place.y *= part_length;
  T sum = 0;
  for (const int64_t last = min(length, place.y + part_length); place.y < last; ++place.y) {
    sum += load(dtype_of(x, kX), address(x, place));
    store(dtype_of(y, kY), address(y, place), carry + sum);
  }
}
