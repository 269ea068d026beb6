// moe_unpermute. A thread owns eight values of a token. Without a route, each choice has the row of its own number.
#version 460
#include "kernel.glsl"
#include "floats.glsl"

DTYPE(0, kRows);
OPTION(0, bool, kAligned);

ARGUMENTS {
  int64_t groups;
  View rows;
  View route;
  View gates;
  View residual;
  View y;
  Faults faults;
  int64_t row_count;
  int64_t tokens;
  int64_t k;
  int64_t width;
};

void main() {
  const int64_t vectors = (width + 7) / 8, token = quotient(thread_number(), vectors);
  const int64_t column = 8 * (thread_number() - token * vectors);
  if (token >= tokens) return;
  Vec8 sums = Vec8(0);
  if (residual.at != 0) sums = load_some(kAligned, residual.dtype, residual.at + token * residual.strides[0], column, width, 0);
  for (int64_t choice = token * k; choice < (token + 1) * k; ++choice) {
    const int64_t row = route.at != 0 ? load_index(route, choice) : choice;
    if (row == -1 || !check(faults, row, row_count, kExpertRow)) continue;
    const float gate = gates.at != 0 ? load_float(gates.dtype, gates.at, choice) : 1;
    sums += gate * load_some(kAligned, dtype_of(rows, kRows), rows.at + row * rows.strides[0], column, width, 0);
  }
  store_some(kAligned, y.dtype, y.at + token * y.strides[0], column, width, sums);
}
