#include "known_inputs.hpp"

#include <algorithm>
#include <cmath>

#include "frit/error.hpp"

namespace frit::cli {
namespace {

/// Like a trained weight's, it has both signs. In a format with a scale and a minimum, both of them then count.
bool is_moderate(std::span<const double> block) {
  return std::ranges::all_of(block, [](double value) { return std::abs(value) <= 4; }) &&
         std::ranges::min(block) <= -0.25 && std::ranges::max(block) >= 0.25;
}

}  // namespace

Tensor first_output(Call& call) {
  call.run();
  const auto fields = call.schema().fields;
  return call.tensor(*std::ranges::find(fields, FieldKind::output, &Field::kind));
}

std::vector<double> values_of(const Tensor& x) { return x.to(Device::cpu()).to_vector<double>(); }

Known KnownInputs::dense(const Shape& shape, DType dtype, double limit) {
  std::vector<double> drawn(shape.elements());
  for (double& value : drawn) value = limit * (std::ldexp(static_cast<double>(random_()), -31) - 1);
  const Tensor rounded = Tensor::from_host(drawn.data(), shape, DType::f64, Device::cpu()).astype(dtype);
  return {rounded.to(device_), values_of(rounded)};
}

/// Any bytes are a block, so no format's layout is needed here: blocks are drawn at random, and those whose scales give
/// moderate values are kept. The values are those of the CPU's `dequantize`, which the tests compare with gguf's.
Known KnownInputs::blocks(const Shape& shape, DType format) {
  constexpr int64_t kCandidates = 8192;
  const int64_t bytes = info(format).bytes;
  const int64_t values = info(format).values;
  std::vector<uint8_t> drawn(kCandidates * bytes);
  for (uint8_t& byte : drawn) byte = static_cast<uint8_t>(random_());
  const Tensor candidates = Tensor::from_host(drawn.data(), {kCandidates, values}, format, Device::cpu());
  const std::vector<double> decoded = values_of(first_output(Call("dequantize").set("weight", candidates)));
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < kCandidates; ++i) {
    if (is_moderate(std::span(decoded).subspan(i * values, values))) kept.push_back(i);
  }
  if (kept.empty()) throw Error(ErrorKind::runtime, "the CPU decodes no random block to moderate values");

  std::vector<uint8_t> chosen;
  Known known;
  for (int64_t block = 0; block < shape.elements() / values; ++block) {
    const int64_t i = kept[random_() % kept.size()];
    chosen.insert(chosen.end(), drawn.begin() + i * bytes, drawn.begin() + (i + 1) * bytes);
    known.values.insert(known.values.end(), decoded.begin() + i * values, decoded.begin() + (i + 1) * values);
  }
  known.tensor = Tensor::from_host(chosen.data(), shape, format, device_);
  return known;
}

Known KnownInputs::weight(int64_t rows, int64_t columns, DType dtype) {
  Known known = is_block(dtype) ? blocks({rows, columns}, dtype) : dense({rows, columns}, dtype);
  known.tensor = first_output(Call("pack").set("weight", known.tensor));
  return known;
}

Tensor KnownInputs::indices(const std::vector<int32_t>& values, const Shape& shape) const {
  return Tensor::from_host(values.data(), shape, DType::i32, device_);
}

}  // namespace frit::cli
