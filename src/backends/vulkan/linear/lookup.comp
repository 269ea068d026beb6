// dequantize and embedding. A thread owns 16 values of one row.
#version 460
#include "kernel.glsl"
#include "floats.glsl"

DTYPE(2, kY);
OPTION(0, uint, kTable);
OPTION(1, bool, kAligned);

ARGUMENTS {
  int64_t groups;
  View table;
  View ids;
  View y;
  int64_t rows;
  int64_t table_rows;
  Faults faults;
  int64_t codebooks;
  uint columns;
  uint fault;
};

#include "blocks.glsl"

void main() {
  const uint runs = (columns + 15) / 16;
  const int64_t row = quotient(thread_number(), runs);
  const uint column = 16 * uint(thread_number() - row * runs);
  if (row >= rows) return;
  int64_t id = row;
  if (ids.at != 0) id = load_index(ids, row);
  mat4 values = mat4(0);
  if (check(faults, id, table_rows, fault)) values = weights_at(kTable, kAligned, table.at + id * table.strides[0], column, columns);
  [[unroll]] for (int i = 0; i < 2; ++i) {
    store_some(kAligned, dtype_of(y, kY), y.at + row * y.strides[0], column + 8 * i, columns, Vec8(values[2 * i], values[2 * i + 1]));
  }
}
