// Moving a tile of elements between any two layouts and dtypes. The engines compute on dense runs of a few types, and
// this brings them everything else through the first-level cache.
#pragma once

#include "kernels/formats/number.hpp"

namespace frit::cpu {

/// The engines work on at most this many elements at a time.
inline constexpr int64_t kTileElements = 1024;

/// Room for a tile of any dtype.
struct alignas(64) TileBuffer {
  std::byte bytes[8 * kTileElements];
};

/// Lines of elements. The steps are in bytes.
struct Grid {
  std::byte* data;
  DType dtype;
  int64_t step;
  int64_t line_step = 0;

  /// Dense lines that start `columns` elements apart.
  static Grid dense(void* data, DType dtype, int64_t columns = 0) {
    return {static_cast<std::byte*>(data), dtype, info(dtype).bytes, columns * info(dtype).bytes};
  }
  Grid at(int64_t line, int64_t column) const {
    return {data + line * line_step + column * step, dtype, step, line_step};
  }
  Grid transposed() const { return {data, dtype, line_step, step}; }
  /// Whether this many lines and columns are one run of `wanted`.
  bool is_run(DType wanted, int64_t lines, int64_t columns) const {
    const int64_t bytes = info(dtype).bytes;
    return dtype == wanted && (columns == 1 || step == bytes) && (lines == 1 || line_step == columns * bytes);
  }
};

void transfer(Grid from, Grid to, int64_t lines, int64_t columns);

/// The elements as one run of `dtype`: where they lie if they are that already, else in `buffer`.
inline const std::byte* read_run(Grid from, DType dtype, int64_t lines, int64_t columns, TileBuffer& buffer) {
  if (from.is_run(dtype, lines, columns)) return from.data;
  transfer(from, Grid::dense(buffer.bytes, dtype, columns), lines, columns);
  return buffer.bytes;
}

/// The same for one line of `T`. An integer of the same width serves whatever its sign.
template <class T>
const T* read_line(Grid from, int64_t count, TileBuffer& buffer) {
  if (std::is_integral_v<T> && is_integer(from.dtype) && info(from.dtype).bytes == sizeof(T))
    from.dtype = dtype_of<T>();
  return reinterpret_cast<const T*>(read_run(from, dtype_of<T>(), 1, count, buffer));
}

}  // namespace frit::cpu
