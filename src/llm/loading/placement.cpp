#include "llm/loading/placement.hpp"

#include <fmt/format.h>

#include <set>

#include "core/fail.hpp"
#include "core/runtime/backend.hpp"
#include "llm/engine/cache_size.hpp"

namespace frit::llm {
namespace {

bool is_table(const StoredRow& stored) {
  return stored.options.role == Role::embedding || stored.options.is_token_table;
}

bool holds_experts(const StoredRow& stored) { return stored.parts[0].axis.split == Split::experts; }

int64_t bytes_on(Device device, const StoredRow& stored, const LoadOptions& options) {
  const Shape shape = stored.shape();
  if (shape.rank() == 1) return shape.elements() * 4;
  if (!is_block(stored.dtype)) return shape.elements() * info(options.dtype.value_or(stored.dtype)).bytes;
  return shape.without(-1).elements() * device.runtime().packed_row_bytes(stored.dtype, shape[-1]);
}

/// A layer says what it keeps by its weights' shapes, so tensors with no memory stand in for those until they are
/// loaded.
std::vector<StateSpec> states_of(const Architecture& model, std::span<const StoredRow> tensors) {
  const Tensor nothing = Tensor::empty({}, DType::f32, Device::cpu());
  for (const StoredRow& stored : tensors) {
    int64_t rows = 0;
    for (const auto& [axis, module] : stored.parts) {
      rows += axis.size;
      if (module && !stored.is_bias)
        module->weight() = nothing.broadcast_to(stored.shape().with(0, std::exchange(rows, 0)));
    }
  }
  std::vector<StateSpec> states;
  states.reserve(model.layers.size());
  for (const Layer& layer : model.layers) states.push_back(layer.state());
  return states;
}

/// For one sequence. A cache takes only two thirds of what is free, so this is half as much again.
int64_t room_for(const StateSpec& state, int64_t context, int64_t element_bytes) {
  constexpr int64_t kSnapshots = 4;
  const int64_t tokens = pages_for(std::min(context, state.window.value_or(context) + 3 * kStepTokens)) * kPageSize;
  int64_t bytes = 0;
  for (const Shape& token : state.paged) bytes += tokens * token.elements() * element_bytes;
  for (const Shape& slot : state.recurrent) bytes += kSnapshots * slot.elements() * 4;
  return bytes + bytes / 2;
}

std::string size_text(int64_t bytes) {
  const auto exact = static_cast<double>(bytes);
  return exact >= 1e9 ? fmt::format("{:.1f} GB", exact / 1e9) : fmt::format("{:.1f} MB", exact / 1e6);
}

}  // namespace

int64_t free_bytes(Device device) {
  const MemoryUse use = device.memory();
  size_t bytes = use.limit - std::min(use.limit, use.in_use);
  if (const auto unallocated = device.runtime().unallocated_bytes())
    bytes = std::min(bytes, *unallocated + use.reserved - use.in_use);
  return static_cast<int64_t>(std::min<size_t>(bytes, INT64_MAX));
}

Placement::Placement(const Architecture& model, std::span<const StoredRow> tensors, Device device,
                     const LoadOptions& options, int64_t promised)
    : device_(device), keeps_experts_(model.layer_count()), keeps_layer_(model.layer_count()) {
  constexpr int64_t kUsualContext = 4096;
  constexpr int64_t kMostActivationBytes = int64_t{768} << 20;
  require(options.context.value_or(1) >= 1, "the context is {} tokens, expected 1 or more",
          options.context.value_or(1));
  if (!options.offload || device.is_cpu()) return;
  const int64_t context = std::min(options.context.value_or(kUsualContext), model.context);
  const std::vector<StateSpec> states = states_of(model, tensors);
  const auto is_wide = [&](const StoredRow& stored) {
    return stored.options.role == Role::sensitive && !is_block(stored.dtype) &&
           options.dtype.value_or(stored.dtype) == DType::f32;
  };
  const int64_t element_bytes = std::ranges::any_of(tensors, is_wide) ? 4 : 2;
  std::vector<int64_t> sizes;
  for (const StoredRow& stored : tensors) sizes.push_back(bytes_on(device, stored, options));
  const int64_t budget = std::max<int64_t>(free_bytes(device) - promised, 0);
  const auto fits = [&] {
    // A matrix is on the device twice while it is packed, and the pool rounds each up by at most a 64th.
    int64_t bytes = 0;
    int64_t most = 0;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (device_of(tensors[i]) != device) continue;
      bytes += sizes[i] + sizes[i] / 64;
      most = std::max(most, bytes + sizes[i]);
    }
    cache_room_ = 0;
    for (size_t i = 0; i < states.size(); ++i)
      cache_room_ += keeps_layer_[i] ? 0 : room_for(states[i], context, element_bytes);
    return std::max(most, bytes + cache_room_ + std::min(budget / 8, kMostActivationBytes)) <= budget;
  };
  if (fits()) return;
  if (model.encoder || !move_until(model, fits)) device_ = Device::cpu();
  description_ = device_ == device
                     ? describe(tensors, options)
                     : fmt::format("all of it is on the CPU, as {} has only {} free", device.id(), size_text(budget));
}

bool Placement::move_until(const Architecture& model, const std::function<bool()>& fits) {
  keeps_tables_ = true;
  for (size_t i = 0; i < model.layers.size() && !fits(); ++i) keeps_experts_[i] = true;
  for (size_t i = 0; i < model.layers.size() && !fits(); ++i) {
    // Layers that share a cache stay together.
    for (size_t other = i; other < model.layers.size(); ++other) {
      if (other == i || model.layers[other].state().borrowed_layer == i) keeps_layer_[other] = true;
    }
  }
  return fits();
}

Device Placement::device_of(const StoredRow& stored) const {
  const bool is_kept = stored.layer
                           ? keeps_layer_[*stored.layer] || (keeps_experts_[*stored.layer] && holds_experts(stored))
                           : keeps_tables_ && is_table(stored);
  return is_kept ? Device::cpu() : device_;
}

std::string Placement::describe(std::span<const StoredRow> tensors, const LoadOptions& options) const {
  std::array<int64_t, 2> bytes{};
  bool has_table = false;
  std::set<int64_t> only_experts;
  for (const StoredRow& stored : tensors) {
    const Device own = device_of(stored);
    bytes.at(own.is_cpu() ? 0 : 1) += bytes_on(own, stored, options);
    has_table = has_table || is_table(stored);
    if (own.is_cpu() && stored.layer && !keeps_layer_[*stored.layer]) only_experts.insert(*stored.layer);
  }
  const auto whole = std::ranges::count(keeps_layer_, true);
  std::vector<std::string> parts;
  if (has_table) parts.emplace_back("the embedding");
  if (whole > 0) parts.push_back(fmt::format("{} of {} layers", whole, keeps_layer_.size()));
  if (!only_experts.empty())
    parts.push_back(fmt::format("the experts of {} of {} layers", only_experts.size(), keeps_layer_.size()));
  return fmt::format("the CPU has {} ({}), and {} the rest ({})", fmt::join(parts, " and "), size_text(bytes[0]),
                     device_.id(), size_text(bytes[1]));
}

}  // namespace frit::llm
