#include "cpu/vector/dense.hpp"

#include "cpu/vector/rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/dense.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

template <int kRows, int kVectors, class T>
HWY_INLINE void multiply_block(Tile<const T> a, Tile<const T> b, Tile<T> c, int64_t k) {
  Lanes<T> sums[kRows][kVectors] = {};
  for (int row = 0; row < kRows; ++row) __builtin_prefetch(c[row], 1);
#pragma GCC unroll 4
  for (int64_t i = 0; i < k; ++i) {
    Lanes<T> columns[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) columns[v] = load_lanes(b[i] + v * kLanesOf<T>);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[row][v] += a[row][i] * columns[v];
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      T* result = c[row] + v * kLanesOf<T>;
      store_lanes(result, load_lanes(result) + sums[row][v]);
    }
  }
}

/// Six rows by two vectors fill 12 of AVX2's 16 registers with sums. AVX-512 has room for four vectors, which may reach
/// past the padding, so it ends a row with single ones.
template <int kRows, class T>
HWY_INLINE void multiply_rows(Tile<const T> a, Tile<const T> b, Tile<T> c, int64_t n, int64_t k) {
  constexpr int kVectors = FRIT_AVX512 ? 4 : 2;
  for (int64_t column = 0; column < n;) {
    const bool is_wide = !FRIT_AVX512 || n - column > (kVectors - 1) * kLanesOf<T>;
    const Tile<const T> right{b.data + column, b.stride};
    const Tile<T> result{c.data + column, c.stride};
    if (is_wide) {
      multiply_block<kRows, kVectors>(a, right, result, k);
    } else {
      multiply_block<kRows, 1>(a, right, result, k);
    }
    column += (is_wide ? kVectors : 1) * kLanesOf<T>;
  }
}

template <class T>
void multiply_add(Tile<const T> a, Tile<const T> b, Tile<T> c, int64_t m, int64_t n, int64_t k) {
  for (int64_t row = 0; row < m;) {
    const int64_t rows = m - row >= 6 ? 6 : std::min<int64_t>(m - row, 4);
    const Tile<const T> left{a[row], a.stride};
    const Tile<T> result{c[row], c.stride};
    if (rows == 6) multiply_rows<6>(left, b, result, n, k);
    if (rows == 4) multiply_rows<4>(left, b, result, n, k);
    if (rows == 3) multiply_rows<3>(left, b, result, n, k);
    if (rows == 2) multiply_rows<2>(left, b, result, n, k);
    if (rows == 1) multiply_rows<1>(left, b, result, n, k);
    row += rows;
  }
}

/// Calls `body(first, size)` for blocks of rows, with the size as a constant. Several rows at a time share the loads of
/// the vector that they meet, and keep more of memory's banks busy.
HWY_INLINE void in_blocks(int64_t count, const auto& body) {
  int64_t row = 0;
  for (; row + 4 <= count; row += 4) body(row, std::integral_constant<int, 4>());
  for (; row < count; ++row) body(row, std::integral_constant<int, 1>());
}

template <class T>
void add_dots(const T* x, Tile<const T> rows, int64_t count, int64_t length, T* y) {
  in_blocks(count, [&](int64_t first, auto size) {
    Lanes<T> sums[size][2] = {};
    int64_t i = 0;
    for (; i + 2 * kLanesOf<T> <= length; i += 2 * kLanesOf<T>) {
      for (int row = 0; row < size; ++row) {
        __builtin_prefetch(rows[first + row + size] + i);
        sums[row][0] += load_lanes(x + i) * load_lanes(rows[first + row] + i);
        sums[row][1] += load_lanes(x + i + kLanesOf<T>) * load_lanes(rows[first + row] + i + kLanesOf<T>);
      }
    }
    for (int row = 0; row < size; ++row) {
      const Lanes<T> lanes = sums[row][0] + sums[row][1];
      T total = 0;
      for (int lane = 0; lane < kLanesOf<T>; ++lane) total += lanes[lane];
      for (int64_t rest = i; rest < length; ++rest) total += x[rest] * rows[first + row][rest];
      y[first + row] += total;
    }
  });
}

template <class T>
void add_scaled(const T* factors, Tile<const T> rows, int64_t count, int64_t length, T* y) {
  in_blocks(count, [&](int64_t first, auto size) {
    int64_t i = 0;
    for (; i + kLanesOf<T> <= length; i += kLanesOf<T>) {
      Lanes<T> sum = load_lanes(y + i);
      for (int row = 0; row < size; ++row) {
        __builtin_prefetch(rows[first + row + size] + i);
        sum += factors[first + row] * load_lanes(rows[first + row] + i);
      }
      store_lanes(y + i, sum);
    }
    for (; i < length; ++i) {
      for (int row = 0; row < size; ++row) y[i] += factors[first + row] * rows[first + row][i];
    }
  });
}

template <class... T>
constexpr std::tuple<Products<T>...> kProductsOf{{multiply_add<T>, add_dots<T>, add_scaled<T>}...};

const AllProducts* all_products() { return &kProductsOf<float, double, uint32_t, uint64_t>; }

#if FRIT_AVX2
/// Eight rows of four words become four rows of eight.
HWY_INLINE void transpose_8x4(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride) {
  __m256i in[4];
  for (int row = 0; row < 4; ++row) {
    in[row] = _mm256_loadu2_m128i(reinterpret_cast<const __m128i_u*>(from + (row + 4) * from_stride),
                                  reinterpret_cast<const __m128i_u*>(from + row * from_stride));
  }
  const __m256i upper[2] = {_mm256_unpacklo_epi32(in[0], in[1]), _mm256_unpackhi_epi32(in[0], in[1])};
  const __m256i lower[2] = {_mm256_unpacklo_epi32(in[2], in[3]), _mm256_unpackhi_epi32(in[2], in[3])};
  for (int64_t pair = 0; pair < 2; ++pair) {
    std::byte* out = to + 2 * pair * to_stride;
    _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(out), _mm256_unpacklo_epi64(upper[pair], lower[pair]));
    _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(out + to_stride), _mm256_unpackhi_epi64(upper[pair], lower[pair]));
  }
}
#endif

void transpose_words(const void* from, int64_t from_stride, int64_t rows, int64_t columns, void* to,
                     int64_t to_stride) {
  for (int64_t first = 0; first < rows; first += 8) {
    const std::byte* in = static_cast<const std::byte*>(from) + first * from_stride;
    std::byte* out = static_cast<std::byte*>(to) + 4 * first;
    const int64_t height = std::min<int64_t>(8, rows - first);
    int64_t column = 0;
#if FRIT_AVX2
    for (; height == 8 && column + 4 <= columns; column += 4) {
      transpose_8x4(in + 4 * column, from_stride, out + column * to_stride, to_stride);
    }
#endif
    for (; column < columns; ++column) {
      for (int64_t row = 0; row < height; ++row) {
        std::memcpy(out + column * to_stride + 4 * row, in + row * from_stride + 4 * column, 4);
      }
    }
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(all_products);
HWY_EXPORT(transpose_words);

const AllProducts& all_products() { return *HWY_DYNAMIC_DISPATCH(all_products)(); }

void transpose_words(const void* from, int64_t from_stride, int64_t rows, int64_t columns, void* to,
                     int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(transpose_words)(from, from_stride, rows, columns, to, to_stride);
}

/// For stretches that are too short for the processor to see coming.
static void prefetch(const std::byte* start, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(start + at);
}

void transpose_rows(kernels::Rows rows, int64_t count, int64_t length, Tile<float> columns, float* scratch) {
  if (rows.first.dtype == DType::f32) {
    return transpose_words(rows.first.data, 4 * rows.stride, count, length, columns.data, 4 * columns.stride);
  }
  for (int64_t first = 0; first < count; first += 8) {
    const int64_t height = std::min<int64_t>(8, count - first);
    for (int64_t row = 0; row < height; ++row) {
      prefetch(rows[first + row + 8].data, 2 * length);
      widen(rows[first + row], length, scratch + row * length);
    }
    transpose_words(scratch, 4 * length, height, length, columns.data + first, 4 * columns.stride);
  }
}

}  // namespace frit::cpu
#endif
