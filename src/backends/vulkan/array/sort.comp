// A stable merge sort of each row. In each pass a thread owns one entry, and finds its place by counting the entries
// of the neighbouring run that go before it. The first pass makes the keys, as `Order` does, and the last the indices.
#version 460
#include "kernel.glsl"

ARGUMENTS {
  int64_t groups;
  View from;  // the elements, or entries: a key and an index
  View to;
  uint64_t sign;
  uint64_t infinity;
  uint64_t bias;
  uint64_t reversal;
  int64_t count;
  int64_t length;
  int64_t run;  // the length of the sorted runs
};

uint64_t key_at(int64_t i) {
  if (run > 1) return load_bits(8, from.at + 16 * i);
  const uint64_t bits = load_bits(bytes_of(from.dtype), from.at + i * bytes_of(from.dtype));
  if (infinity == 0) return bits ^ bias ^ reversal;
  const uint64_t size = bits & sign - 1;
  return (size > infinity ? sign | sign - 1 : size == bits ? sign + size : sign - size) ^ reversal;
}

void main() {
  if (thread_number() >= count) return;
  const int64_t row = quotient(thread_number(), length) * length;
  const int64_t i = thread_number() - row;
  const uint64_t key = key_at(row + i);
  const bool is_second = (i & run) != 0;
  const int64_t other = min((i ^ run) & -run, length);
  int64_t low = other;
  for (int64_t high = min(other + run, length); low < high;) {
    const int64_t middle = (low + high) >> 1;
    const uint64_t theirs = key_at(row + middle);
    if (theirs < key || (is_second && theirs == key)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  uint index = uint(i);
  if (run > 1) index = AT(Word, from.at + 16 * (row + i) + 8);
  const int64_t place = row + (i & ~run) + (low - other);
  if (2 * run >= length) {
    store_bits(8, to.at + 8 * place, index);
  } else {
    AT(Quad, to.at + 16 * place) = uvec4(unpackUint2x32(key), index, 0);
  }
}
