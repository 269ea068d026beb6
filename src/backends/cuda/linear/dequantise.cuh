// Block formats as f16 fragments for the tensor cores.
#pragma once

#include "cuda/linear/blocks.cuh"
#include "cuda/linear/products.hpp"
#include "cuda/runtime/float8.cuh"

namespace frit::cuda {

/// The depth of one product on the tensor cores.
inline constexpr int kStepValues = 16;

/// One row's span in shared memory, as its four lanes dequantise it. Each works out a quarter of the groups' factors.
///
/// A weight is `scale * (quant - nearest) + rest`, where `nearest` is the quant that is nearest to zero. The difference
/// is exact and nothing cancels, so f16 arithmetic gives every weight to a few units in its own last place.
template <class Format>
class SpanDequantiser {
 public:
  __device__ __forceinline__ explicit SpanDequantiser(std::byte* unit) : unit_(unit) {}

  /// This lane's four weights of a step, as the pairs of columns 0 and 2, and 1 and 3. Steps are asked for in order.
  __device__ __forceinline__ void dequantise(int step, uint32_t quants, uint32_t& first_pair, uint32_t& second_pair) {
    const int first = step * kStepValues;
    if (first % Format::kGroup == 0) {
      const int group = first / Format::kGroup;
      if (group % 4 == 0) find_factors(group | quarter());
      own_factors_ = __shfl_sync(kAllLanes, factors_, group % 4, 4);
      own_nearest_ =
          Format::kHasMin ? __shfl_sync(kAllLanes, nearest_, group % 4, 4) : kBaseBits | Format::kZero * 0x10001;
    }
    const auto weights = [&](uint32_t lifted) {
      const half2 steps = __hsub2(kernels::same_bits<half2>(lifted), kernels::same_bits<half2>(own_nearest_));
      const half2 scale = __low2half2(own_factors_);
      return kernels::same_bits<uint32_t>(Format::kHasMin ? __hfma2(steps, scale, __high2half2(own_factors_))
                                                          : __hmul2(steps, scale));
    };
    first_pair = weights(__byte_perm(quants, kBaseBits, 0x5250));
    second_pair = weights(__byte_perm(quants, kBaseBits, 0x5351));
  }

 private:
  static constexpr float kLargestQuant = (1 << Format::kBits) - 1;
  /// Twice 1024 in f16, whose last place counts 1.
  static constexpr uint32_t kBaseBits = 0x64006400;

  __device__ static unsigned quarter() { return threadIdx.x % 4; }
  __device__ PackedBlock<Format> block_at(unsigned value) const {
    return {unit_, 0, lane() / 4, value / Format::kValues};
  }

  __device__ __forceinline__ void find_factors(unsigned span_group) {
    const unsigned first = span_group * Format::kGroup;
    const int group = first % Format::kValues / Format::kGroup;
    const float scale = Format::scale(block_at(first), group);
    if constexpr (Format::kHasMin) {
      const float min = Format::min(block_at(first), group);
      // Beside this, the last place of a float counts 1.
      constexpr float kWhole = 0x1p23F;
      const float lifted = fmaf(__saturatef(min * reciprocal(scale * kLargestQuant)), kLargestQuant, kWhole);
      factors_ = __floats2half2_rn(scale, fmaf(scale, lifted - kWhole, -min));
      nearest_ = __byte_perm(__float_as_uint(lifted), kBaseBits, 0x5050);
    } else {
      factors_ = __float2half2_rn(scale);
    }
  }

  std::byte* unit_;
  half2 factors_;
  uint32_t nearest_;
  half2 own_factors_;
  uint32_t own_nearest_;
};

/// A scale is the size of a weight of 1 in 448, which may be subnormal in f16. So it is raised, and the codes lowered.
template <>
class SpanDequantiser<FP8_128> {
 public:
  __device__ __forceinline__ explicit SpanDequantiser(std::byte* unit) {
    for (int block = 0; block < Span<FP8_128>::kBlocks; ++block)
      scales_[block] =
          __float2half2_rn(FP8_128::scale(PackedBlock<FP8_128>(unit, 0, lane() / 4, block)) * kernels::kE4m3OverF16);
  }

  __device__ __forceinline__ void dequantise(int step, uint32_t codes, uint32_t& first_pair,
                                             uint32_t& second_pair) const {
    const uint2 pairs = widen_e4m3(__byte_perm(codes, 0, 0x3120));
    const auto weights = [&](uint32_t pair) {
      const half2 lowered = __hmul2(kernels::same_bits<half2>(pair), __float2half2_rn(1 / kernels::kE4m3OverF16));
      return kernels::same_bits<uint32_t>(__hmul2(lowered, scales_[step * kStepValues / FP8_128::kValues]));
    };
    first_pair = weights(pairs.x);
    second_pair = weights(pairs.y);
  }

 private:
  half2 scales_[Span<FP8_128>::kBlocks];
};

/// One output in f32, before the norm's scale. It is slow, and for sums that are not finite: a weight may be beyond
/// f16.
__device__ inline float exact_product(const Products& p, int matrix, int weight_row, int token) {
  const WeightMatrix& weight = p.matrices[matrix];
  float sum = 0;
#pragma unroll 1
  for (int column = 0; column < p.columns && !isnan(sum); column += kVec8) {
    const Vec8 weights = with_format(weight.dtype, [&]<class Format>(Format) {
      return dequantise_vec8<Format>(weight.data, weight.row_bytes, true, weight_row, column);
    });
#pragma unroll
    for (int i = 0; i < kVec8; ++i)
      sum += weights[i] * p.input(token)[column + i] * (p.norm_weight ? p.norm_weight[column + i] : 1);
  }
  return sum;
}

}  // namespace frit::cuda
