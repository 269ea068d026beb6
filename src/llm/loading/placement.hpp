// Which of a model's tensors stay on the CPU, when its GPU is too small for all.
#pragma once

#include "frit/model.hpp"
#include "llm/architecture.hpp"
#include "llm/loading/stored_tensors.hpp"

namespace frit::llm {

/// What frit's limit and other programs leave of a device's memory.
int64_t free_bytes(Device device);

/// Tables of tokens go first, as a step reads only a row of them. Experts follow, of which it reads a few, and then
/// whole layers, each from the first layer on. If the rest still does not fit, the CPU has it all.
class Placement {
 public:
  /// Without `options.offload`, everything is on `device`. `promised` of its free bytes are for other models' caches.
  Placement(const Architecture& model, std::span<const StoredRow> tensors, Device device, const LoadOptions& options,
            int64_t promised);

  /// That of the logits.
  Device device() const { return device_; }
  Device device_of(const StoredRow& stored) const;
  /// What it leaves on the GPU for the cache.
  int64_t cache_room() const { return cache_room_; }
  bool is_split() const { return !device_.is_cpu() && keeps_tables_; }
  /// As `ModelInfo::placement`.
  const std::string& description() const { return description_; }

 private:
  /// Moves parts until `fits()`, and gives whether it then does.
  bool move_until(const Architecture& model, const std::function<bool()>& fits);
  std::string describe(std::span<const StoredRow> tensors, const LoadOptions& options) const;

  Device device_;
  int64_t cache_room_ = 0;
  /// What the CPU keeps.
  bool keeps_tables_ = false;
  std::vector<bool> keeps_experts_;
  std::vector<bool> keeps_layer_;
  std::string description_;
};

}  // namespace frit::llm
