#include "vulkan/runtime/adapter.hpp"

#include <utility>

#include "core/fail.hpp"
#include "vulkan/runtime/cooperative_matrix.hpp"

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
  find_extensions();
}

void Adapter::find_extensions() {
  constexpr uint32_t kLeastSubgroup = 4;
  constexpr uint32_t kMatrixSubgroups = 4;
  constexpr uint32_t kMatrixSharedBytes = 40 << 10;
  const auto listed = enumerate<VkExtensionProperties>(FRIT_VK(EnumerateDeviceExtensionProperties), handle, nullptr);
  const auto has = [&](std::string_view name) {
    return std::any_of(listed.begin(), listed.end(), [&](const auto& each) { return name == each.extensionName; });
  };
  const auto query = [this](void* more) {
    VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, more};
    FRIT_VK(GetPhysicalDeviceProperties2)(handle, &all);
  };
  // A driver that lists one of these extensions must have its main feature.
  has_integer_dot = has(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  has_memory_budget = has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  has_matrix_units = has(kCooperativeMatrix);
  VkPhysicalDeviceExternalMemoryHostPropertiesEXT imports{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
  if (has(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME)) query(&imports);
  import_alignment = imports.minImportedHostPointerAlignment;

  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT control{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT};
  VkPhysicalDeviceFeatures2 all_features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &control};
  if (has(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) FRIT_VK(GetPhysicalDeviceFeatures2)(handle, &all_features);
  has_full_subgroups = control.computeFullSubgroups && properties11.subgroupSize >= kLeastSubgroup;

  if (!has_matrix_units || !has_full_subgroups || !control.subgroupSizeControl) return;
  VkPhysicalDeviceSubgroupSizeControlPropertiesEXT subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT};
  query(&subgroups);
  const std::vector<MatrixProduct> products = matrix_products(handle);
  uses_matrix_units = features12.shaderFloat16 && features12.vulkanMemoryModel &&
                      properties.limits.maxComputeSharedMemorySize >= kMatrixSharedBytes &&
                      (subgroups.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
                      subgroups.minSubgroupSize <= kMatrixSubgroup && kMatrixSubgroup <= subgroups.maxSubgroupSize &&
                      subgroups.maxComputeWorkgroupSubgroups >= kMatrixSubgroups &&
                      std::any_of(products.begin(), products.end(), std::mem_fn(&MatrixProduct::is_that_of_the_shader));
}

const char* Adapter::shortfall() const {
  constexpr uint32_t kThreads = 256;
  if (properties.apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
  if (!compute_family) return "a compute queue";
  if (!features12.bufferDeviceAddress) return "buffer device addresses";
  if (!features.shaderInt64) return "64-bit integers";
  if (!features11.storageBuffer16BitAccess || !features12.storageBuffer8BitAccess) return "8- and 16-bit storage";
  if (!features12.scalarBlockLayout) return "the scalar block layout";
  constexpr VkSubgroupFeatureFlags kOperations = VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  if ((properties11.subgroupSupportedOperations & kOperations) != kOperations)
    return "subgroup arithmetic and shuffles";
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

int Adapter::warp_size() const {
  constexpr int kInSharedMemory = 32;
  return has_full_subgroups ? static_cast<int>(properties11.subgroupSize) : kInSharedMemory;
}

size_t Adapter::memory_bytes() const {
  size_t largest = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) largest = std::max<size_t>(largest, heap.size);
  }
  return largest;
}

std::optional<size_t> Adapter::unallocated_bytes() const {
  if (!has_memory_budget) return std::nullopt;
  refuse_if_forked();
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget};
  FRIT_VK(GetPhysicalDeviceMemoryProperties2)(handle, &all);
  for (uint32_t i = 0; i < memory.memoryHeapCount; ++i) {
    const VkMemoryHeap& heap = memory.memoryHeaps[i];
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0 && heap.size == memory_bytes())
      return budget.heapBudget[i] - std::min(budget.heapBudget[i], budget.heapUsage[i]);
  }
  return std::nullopt;
}

std::string Adapter::describe_features() const {
  constexpr std::array kKinds{"other", "integrated", "discrete", "virtual", "software"};
  const auto unless = [](bool has) { return has ? "" : "no "; };
  return fmt::format("{}, {}f16, {}f64, {}matrix units{}, {} subnormals, subgroups of {}{}, driver {} {}",
                     kKinds[std::min<size_t>(properties.deviceType, kKinds.size() - 1)],
                     unless(features12.shaderFloat16), unless(features.shaderFloat64), unless(has_matrix_units),
                     has_matrix_units && !uses_matrix_units ? " (unused)" : "",
                     keeps_subnormals() ? "keeps" : "may flush", properties11.subgroupSize,
                     has_full_subgroups ? "" : " (unused)", properties12.driverName, properties12.driverInfo);
}

VkDevice Adapter::open() const {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = *compute_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  VkPhysicalDeviceVulkan12Features wanted12{.sType = features12.sType,
                                            .storageBuffer8BitAccess = VK_TRUE,
                                            .shaderFloat16 = uses_matrix_units,
                                            .scalarBlockLayout = VK_TRUE,
                                            .timelineSemaphore = VK_TRUE,
                                            .bufferDeviceAddress = VK_TRUE,
                                            .vulkanMemoryModel = uses_matrix_units};
  VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dots{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR, nullptr, VK_TRUE};
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroups{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
      .subgroupSizeControl = uses_matrix_units,
      .computeFullSubgroups = VK_TRUE};
  MatrixFeatures matrices;
  std::vector<const char*> extensions;
  const auto enable = [&](const char* name, void* its_features, void*& next) {
    extensions.push_back(name);
    next = std::exchange(wanted12.pNext, its_features);
  };
  if (has_integer_dot) enable(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, &dots, dots.pNext);
  if (has_full_subgroups) enable(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, &subgroups, subgroups.pNext);
  if (uses_matrix_units) enable(kCooperativeMatrix, &matrices, matrices.next);
  if (import_alignment != 0) extensions.push_back(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
  const VkPhysicalDeviceVulkan11Features wanted11{
      .sType = features11.sType, .pNext = &wanted12, .storageBuffer16BitAccess = VK_TRUE};
  const VkPhysicalDeviceFeatures wanted{.shaderFloat64 = features.shaderFloat64, .shaderInt64 = VK_TRUE};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &wanted11,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                .ppEnabledExtensionNames = extensions.data(),
                                .pEnabledFeatures = &wanted};
  VkDevice device = nullptr;
  check(FRIT_VK(CreateDevice)(handle, &info, nullptr, &device), "open the device");
  return device;
}

}  // namespace frit::vulkan
