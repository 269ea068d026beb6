// One span of 16 rows of f16 or bf16 weights, by tokens of the same dtype, on the tensor cores.
#pragma once

#include "cuda/linear/packed_layout.hpp"
#include "cuda/runtime/fragments.cuh"

namespace frit::cuda {

/// Four lanes share a row, and read this many values of it together.
inline constexpr int kPieceValues = 4 * kVec8;
inline constexpr int kSpanPieces = kSpanValues / kPieceValues;

/// They are kept out of the first-level cache. The load is volatile, as the launch before may still be writing them.
__device__ inline uint4 load_dense_weights(const std::byte* at) {
  uint4 v;
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(at), "l"(cache_policy()));
  return v;
}

/// `weights` are [piece, panel], and `x` is [piece, octet].
template <int kPieces, int kOctets>
__device__ __forceinline__ void multiply_pieces(DType dtype, const uint4 (&weights)[kPieces][2],
                                                const uint4 (&x)[kPieces][kOctets], float (&sums)[kOctets][4]) {
  const auto multiply = [&]<DType kDType>() {
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      const auto& [upper, lower] = weights[i];
      for (int octet = 0; octet < kOctets; ++octet) {
        multiply_add<kDType>(sums[octet], {upper.x, lower.x, upper.y, lower.y}, x[i][octet].x, x[i][octet].y);
        multiply_add<kDType>(sums[octet], {upper.z, lower.z, upper.w, lower.w}, x[i][octet].z, x[i][octet].w);
      }
    }
  };
  if (dtype == DType::bf16) {
    multiply.template operator()<DType::bf16>();
  } else {
    multiply.template operator()<DType::f16>();
  }
}

/// `rows` are the span's starts in this lane's row of each panel, and `columns` is how many the rows have from there
/// on. `input(octet, piece)` gives this lane's eight values of its token. `kAtOnce` pieces are on their way together.
template <int kAtOnce, int kOctets>
__device__ __forceinline__ void multiply_dense_span(DType dtype, const std::byte* const (&rows)[2], int columns,
                                                    const auto& input, float (&sums)[kOctets][4]) {
  const int own = lane() % 4 * kVec8;
  // The lanes of two neighbouring rows read a whole line of the first, and then of the second, and swap halves.
  const bool is_odd = lane() / 4 % 2 == 1;
  const std::byte* pairs[2][2];
  for (int side = 0; side < 2; ++side) {
    const std::byte* other = shuffle_xor(rows[side], 4);
    pairs[side][0] = is_odd ? other : rows[side];
    pairs[side][1] = is_odd ? rows[side] : other;
  }
#pragma unroll
  for (int first = 0; first < kSpanPieces; first += kAtOnce) {
    uint4 weights[kAtOnce][2] = {};
    uint4 x[kAtOnce][kOctets];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int column = (first + (i ^ is_odd)) * kPieceValues + own;
      for (int side = 0; side < 2; ++side) {
        if (column < columns) weights[i][side] = load_dense_weights(pairs[side][i % 2] + 2 * column);
      }
      for (int octet = 0; octet < kOctets; ++octet) x[i][octet] = input(octet, first + i);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; i += 2) {
      for (int side = 0; side < 2; ++side) {
        const uint4 theirs = is_odd ? weights[i][side] : weights[i + 1][side];
        if (is_odd) weights[i][side] = weights[i + 1][side];
        weights[i + 1][side] = shuffle_xor(theirs, 4);
      }
    }
    multiply_pieces(dtype, weights, x, sums);
  }
}

}  // namespace frit::cuda
