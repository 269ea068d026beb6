// The codebooks of the IQ formats in one table, with a word for each entry.
#pragma once

#include <cstdint>

namespace frit::kernels {

/// Where each starts. blocks.glsl has the same numbers.
inline constexpr uint32_t kIq3sAt = 0, kIq3xxsAt = 512, kIq2sAt = 768, kIq2xsAt = 1792, kIq2xxsAt = 2304, kIq1At = 2560;
inline constexpr uint32_t kCodebookWords = kIq1At + 2048;

#ifdef __CUDACC__
[[maybe_unused]] static __device__ const
#else
inline constexpr
#endif
    uint32_t kCodebooks[kCodebookWords] = {
#include "kernels/formats/codebooks.inc"
};

/// Up to 16 bytes, from the lowest of the first word on.
struct ByteTable {
  uint32_t words[4];
};

}  // namespace frit::kernels
