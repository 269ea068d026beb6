// A physical device: what it can do, and opening it.
#pragma once

#include "core/runtime/backend.hpp"
#include "vulkan/runtime/api.hpp"

namespace frit::vulkan {

/// The subgroup size that cooperative.comp is written for.
inline constexpr uint32_t kMatrixSubgroup = 32;

struct Adapter {
  explicit Adapter(VkPhysicalDevice physical);

  /// What frit needs and this device lacks, or null.
  const char* shortfall() const;
  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  bool keeps_subnormals() const;
  /// `kWarpSize` of warp.glsl.
  int warp_size() const;
  /// The largest heap that is the device's own.
  size_t memory_bytes() const;
  /// Of that heap, if the driver says.
  std::optional<size_t> unallocated_bytes() const;
  std::string describe_features() const;
  /// With one compute queue.
  VkDevice open() const;

  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceVulkan11Properties properties11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties properties12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceFeatures features{};
  VkPhysicalDeviceVulkan11Features features11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features features12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceMemoryProperties memory{};
  std::optional<uint32_t> compute_family;
  /// Whether pipelines can require full subgroups, of a size that is worth using.
  bool has_full_subgroups = false;
  bool has_matrix_units = false;
  /// Whether they suit cooperative.comp, and this build has that shader.
  bool uses_matrix_units = false;
  bool has_integer_dot = false;
  bool has_memory_budget = false;
  /// What imported host memory must be aligned to, or 0 if none can be imported.
  size_t import_alignment = 0;

 private:
  void find_extensions();
};

}  // namespace frit::vulkan
