#include "vulkan/adapter.hpp"

#include "core/fail.hpp"

namespace frit::vulkan {

Adapter::Adapter(VkPhysicalDevice physical) : handle(physical) {
  FRIT_VK(GetPhysicalDeviceProperties)(handle, &properties);
  if (properties.apiVersion < VK_API_VERSION_1_2) return;
  properties11.pNext = &properties12;
  VkPhysicalDeviceProperties2 all_properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &properties11};
  FRIT_VK(GetPhysicalDeviceProperties2)(handle, &all_properties);
  features11.pNext = &features12;
  VkPhysicalDeviceFeatures2 all_features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &features11};
  FRIT_VK(GetPhysicalDeviceFeatures2)(handle, &all_features);
  features = all_features.features;
  properties11.pNext = features11.pNext = nullptr;
  FRIT_VK(GetPhysicalDeviceMemoryProperties)(handle, &memory);

  const auto families = enumerate<VkQueueFamilyProperties>(FRIT_VK(GetPhysicalDeviceQueueFamilyProperties), handle);
  for (uint32_t i = 0; i < families.size(); ++i) {
    // A family without graphics, if there is one, does not take turns with the desktop.
    const VkQueueFlags flags = families[i].queueFlags;
    if ((flags & VK_QUEUE_COMPUTE_BIT) != 0 && (!compute_family || (flags & VK_QUEUE_GRAPHICS_BIT) == 0))
      compute_family = i;
  }
  for (const auto& extension :
       enumerate<VkExtensionProperties>(FRIT_VK(EnumerateDeviceExtensionProperties), handle, nullptr)) {
    has_matrix_units = has_matrix_units || std::string_view(extension.extensionName).ends_with("_cooperative_matrix");
  }
}

const char* Adapter::shortfall() const {
  constexpr uint32_t kThreads = 256;
  if (properties.apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
  if (!compute_family) return "a compute queue";
  if (!features12.bufferDeviceAddress) return "buffer device addresses";
  if (!features.shaderInt64) return "64-bit integers";
  if (!features11.storageBuffer16BitAccess || !features12.storageBuffer8BitAccess) return "8- and 16-bit storage";
  if (!features12.scalarBlockLayout) return "the scalar block layout";
  if ((properties11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT) == 0 ||
      properties11.subgroupSize < 4)
    return "subgroup arithmetic";
  if (std::min(properties.limits.maxComputeWorkGroupInvocations, properties.limits.maxComputeWorkGroupSize[0]) <
      kThreads)
    return "workgroups of 256";
  return nullptr;
}

bool Adapter::keeps_subnormals() const {
  return properties12.shaderDenormPreserveFloat32 &&
         (!features.shaderFloat64 || properties12.shaderDenormPreserveFloat64) &&
         properties12.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
}

size_t Adapter::memory_bytes() const {
  size_t largest = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) largest = std::max<size_t>(largest, heap.size);
  }
  return largest;
}

std::string Adapter::describe_features() const {
  constexpr std::array kKinds{"other", "integrated", "discrete", "virtual", "software"};
  const auto unless = [](bool has) { return has ? "" : "no "; };
  return fmt::format("{}, {}f16, {}f64, {}matrix units, {} subnormals",
                     kKinds[std::min<size_t>(properties.deviceType, kKinds.size() - 1)],
                     unless(features12.shaderFloat16), unless(features.shaderFloat64), unless(has_matrix_units),
                     keeps_subnormals() ? "keeps" : "may flush");
}

VkDevice Adapter::open() const {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = *compute_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  VkPhysicalDeviceVulkan12Features wanted12{.sType = features12.sType,
                                            .storageBuffer8BitAccess = VK_TRUE,
                                            .scalarBlockLayout = VK_TRUE,
                                            .timelineSemaphore = VK_TRUE,
                                            .bufferDeviceAddress = VK_TRUE};
  const VkPhysicalDeviceVulkan11Features wanted11{
      .sType = features11.sType, .pNext = &wanted12, .storageBuffer16BitAccess = VK_TRUE};
  const VkPhysicalDeviceFeatures wanted{.shaderFloat64 = features.shaderFloat64, .shaderInt64 = VK_TRUE};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &wanted11,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .pEnabledFeatures = &wanted};
  VkDevice device = nullptr;
  check(FRIT_VK(CreateDevice)(handle, &info, nullptr, &device), "open the device");
  return device;
}

}  // namespace frit::vulkan
