// One command buffer, with the memory that holds its shaders' arguments.
#pragma once

#include <deque>

#include "vulkan/runtime/memory.hpp"
#include "vulkan/runtime/pipelines.hpp"

namespace frit::vulkan {

inline constexpr size_t kMaxArgumentBytes = 2048;

struct Access {
  bool conflicts_with(const Access& other) const;

  Extent extent;
  bool writes;
  /// Unless the period is 0, it touches only the first `row_bytes` of every `period`.
  int64_t period = 0;
  int64_t row_bytes = 0;
};

/// It puts a barrier only before a command that touches what an earlier one, since the last barrier, wrote or still
/// reads. The validation layers cannot check that for it, as they do not follow addresses.
class Recorder {
 public:
  /// An upload of at most this size travels with the commands.
  static constexpr size_t kMaxInlineBytes = 64 << 10;

  Recorder(const Adapter& adapter, VkDevice device, Pipelines& pipelines);

  /// Forgets what was recorded. A `reusable` buffer may be submitted again while it runs.
  void begin(bool reusable);
  void dispatch(const Variant& variant, std::span<const std::byte> arguments, int64_t groups,
                std::span<const Access> accesses);
  void copy(Place from, Place to, size_t bytes, Access access);
  /// A copy of the bytes that lasts as long as the commands do.
  Place hold(std::span<const std::byte> bytes);
  /// Everything is then visible to the host and to later commands.
  VkCommandBuffer end();

  int commands() const { return commands_; }

 private:
  struct Page {
    explicit Page(const Recorder& recorder);

    Buffer buffer;
    Owned<VkDescriptorPool> pool;
    VkDescriptorSet set = nullptr;
  };

  void order(std::span<const Access> accesses);
  void barrier(VkPipelineStageFlags more_stages, VkAccessFlags more_accesses);

  const Adapter& adapter_;
  VkDevice device_;
  Pipelines& pipelines_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer buffer_ = nullptr;
  std::deque<Page> pages_;
  size_t page_ = 0;
  size_t page_used_ = 0;
  std::vector<Access> unordered_;
  int commands_ = 0;
};

}  // namespace frit::vulkan
