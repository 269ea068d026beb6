// Spans of activations in shared memory, and their products with one packed row.
#pragma once

#include "cuda/blocks.cuh"
#include "cuda/octet.cuh"

namespace frit::cuda {

inline constexpr int kGroupValues = 32;

/// 256 activations in 8 bits. The padding puts the spans that one warp reads in different banks.
struct RoundedSpan {
  int4 quants[kSpanValues / 16];
  float4 groups[kSpanValues / kGroupValues];  ///< scale, sum, and the sums of each half
  int4 padding;
};

struct WideSpan {
  float values[kSpanValues];
};

/// `sum` plus the products of four unsigned bytes and four signed ones.
__device__ inline int dot4(uint32_t quants, int inputs, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(quants), "r"(inputs));
  return sum;
}

/// A whole warp calls this, with consecutive octets.
__device__ inline void stage_input(const Octet& x, int at, RoundedSpan& span) {
  constexpr float kLeastTop = 0x1p-120F;
  // As integers, magnitudes sort with NaN on top, so a NaN reaches the scale and through it the result.
  int bits = __float_as_int(kLeastTop);
  for (int i = 0; i < kOctet; ++i) bits = ::max(bits, __float_as_int(fabsf(x[i])));
  const float top = __int_as_float(reduce_lanes(
      bits, [](int a, int b) { return ::max(a, b); }, 4));
  const float scale = top * (1.0F / 127);
  const float factor = __fdividef(1, scale);
  uint32_t words[2] = {};
  for (int i = 0; i < kOctet; ++i) words[i / 4] |= (__float2int_rn(x[i] * factor) & 0xFFU) << i % 4 * 8;
  reinterpret_cast<uint2*>(span.quants)[at / kOctet] = {words[0], words[1]};
  const int half = reduce_lanes(dot4(0x01010101, words[0], dot4(0x01010101, words[1], 0)), Add(), 2);
  const int other = shuffle_xor(half, 2);
  if (at % kGroupValues == 0)
    span.groups[at / kGroupValues] = {scale, scale * (half + other), scale * half, scale * other};
}

__device__ inline void stage_input(const Octet& x, int at, WideSpan& span) {
  store_octet({reinterpret_cast<std::byte*>(span.values + at), DType::f32}, x);
}

/// Weights are read once, so they are kept out of the first-level cache.
__device__ inline uint4 load_streaming(const std::byte* at) {
  uint4 v;
  asm("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
      : "l"(at));
  return v;
}

/// A copy of a span in shared memory has a whole word for each row's loose f16.
inline constexpr int kStagingSlack = 16;

/// Starts to copy the pieces of a span that one row has, which only the same thread then reads.
__device__ inline void stage_span(std::byte* to, const std::byte* span, int row_bytes, int row) {
  // Weights that pass through the second-level cache should not push out what is read again.
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  const auto copy_word = [&](int place, int from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to + place)), "l"(span + from)
                 : "memory");
  };
  const auto copy_line = [&](int line) {
    const int at = (line * kPanelRows + row) * 16;
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(shared_address(to + at)),
                 "l"(span + at), "l"(policy)
                 : "memory");
  };
  constexpr int kMostLines = 17;
#pragma unroll
  for (int line = 0; line < kMostLines; ++line) {
    if (line < row_bytes / 16) copy_line(line);
  }
#pragma unroll 1
  for (int word = row_bytes / 16 * 4; word < row_bytes / 4; ++word)
    copy_word((word * kPanelRows + row) * 4, (word * kPanelRows + row) * 4);
  if (row_bytes % 4 != 0) copy_word((row_bytes / 4 * kPanelRows + row) * 4, (row_bytes / 4 * kPanelRows + row / 2) * 4);
}

/// One row's span, in registers. Every index into it is known when compiling.
template <class Format>
struct HeldSpan {
  using Layout = Span<Format>;

  uint32_t words[Layout::kWords + 4];  // the loose f16s follow the words

  /// From the weight itself, or from what `stage_span` has copied.
  template <bool kIsStaged>
  __device__ __forceinline__ void load(const std::byte* span, int row) {
    const auto fetch = [&](int word, int offset) {
      const uint4 v = kIsStaged ? *reinterpret_cast<const uint4*>(span + offset) : load_streaming(span + offset);
      words[word] = v.x, words[word + 1] = v.y, words[word + 2] = v.z, words[word + 3] = v.w;
    };
    if constexpr (Format::kHalfAt >= 0) {
      if (Layout::kBlocks == 1)
        words[Layout::kWords] =
            shared::load<uint16_t>(span + Layout::half_offset(row, 0) + (kIsStaged ? row / 2 * 4 + row % 2 * 4 : 0));
      if (Layout::kBlocks > 1) fetch(Layout::kWords, Layout::half_offset(row, 0));
    }
#pragma unroll
    for (int word = 0; word < Layout::kWideWords; word += 4) fetch(word, Layout::word_offset(row, word));
#pragma unroll
    for (int word = Layout::kWideWords; word < Layout::kWords; ++word) {
      words[word] = shared::load<uint32_t>(span + Layout::word_offset(row, word));
    }
  }

  struct Block : ScalarReader {
    const HeldSpan& span;
    int index;

    __device__ uint32_t word(int i) const { return span.words[index * Format::kWords + i]; }
    __device__ float half() const { return f16(span.words[Layout::kWords + index / 2] >> index % 2 * 16); }
  };
};

template <class Format>
__device__ __forceinline__ float multiply_span(const HeldSpan<Format>& span, const RoundedSpan& x) {
  constexpr int kParts = kGroupValues / Format::kGroup;
  float sum = 0;
#pragma unroll
  for (int group = 0; group < kSpanValues / kGroupValues; ++group) {
    const typename HeldSpan<Format>::Block block{{}, span, group * kGroupValues / Format::kValues};
    const int first = group * kGroupValues % Format::kValues;
    const float4 input = x.groups[group];
    int dots[kParts] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int4 four = x.quants[2 * group + half];
      const int inputs[4] = {four.x, four.y, four.z, four.w};
      int& dot = dots[half % kParts];
#pragma unroll
      for (int i = 0; i < 4; ++i) dot = dot4(Format::quants(block, first / 4 + 4 * half + i), inputs[i], dot);
    }
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const int index = first / Format::kGroup + part;
      const float scale = Format::scale(block, index);
      sum += scale * input.x * float(dots[part]);
      sum -= offset_of<Format>(block, index, scale) * (kParts == 1 ? input.y : part == 0 ? input.z : input.w);
    }
  }
  return sum;
}

}  // namespace frit::cuda
