// The block formats on the device, and readers for packed_layout.hpp.
#pragma once

#include "cuda/linear/packed_layout.hpp"
#include "cuda/runtime/vec8.cuh"
#include "kernels/formats/codebooks.hpp"

namespace frit::cuda {

#define FRIT_BLOCK_FUNCTION __device__ __forceinline__
#include "kernels/formats/block_formats.inl"

/// On the host: calls `visitor` with `dtype` as a constant. Formats with kernels of their own do not pay for each
/// other's registers.
template <class Visitor>
auto with_block_dtype(DType dtype, const Visitor& visitor) {
#define FRIT_CASE(name, Format) \
  case DType::name: return visitor(std::integral_constant<DType, DType::name>());
  switch (dtype) {
    FRIT_BLOCK_FORMATS(FRIT_CASE)
    default: fail(ErrorKind::type, "{} is not a block format", dtype);
  }
#undef FRIT_CASE
}

/// As `with_format`, for a kernel that meets only formats with quants.
__device__ __forceinline__ void with_quant_format(DType dtype, const auto& visitor) {
  with_format(dtype, [&]<class Format>(Format format) {
    if constexpr (kHasQuants<Format>) visitor(format);
  });
}

template <DType kDType>
struct FormatOf;
#define FRIT_CASE(name, Format)  \
  template <>                    \
  struct FormatOf<DType::name> { \
    using Type = Format;         \
  };
FRIT_BLOCK_FORMATS(FRIT_CASE)
#undef FRIT_CASE

template <class Format>
struct Span {
  static constexpr int kBlocks = kSpanValues / Format::kValues;
  static constexpr int kWords = kBlocks * Format::kWords;
  static constexpr int kBytes = kPanelRows * kBlocks * kBlockBytes<Format>;
  /// These come 16 bytes at a time, and any others a word at a time.
  static constexpr int kWideWords = kWords / 4 * 4;

  /// The span's word for a block's `i`-th. FP8_128 has its scales after all codes, which the tensor cores so read as
  /// they lie.
  __device__ static int word_of(int block, int i) {
    if (kHasQuants<Format>) return block * Format::kWords + i;
    return i == 0 ? kWideWords + block : block * (Format::kWords - 1) + i - 1;
  }
  /// Both count from the start of the span.
  __device__ static int word_offset(int row, int word) {
    if (kWideWords < kWords && word >= kWideWords) return (word * kPanelRows + row) * 4;
    return (word / 4 * kPanelRows + row) * 16 + word % 4 * 4;
  }
  __device__ static int loose_offset(int row, int block) {
    if (Format::kLooseBytes == 1) return ((kWords + block / 4) * kPanelRows + row) * 4 + block % 4;
    return 4 * kWords * kPanelRows + 2 * (row * kBlocks + block);
  }
};

/// One block of a packed matrix, read from memory a word at a time.
template <class Format>
struct PackedBlock : ScalarReader {
  __device__ PackedBlock(std::byte* matrix, int64_t row_bytes, int64_t matrix_row, int64_t row_block)
      : row(matrix_row % kPanelRows), block(row_block % Span<Format>::kBlocks) {
    span = matrix + (matrix_row - row) * row_bytes + row_block / Span<Format>::kBlocks * Span<Format>::kBytes;
  }
  __device__ std::byte* word_address(int i) const {
    return span + Span<Format>::word_offset(row, Span<Format>::word_of(block, i));
  }
  __device__ std::byte* loose_address() const { return span + Span<Format>::loose_offset(row, block); }
  __device__ uint32_t word(int i) const { return kernels::load<uint32_t>(word_address(i)); }
  __device__ float half() const { return f16(kernels::load<uint16_t>(loose_address())); }
  __device__ uint32_t byte() const { return kernels::load<uint8_t>(loose_address()); }

  std::byte* span;
  unsigned row;
  unsigned block;
};

inline constexpr int kCodebookBytes = sizeof kernels::kCodebooks;

/// Lookups at random are much quicker in shared memory than through the first-level cache. The whole block calls this,
/// and then synchronises.
__device__ inline void stage_codebooks(uint32_t* to) {
#pragma unroll 6
  for (int i = threadIdx.x; i < kernels::kCodebookWords; i += blockDim.x) to[i] = kernels::kCodebooks[i];
}

/// A block of a panel's span in shared memory, in the row of this lane's fragments.
template <class Format>
struct StagedBlock : PackedBlock<Format> {
  __device__ StagedBlock(std::byte* unit, unsigned block, const uint32_t* staged)
      : PackedBlock<Format>(unit, 0, lane() / 4, block), codebooks(staged) {}
  __device__ uint32_t codebook(uint32_t entry) const { return codebooks[entry]; }

  const uint32_t* codebooks;
};

/// Whether an entry of its codebook has eight values.
template <class Format>
inline constexpr bool kDecodesInEights = requires {
  requires Format::kEntryValues == 8;
};

/// This lane's four of the 16 quants, or codes of FP8, from value `first` on, in each of two panels whose spans follow
/// each other.
template <class Format>
__device__ __forceinline__ uint2 quants_of_panels(std::byte* unit, int first, const uint32_t* codebooks) {
  const auto quants = [&](unsigned side, unsigned quarter) {
    const StagedBlock<Format> block(unit + side * Span<Format>::kBytes, first / Format::kValues, codebooks);
    if constexpr (kHasQuants<Format>) {
      return Format::quants(block, first % Format::kValues / 4 | quarter);
    } else {
      return kernels::load<uint32_t>(block.span + (first / 16 * kPanelRows + block.row) * 16 + 4 * quarter);
    }
  };
  if constexpr (!kDecodesInEights<Format>) return {quants(0, threadIdx.x % 4), quants(1, threadIdx.x % 4)};
  // Two neighbours each decode all eight of one panel, and swap four.
  const unsigned side = threadIdx.x % 2;
  const uint32_t low = quants(side, threadIdx.x & 2);
  const uint32_t high = quants(side, threadIdx.x & 2 | 1);
  const uint32_t theirs = shuffle_xor(side == 0 ? high : low, 1);
  return side == 0 ? uint2{low, theirs} : uint2{theirs, high};
}

/// Eight values of one row, from `column` on, of a matrix in either layout.
template <class Format>
__device__ Vec8 dequantise_vec8(std::byte* matrix, int64_t row_bytes, bool is_packed, int64_t row, uint64_t column) {
  const uint64_t block = column / Format::kValues;
  Vec8 values;
  if (is_packed) {
    const PackedBlock<Format> reader(matrix, row_bytes, row, block);
    dequantise_values<Format, kVec8>(reader, column % Format::kValues, values.values);
  } else {
    const FileBlock<Format> reader{{}, matrix + row * row_bytes + block * kBlockBytes<Format>};
    dequantise_values<Format, kVec8>(reader, column % Format::kValues, values.values);
  }
  return values;
}

}  // namespace frit::cuda
