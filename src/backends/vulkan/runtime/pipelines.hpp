// Pipelines, each compiled when it is first used. The driver's cache of them is kept on disk.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>

#include "vulkan/runtime/adapter.hpp"

namespace frit::vulkan {

/// Specialisation constants, by their numbers in kernel.glsl and warp.glsl.
inline constexpr int kFullSubgroupsConstant = 12;
inline constexpr int kWarpSizeConstant = 13;
inline constexpr int kThreadsConstant = 14;
inline constexpr int kSoftwareConstant = 15;
inline constexpr int kFirstOption = 16;
inline constexpr int kFirstProgramConstant = 32;
inline constexpr uint32_t kAnyDType = 255;

struct Variant {
  std::string_view shader;
  /// The type that it computes in: f32, f64 or i64.
  DType lane;
  std::array<uint32_t, kFirstProgramConstant> constants;
  /// A package's shader has no name, but SPIR-V that stays where it is.
  const uint32_t* code = nullptr;
  size_t words = 0;
  /// More constants, which follow the options.
  std::vector<uint32_t> program{};

  auto operator<=>(const Variant&) const = default;  // NOLINT(modernize-use-nullptr): the 0 is the standard's own
};

class Pipelines {
 public:
  Pipelines(const Adapter& adapter, VkDevice device);

  /// All shaders have one binding: their arguments, at a dynamic offset.
  const Owned<VkDescriptorSetLayout>& set_layout() const { return set_layout_; }
  VkPipelineLayout layout() const { return layout_; }
  VkPipeline find(const Variant& variant);
  /// Writes the cache if it has grown, but not more than once a second. Failing to is no error.
  void save();

 private:
  VkPipeline compile(Variant variant) const;

  const Adapter& adapter_;
  VkDevice device_;
  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout> layout_;
  std::filesystem::path cache_path_;
  std::optional<Owned<VkPipelineCache>> cache_;
  std::mutex mutex_;
  std::map<Variant, VkPipeline> compiled_;
  size_t saved_bytes_ = 0;
  size_t saved_count_ = 0;
  std::chrono::steady_clock::time_point saved_at_{};
};

}  // namespace frit::vulkan
