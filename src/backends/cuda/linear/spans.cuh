// Spans of activations in shared memory, and their products with one packed row.
#pragma once

#include "cuda/linear/blocks.cuh"
#include "cuda/linear/token_spans.cuh"

namespace frit::cuda {

/// 256 activations in 8 bits. Its size puts the spans that one warp reads in different banks.
struct RoundedSpan {
  int4 quants[kSpanValues / 16];
  float4 groups[kSpanValues / kGroupValues];  ///< the scale, and the sums of all quants and of each half's
  float squares;
};

/// The same in bf16 for weights of that dtype, and in f16 for those of f16 or FP8.
struct NarrowSpan {
  uint4 values[kSpanValues / kVec8];
  float scale;
  float squares;
};

struct alignas(16) WideSpan {
  float values[kSpanValues];
  float squares;
};

/// Calls `store(k, span)` for each of the pair's spans that is one of the token's.
template <class InputSpan>
__device__ __forceinline__ void stage_each(const Products& p, const SpanPair& x, InputSpan* spans, const auto& store) {
  for_both([&](int k) {
    const unsigned span = x.columns[k] / kSpanValues;
    if (span >= p.spans) return;
    store(k, spans[span]);
    if (lane() == 0) spans[span].squares = x.squares[k];
  });
}

__device__ __forceinline__ void stage_input(const Products& p, const SpanPair& x, RoundedSpan* spans) {
  RoundedVec8 rounded[2];
  round_to_bytes(x, rounded);
  stage_each(p, x, spans, [&](int k, RoundedSpan& span) {
    const auto& [quants, scale, own_sum, other_sum] = rounded[k];
    reinterpret_cast<uint2*>(span.quants)[lane()] = quants;
    if (lane() % 4 == 0)
      span.groups[lane() / 4] = {scale, float(own_sum + other_sum), float(own_sum), float(other_sum)};
  });
}

__device__ __forceinline__ void stage_input(const Products& p, const SpanPair& x, NarrowSpan* spans) {
  stage_each(p, x, spans, [&](int k, NarrowSpan& span) {
    const NarrowVec8 narrow = round_to_halves(x.values[k], p.matrices[0].dtype);
    span.values[lane()] = narrow.values;
    if (lane() == 0) span.scale = narrow.scale;
  });
}

__device__ __forceinline__ void stage_input(const Products& p, const SpanPair& x, WideSpan* spans) {
  stage_each(p, x, spans, [&](int k, WideSpan& span) {
    store_vec8({reinterpret_cast<std::byte*>(span.values + lane() * kVec8), DType::f32}, x.values[k]);
  });
}

/// Weights are read once, so they are kept out of the first-level cache.
__device__ inline uint4 load_streaming(const std::byte* at) {
  uint4 v;
  asm("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
      : "l"(at));
  return v;
}

/// A copy of a span in shared memory has a whole word for each row's loose f16, and takes whole lines.
inline int staged_span_bytes(DType dtype) {
  return round_up(kPanelRows * round_up(span_row_bytes(dtype), 4), kLineBytes);
}

/// Starts to copy the pieces of a span that one row has, which only the same thread then reads. With `row_bytes` known
/// when compiling, that takes an instruction for each piece.
__device__ __forceinline__ void stage_span(uint32_t to, const std::byte* span, unsigned row_bytes, unsigned row) {
  const uint64_t policy = cache_policy();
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
    const uint32_t* codebooks;

    __device__ uint32_t codebook(uint32_t entry) const { return codebooks[entry]; }
    __device__ uint32_t word(int i) const { return span.words[index * Format::kWords + i]; }
    __device__ float half() const { return f16(span.words[Layout::kWords + index / 2] >> index % 2 * 16); }
    __device__ uint32_t byte() const { return byte_of(span.words[Layout::kWords + index / 4], index % 4); }
  };
};

/// How many bits up a group's quants are taken. High nibbles that are left in their place need no shift.
template <class Format>
__device__ constexpr int lift_of(int group) {
  return std::is_same_v<Format, Q4_K> ? group % 2 * 4 : 0;
}

template <class Format>
__device__ __forceinline__ float multiply_span(const HeldSpan<Format>& span, const RoundedSpan& x,
                                               const uint32_t* codebooks) {
  constexpr int kParts = kGroupValues / Format::kGroup;
  float sum = 0;
#pragma unroll
  for (int group = 0; group < kSpanValues / kGroupValues; ++group) {
    const typename HeldSpan<Format>::Block block{{}, span, group * kGroupValues / Format::kValues, codebooks};
    const int first = group * kGroupValues % Format::kValues;
    const float4 input = x.groups[group];
    const int lift = lift_of<Format>(group);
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
      const float scale = Format::scale(block, index) * (1.0F / (1 << lift));
      const float input_sum = kParts == 1 ? input.y : part == 0 ? input.z : input.w;
      float product;
      if constexpr (Format::kHasMin) {
        product = fmaf(-Format::min(block, index), input_sum, __fmul_rn(dots[part], scale));
      } else {
        product = __fmul_rn(fmaf(-Format::kZero, input_sum, dots[part]), scale);
      }
      sum = fmaf(product, input.x, sum);
    }
  }
  return sum;
}

}  // namespace frit::cuda
