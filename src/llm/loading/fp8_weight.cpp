#include "llm/loading/fp8_weight.hpp"

#include <cstring>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "frit/ops/quantized.hpp"

namespace frit::llm {
namespace {

constexpr DTypeInfo kFp8Block = info(DType::fp8_128);

Shape without_ones(const Shape& shape) {
  Shape rest;
  for (const int64_t extent : shape) {
    if (extent != 1) rest.push_back(extent);
  }
  return rest;
}

}  // namespace

Fp8Weight::Fp8Weight(const Shape& shape, const Shape& scales, const Fp8Settings& settings) : shape_(shape) {
  const int64_t rows = std::max<int64_t>(shape[-2], 1);
  const int64_t columns = std::max<int64_t>(shape[-1], 1);
  std::vector<std::array<int64_t, 2>> blocks{{rows, columns}, {1, columns}};
  if (settings.block) blocks.insert(blocks.begin(), *settings.block);
  const auto grid_of = [&](const auto& block) {
    return shape.with(-2, ceil_div(rows, block[0])).with(-1, ceil_div(columns, block[1]));
  };
  auto found = std::ranges::find(blocks, scales, grid_of);
  // Writers differ in the axes of 1 that they put in.
  if (found == blocks.end())
    found = std::ranges::find(blocks, without_ones(scales),
                              [&](const auto& block) { return without_ones(grid_of(block)); });
  if (found == blocks.end()) {
    std::string expected;
    for (const auto& block : blocks) expected += fmt::format("{}{}", expected.empty() ? "" : " or ", grid_of(block));
    fail(ErrorKind::value, "its scales have shape {}, expected {}", scales, expected);
  }
  rows_ = (*found)[0];
  columns_ = (*found)[1];
}

DType Fp8Weight::dtype() const { return shape_[-1] % kFp8Block.values == 0 ? DType::fp8_128 : DType::bf16; }

Tensor Fp8Weight::join(const Tensor& codes, Share entries, std::span<const float> scales) const {
  const int64_t height = shape_[-2];
  const int64_t width = shape_[-1];
  const Tensor blocks =
      Tensor::empty(codes.shape().with(-1, round_up(width, kFp8Block.values)), DType::fp8_128, Device::cpu());
  const auto* from = static_cast<const char*>(codes.data());
  auto* to = static_cast<char*>(blocks.data());
  const int64_t rows_each = shape_.rank() == 3 ? height : 1;
  for (int64_t row = entries.first * rows_each; row < entries.last * rows_each; ++row, from += width) {
    const int64_t band = row / height * ceil_div(height, rows_) + row % height / rows_;
    const float* own = scales.data() + band * ceil_div(width, columns_);
    for (int64_t column = 0; column < width; column += kFp8Block.values, to += kFp8Block.bytes) {
      const int64_t count = std::min<int64_t>(kFp8Block.values, width - column);
      std::memcpy(to, own + column / columns_, sizeof(float));
      std::memcpy(to + sizeof(float), from + column, count);
      std::fill(to + sizeof(float) + count, to + kFp8Block.bytes, 0);
    }
  }
  return dtype() == DType::fp8_128 ? blocks : dequantize(blocks, {.dtype = dtype()}).slice(-1, 0, width).contiguous();
}

}  // namespace frit::llm
