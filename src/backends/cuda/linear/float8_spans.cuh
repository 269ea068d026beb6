// One span of 16 rows of FP8_128, by tokens in f16, on the tensor cores. The mat-vec and the kernel for few rows both
// use it, so that they round alike.
#pragma once

#include "cuda/linear/blocks.cuh"
#include "cuda/linear/dense_spans.cuh"
#include "cuda/runtime/float8.cuh"

namespace frit::cuda {

/// The two panels follow each other at `unit`, in shared memory. `input(octet, piece)` gives this lane's eight values
/// of its token.
template <int kOctets>
__device__ __forceinline__ void multiply_float8_span(std::byte* unit, const auto& input, float (&sums)[kOctets][4]) {
  using Layout = Span<FP8_128>;
  constexpr int kBlockPieces = kSpanPieces / Layout::kBlocks;
  const std::byte* own = unit + Layout::word_offset(lane() / 4, lane() % 4 * 2);
#pragma unroll
  for (int block = 0; block < Layout::kBlocks; ++block) {
    float unscaled[kOctets][4] = {};
#pragma unroll
    for (int piece = block * kBlockPieces; piece < (block + 1) * kBlockPieces; ++piece) {
      const auto upper = kernels::load<uint2>(own + piece * kPieceValues * kPanelRows);
      const auto lower = kernels::load<uint2>(own + piece * kPieceValues * kPanelRows + Layout::kBytes);
      const uint2 w[] = {widen_e4m3(upper.x), widen_e4m3(lower.x), widen_e4m3(upper.y), widen_e4m3(lower.y)};
#pragma unroll
      for (int octet = 0; octet < kOctets; ++octet) {
        const uint4 x = input(octet, piece);
        multiply_add<DType::f16>(unscaled[octet], {w[0].x, w[1].x, w[0].y, w[1].y}, x.x, x.y);
        multiply_add<DType::f16>(unscaled[octet], {w[2].x, w[3].x, w[2].y, w[3].y}, x.z, x.w);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float scale = FP8_128::scale(PackedBlock<FP8_128>(unit + i / 2 * Layout::kBytes, 0, lane() / 4, block));
      for (int octet = 0; octet < kOctets; ++octet) sums[octet][i] = fmaf(unscaled[octet][i], scale, sums[octet][i]);
    }
  }
}

}  // namespace frit::cuda
