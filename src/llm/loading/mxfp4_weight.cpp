#include "llm/loading/mxfp4_weight.hpp"

#include "core/fail.hpp"

namespace frit::llm {
namespace {

constexpr int64_t kCodeBytes = 16;

}  // namespace

Shape mxfp4_shape(const Tensor& codes, const Tensor& exponents) {
  require(codes.dtype() == DType::u8 && exponents.dtype() == DType::u8 && codes.rank() > 2 &&
              codes.size(-1) == kCodeBytes && codes.shape().without(-1) == exponents.shape(),
          "it is {} {} with scales of {} {}, expected bytes [..., blocks, 16] and [..., blocks]", codes.dtype(),
          codes.shape(), exponents.dtype(), exponents.shape());
  return exponents.shape().with(-1, 2 * kCodeBytes * exponents.size(-1));
}

/// A folder's byte holds two neighbours. GGUF's holds one value from each half of the block.
Tensor join_mxfp4(const Tensor& codes, const Tensor& exponents) {
  Tensor weight = Tensor::empty(mxfp4_shape(codes, exponents), DType::mxfp4, Device::cpu());
  const auto* from = static_cast<const uint8_t*>(codes.data());
  auto* to = static_cast<uint8_t*>(weight.data());
  for (const uint8_t exponent : std::span(static_cast<const uint8_t*>(exponents.data()), exponents.elements())) {
    *to++ = exponent;
    for (int64_t i = 0; i < kCodeBytes / 2; ++i) {
      const unsigned first = from[i];
      const unsigned second = from[kCodeBytes / 2 + i];
      *to++ = static_cast<uint8_t>((first & 0xF) | second << 4);
      *to++ = static_cast<uint8_t>(first >> 4 | (second & 0xF0));
    }
    from += kCodeBytes;
  }
  return weight;
}

}  // namespace frit::llm
