// Spans of activations in shared memory, and their products with one packed row.
#pragma once

#include "cuda/linear/blocks.cuh"
#include "cuda/runtime/vec8.cuh"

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

/// The larger of two magnitudes. A NaN wins, and so reaches the scale and through it the result.
__device__ inline float larger_or_nan(float a, float b) {
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(fabsf(a)), "f"(fabsf(b)));
  return a;
}

/// Four values times `factor`, rounded to a byte each.
__device__ inline uint32_t round_to_bytes(const float* x, float factor) {
  // Beside this, the last place of a float counts 1.
  constexpr float kBase = 0x1.8p23F;
  const auto rounded = [&](int i) { return __float_as_uint(fmaf(x[i], factor, kBase)); };
  return __byte_perm(__byte_perm(rounded(0), rounded(1), 0x40), __byte_perm(rounded(2), rounded(3), 0x40), 0x5410);
}

/// Vectors are staged two at a time, so that each hides the other's shuffles.
inline constexpr int kStagedTogether = 2;

/// A whole warp calls this, with consecutive vectors. Those from the column `end` on are left out.
__device__ __forceinline__ void stage_input(const Vec8 (&x)[kStagedTogether],
                                            const unsigned (&columns)[kStagedTogether], unsigned end,
                                            RoundedSpan* spans) {
  constexpr float kLeastTop = 0x1p-120F;
  const auto for_each = [](const auto& visit) { visit(0), visit(1); };
  float tops[] = {kLeastTop, kLeastTop};
  for (int i = 0; i < kVec8; ++i) for_each([&](int k) { tops[k] = larger_or_nan(tops[k], x[k][i]); });
  for (const int distance : {1, 2})
    for_each([&](int k) { tops[k] = larger_or_nan(tops[k], shuffle_xor(tops[k], distance)); });
  uint2 words[kStagedTogether];
  int halves[kStagedTogether];
  int others[kStagedTogether];
  for_each([&](int k) {
    const float factor = __fdividef(1, tops[k] * (1.0F / 127));
    words[k] = {round_to_bytes(x[k].values, factor), round_to_bytes(x[k].values + 4, factor)};
    halves[k] = dot4(0x01010101, words[k].x, dot4(0x01010101, words[k].y, 0));
  });
  for_each([&](int k) { halves[k] += shuffle_xor(halves[k], 1); });
  for_each([&](int k) { others[k] = shuffle_xor(halves[k], 2); });
  for_each([&](int k) {
    RoundedSpan& span = spans[columns[k] / kSpanValues];
    const unsigned at = columns[k] % kSpanValues;
    // An infinity has no quant, so it makes the scale NaN too.
    const float scale = fmaf(tops[k], 0, tops[k] * (1.0F / 127));
    if (columns[k] < end) reinterpret_cast<uint2*>(span.quants)[at / kVec8] = words[k];
    if (columns[k] < end && at % kGroupValues == 0)
      span.groups[at / kGroupValues] = {scale, scale * (halves[k] + others[k]), scale * halves[k], scale * others[k]};
  });
}

__device__ __forceinline__ void stage_input(const Vec8 (&x)[kStagedTogether],
                                            const unsigned (&columns)[kStagedTogether], unsigned end, WideSpan* spans) {
  for (int k = 0; k < kStagedTogether; ++k) {
    if (columns[k] < end) store_vec8(Floats{reinterpret_cast<std::byte*>(spans), DType::f32} + columns[k], x[k]);
  }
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

/// Starts to copy the pieces of a span that one row has, which only the same thread then reads. With `row_bytes` known
/// when compiling, that takes an instruction for each piece.
__device__ __forceinline__ void stage_span(uint32_t to, const std::byte* span, unsigned row_bytes, unsigned row) {
  // Weights that pass through the second-level cache should not push out what is read again.
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  const auto copy_word = [&](unsigned place, unsigned from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to + place), "l"(span + from) : "memory");
  };
  uint32_t own_place = to + row * 16;
  const std::byte* own_piece = span + row * 16;
  // This keeps the compiler from working out every line's addresses ahead of the caller's loop, in registers.
  asm("" : "+r"(own_place), "+l"(own_piece));
  for (unsigned line = 0; line < row_bytes / 16; ++line) {
    const unsigned at = line * kPanelRows * 16;
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(own_place + at),
                 "l"(own_piece + at), "l"(policy)
                 : "memory");
  }
  for (unsigned word = row_bytes / 16 * 4; word < row_bytes / 4; ++word)
    copy_word((word * kPanelRows + row) * 4, (word * kPanelRows + row) * 4);
  if (row_bytes % 4 != 0) copy_word((row_bytes / 4 * kPanelRows + row) * 4, (row_bytes / 4 * kPanelRows + row / 2) * 4);
}

/// One row's span, in registers. Every index into it is known when compiling.
template <class Format>
struct HeldSpan {
  using Layout = Span<Format>;

  uint32_t words[Layout::kWords + 4];  // the loose f16s or bytes follow the words

  /// From the weight itself, or from what `stage_span` has copied.
  template <bool kIsStaged>
  __device__ __forceinline__ void load(const std::byte* span, int row) {
    const auto fetch = [&](int word, int offset) {
      const uint4 v = kIsStaged ? *reinterpret_cast<const uint4*>(span + offset) : load_streaming(span + offset);
      words[word] = v.x, words[word + 1] = v.y, words[word + 2] = v.z, words[word + 3] = v.w;
    };
    if constexpr (Format::kLooseBytes == 1) {
      words[Layout::kWords] = kernels::load<uint32_t>(span + Layout::loose_offset(row, 0));
      words[Layout::kWords + 1] = kernels::load<uint32_t>(span + Layout::loose_offset(row, 4));
    } else if constexpr (Format::kLooseBytes == 2) {
      if (Layout::kBlocks == 1)
        words[Layout::kWords] =
            kernels::load<uint16_t>(span + Layout::loose_offset(row, 0) + (kIsStaged ? row / 2 * 4 + row % 2 * 4 : 0));
      if (Layout::kBlocks > 1) fetch(Layout::kWords, Layout::loose_offset(row, 0));
    }
#pragma unroll
    for (int word = 0; word < Layout::kWideWords; word += 4) fetch(word, Layout::word_offset(row, word));
#pragma unroll
    for (int word = Layout::kWideWords; word < Layout::kWords; ++word) {
      words[word] = kernels::load<uint32_t>(span + Layout::word_offset(row, word));
    }
  }

  struct Block : ScalarReader {
    const HeldSpan& span;
    int index;

    __device__ uint32_t word(int i) const { return span.words[index * Format::kWords + i]; }
    __device__ float half() const { return f16(span.words[Layout::kWords + index / 2] >> index % 2 * 16); }
    __device__ uint32_t byte() const { return byte_of(span.words[Layout::kWords + index / 4], index % 4); }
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
    // High nibbles that are left in their place need no shift.
    const int lift = std::is_same_v<Format, Q4_K> ? group % 2 * 4 : 0;
    int dots[kParts] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int4 four = x.quants[2 * group + half];
      const int inputs[4] = {four.x, four.y, four.z, four.w};
      int& dot = dots[half % kParts];
#pragma unroll
      for (int i = 0; i < 4; ++i) dot = dot4(Format::quants(block, first / 4 + 4 * half + i) << lift, inputs[i], dot);
    }
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const int index = first / Format::kGroup + part;
      const float scale = Format::scale(block, index);
      sum += scale * input.x * (float(dots[part]) * (1.0F / (1 << lift)));
      sum -= offset_of<Format>(block, index, scale) * (kParts == 1 ? input.y : part == 0 ? input.z : input.w);
    }
  }
  return sum;
}

}  // namespace frit::cuda
