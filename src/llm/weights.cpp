#include "llm/weights.hpp"

#include "core/fail.hpp"
#include "frit/ops/quantized.hpp"
#include "llm/parts.hpp"

namespace frit::llm {
namespace {

using P = PartNames;

constexpr std::array<std::pair<Role, Part Layer::*>, 12> kLayerParts{{
    {&P::attention_norm, &Layer::attention_norm},
    {&P::q, &Layer::q},
    {&P::k, &Layer::k},
    {&P::v, &Layer::v},
    {&P::qkv, &Layer::qkv},
    {&P::q_norm, &Layer::q_norm},
    {&P::k_norm, &Layer::k_norm},
    {&P::attention_output, &Layer::attention_output},
    {&P::feed_forward_norm, &Layer::feed_forward_norm},
    {&P::gate, &Layer::gate},
    {&P::up, &Layer::up},
    {&P::down, &Layer::down},
}};

Tensor& place_for(Weights& weights, const StoredPart& stored) {
  if (stored.role == &P::output) return weights.output;
  if (stored.role == &P::embedding) return weights.embedding;
  if (stored.role == &P::positions) return weights.positions;
  weights.layers.resize(stored.layer + 1);
  Part* part = &weights.final_norm;
  for (const auto& [role, member] : kLayerParts) {
    if (role == stored.role) part = &(weights.layers.back().*member);
  }
  return stored.is_bias ? part->bias : part->weight;
}

/// On the CPU, a tensor that needs no change stays where the file is mapped.
Tensor on_device(const StoredPart& part, Device device, std::optional<DType> dense_dtype) {
  const Tensor placed = part.tensor.to(device);
  if (placed.rank() == 1) return placed.astype(DType::f32);
  if (!is_block(placed.dtype())) return placed.astype(dense_dtype.value_or(placed.dtype())).contiguous();
  return part.layer >= 0 || part.is_output ? pack(placed) : placed;
}

Tensor rotary_frequencies(const Architecture& model, const Checkpoint& file, Device device) {
  const int64_t pairs = model.rope_width / 2;
  std::vector values(pairs, 1.0F);
  if (file.has(kRopeDivisors)) values = file.view(kRopeDivisors).to_vector<float>();
  require(std::ssize(values) == pairs, "tensor {} has {} values, expected {}", kRopeDivisors, values.size(), pairs);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    values[pair] = static_cast<float>(model.frequency(pair) / model.rope_divisor(pair) / values[pair]);
  }
  return Tensor::from_vector(values, device);
}

}  // namespace

Weights Weights::load(const Architecture& model, Source& source, Device device, const LoadOptions& options) {
  constexpr size_t kWorthTrimming = 64 << 20;
  const Checkpoint file(source, model.parts.optional_prefix);
  Weights weights;
  for_each_part(model, file, [&](const StoredPart& part) {
    io::report(options.progress, "loading", weights.bytes, file.bytes());
    Tensor& placed = place_for(weights, part) = on_device(part, device, options.dtype);
    if (part.is_output) weights.output = placed;
    if (placed.data() != part.tensor.data()) file.release(part.tensor);
    if (part.tensor.bytes() >= kWorthTrimming) device.trim();
    weights.parameters += part.tensor.elements();
    weights.bytes += static_cast<int64_t>(part.tensor.bytes());
  });
  if (model.block == Block::llama) weights.frequencies = rotary_frequencies(model, file, device);
  io::report(options.progress, "loading", file.bytes(), file.bytes());
  return weights;
}

}  // namespace frit::llm
