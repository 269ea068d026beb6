// A stand-in for libvulkan.so.1. It passes calls on to the real loader, apart from the faults that VULKAN_FAULT names.
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

constexpr uint32_t kClaimedSubgroup = 128;

VkInstance the_instance = nullptr;
/// Of the shader that was loaded last.
thread_local std::vector<uint32_t> last_code;

bool is_asked(std::string_view fault) {
  const char* asked = std::getenv("VULKAN_FAULT");
  return asked != nullptr && std::string_view(asked).find(fault) != std::string_view::npos;
}

PFN_vkVoidFunction real(const char* name) {
  static void* const loader = dlopen(std::getenv("VULKAN_LOADER"), RTLD_NOW | RTLD_LOCAL);
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"))(the_instance, name);
}

#define REAL(name) reinterpret_cast<PFN_##name>(real(#name))

void get_features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* all) {
  REAL(vkGetPhysicalDeviceFeatures2)(device, all);
  if (is_asked("no f64")) all->features.shaderFloat64 = VK_FALSE;
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* all) {
  REAL(vkGetPhysicalDeviceProperties2)(device, all);
  for (auto* next = static_cast<VkBaseOutStructure*>(all->pNext); next != nullptr; next = next->pNext) {
    if (next->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES) continue;
    uint32_t& size = reinterpret_cast<VkPhysicalDeviceVulkan11Properties*>(next)->subgroupSize;
    if (is_asked("subgroups of 128")) size = kClaimedSubgroup;
    if (is_asked("single lanes")) size = 1;
  }
}

/// The same shader, with `gl_SubgroupSize` replaced by a constant that is larger than the number of lanes that run.
std::vector<uint32_t> with_idle_lanes(std::vector<uint32_t> code) {
  // The numbers of the SPIR-V specification.
  constexpr uint32_t kHeaderWords = 5, kBound = 3, kBuiltIn = 11, kSubgroupSize = 36;
  constexpr uint32_t kConstant = 43, kFunction = 54, kLoad = 61, kDecorate = 71, kCopyObject = 83;
  constexpr uint32_t kFourWords = 4 << 16;
  const uint32_t constant = code[kBound]++;
  uint32_t variable = 0, type = 0, first_function = 0;
  for (uint32_t at = kHeaderWords; at < code.size(); at += code[at] >> 16) {
    uint32_t* words = &code[at];
    if (words[0] == (kFourWords | kDecorate) && words[2] == kBuiltIn && words[3] == kSubgroupSize) variable = words[1];
    if ((words[0] & 0xFFFF) == kFunction && first_function == 0) first_function = at;
    if (words[0] != (kFourWords | kLoad) || words[3] != variable) continue;
    type = words[1];
    words[0] = kFourWords | kCopyObject;
    words[3] = constant;
  }
  if (type != 0) code.insert(code.begin() + first_function, {kFourWords | kConstant, type, constant, kClaimedSubgroup});
  return code;
}

VkResult load_shader(VkDevice device, const VkShaderModuleCreateInfo* info, const VkAllocationCallbacks* callbacks,
                     VkShaderModule* module) {
  last_code.assign(info->pCode, info->pCode + info->codeSize / sizeof(uint32_t));
  return REAL(vkCreateShaderModule)(device, info, callbacks, module);
}

/// "idle lanes" does what the specification allows of a pipeline that does not require full subgroups.
VkResult compile(VkDevice device, VkPipelineCache cache, uint32_t count, const VkComputePipelineCreateInfo* info,
                 const VkAllocationCallbacks* callbacks, VkPipeline* pipeline) {
  if (!is_asked("idle lanes") || (info->stage.flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT) != 0)
    return REAL(vkCreateComputePipelines)(device, cache, count, info, callbacks, pipeline);
  const std::vector<uint32_t> code = with_idle_lanes(last_code);
  const VkShaderModuleCreateInfo shader{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0,
                                        code.size() * sizeof(uint32_t), code.data()};
  VkComputePipelineCreateInfo changed = *info;
  REAL(vkCreateShaderModule)(device, &shader, callbacks, &changed.stage.module);
  const VkResult result = REAL(vkCreateComputePipelines)(device, cache, 1, &changed, callbacks, pipeline);
  REAL(vkDestroyShaderModule)(device, changed.stage.module, callbacks);
  return result;
}

VkResult list_extensions(VkPhysicalDevice device, const char* layer, uint32_t* count, VkExtensionProperties* found) {
  const VkResult result = REAL(vkEnumerateDeviceExtensionProperties)(device, layer, count, found);
  if (is_asked("no extensions")) *count = 0;
  return result;
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info, const VkAllocationCallbacks* callbacks,
                  VkDeviceMemory* memory) {
  return is_asked("full") ? VK_ERROR_OUT_OF_DEVICE_MEMORY : REAL(vkAllocateMemory)(device, info, callbacks, memory);
}

VkResult count_finished(VkDevice device, VkSemaphore semaphore, uint64_t* count) {
  const VkResult result = REAL(vkGetSemaphoreCounterValue)(device, semaphore, count);
  // Work that is still running would outlive a process that takes the device for lost.
  if (is_asked("lost")) REAL(vkDeviceWaitIdle)(device);
  return is_asked("lost") ? VK_ERROR_DEVICE_LOST : result;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the loader's name
extern "C" [[gnu::visibility("default")]] PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                   const char* name) {
  the_instance = instance;
  const std::string_view wanted = name;
  if (wanted == "vkGetPhysicalDeviceFeatures2") return reinterpret_cast<PFN_vkVoidFunction>(get_features);
  if (wanted == "vkEnumerateDeviceExtensionProperties") return reinterpret_cast<PFN_vkVoidFunction>(list_extensions);
  if (wanted == "vkGetPhysicalDeviceProperties2") return reinterpret_cast<PFN_vkVoidFunction>(get_properties);
  if (wanted == "vkCreateShaderModule") return reinterpret_cast<PFN_vkVoidFunction>(load_shader);
  if (wanted == "vkCreateComputePipelines") return reinterpret_cast<PFN_vkVoidFunction>(compile);
  if (wanted == "vkAllocateMemory") return reinterpret_cast<PFN_vkVoidFunction>(allocate);
  if (wanted == "vkGetSemaphoreCounterValue") return reinterpret_cast<PFN_vkVoidFunction>(count_finished);
  return real(name);
}
