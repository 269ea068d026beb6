// Dense products on one thread, compiled for each instruction set.
#pragma once

#include <tuple>

#include "cpu/runtime/threads.hpp"
#include "kernels/formats/element.hpp"

namespace frit::cpu {

/// Numbers whose rows are `stride` apart.
template <class T>
struct Tile {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
  operator Tile<const T>() const { return {data, stride}; }
};

/// `multiply_add` works on this many columns of f32 at a time.
inline constexpr int kTileColumns = 16;

template <class T>
struct Products {
  /// `c[m, n] += a[m, k] @ b[k, n]`. The rows of `b` and `c` are padded to a multiple of 64 bytes.
  void (*multiply_add)(Tile<const T> a, Tile<const T> b, Tile<T> c, int64_t m, int64_t n, int64_t k);
  /// `y[i] += dot(x, rows[i])`, for `count` rows of `length` values.
  void (*add_dots)(const T* x, Tile<const T> rows, int64_t count, int64_t length, T* y);
  /// `y += sum(factors[i] * rows[i])`, likewise.
  void (*add_scaled)(const T* factors, Tile<const T> rows, int64_t count, int64_t length, T* y);
};

using AllProducts = std::tuple<Products<float>, Products<double>, Products<uint32_t>, Products<uint64_t>>;
const AllProducts& all_products();

template <class T>
const Products<T>& products() {
  return std::get<Products<T>>(all_products());
}

/// Widens `count` rows of `length` values and transposes them. `scratch` has room for eight rows of f32.
void transpose_rows(kernels::Rows rows, int64_t count, int64_t length, Tile<float> columns, float* scratch);

/// Transposes a matrix of 4-byte words, at any alignment. The strides are in bytes.
void transpose_words(const void* from, int64_t from_stride, int64_t rows, int64_t columns, void* to, int64_t to_stride);

}  // namespace frit::cpu
