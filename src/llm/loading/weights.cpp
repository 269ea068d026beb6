#include "llm/loading/weights.hpp"

#include "core/fail.hpp"
#include "core/tensor/storage.hpp"
#include "frit/ops/quantized.hpp"
#include "llm/loading/parts.hpp"

namespace frit::llm {
namespace {

using P = PartNames;

constexpr std::array<std::pair<Role, Part Layer::*>, 16> kLayerParts{{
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
    {&P::router, &Layer::router},
    {&P::expert_gate, &Layer::gate},
    {&P::expert_up, &Layer::up},
    {&P::expert_down, &Layer::down},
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
  const Tensor placed = part.values().to(device);
  if (placed.rank() == 1) return placed.astype(DType::f32);
  if (!is_block(placed.dtype())) return placed.astype(dense_dtype.value_or(placed.dtype())).contiguous();
  if (placed.rank() == 3)
    return placed.size(1) % kPanelRows == 0 ? pack(placed.reshape({placed.size(0) * placed.size(1), placed.size(2)}))
                                            : placed;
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
  weights.shard = Shard::of(model, file, options);
  weights.vocabulary = vocabulary_rows(model, file);
  int64_t passed = 0;
  for_each_part(model, file, [&](const StoredPart& whole) {
    io::report(options.progress, "loading", passed, file.bytes());
    const StoredPart part = weights.shard.cut(model, whole);
    Tensor& placed = place_for(weights, part) = on_device(part, device, options.dtype);
    if (part.is_output) weights.output = placed;
    if (!part.pieces.empty() || placed.data() != part.tensor.data()) whole.release_from(file);
    if (part.tensor.bytes() >= kWorthTrimming) device.trim();
    weights.parameters += whole.tensor.elements();
    weights.bytes += static_cast<int64_t>(part.tensor.bytes());
    passed += static_cast<int64_t>(whole.tensor.bytes());
  });
  if (model.block == Block::llama) weights.frequencies = rotary_frequencies(model, file, device);
  io::report(options.progress, "loading", file.bytes(), file.bytes());
  return weights;
}

}  // namespace frit::llm
