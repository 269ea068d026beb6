// A stand-in for libvulkan.so.1. It passes calls on to the real loader, apart from the fault that VULKAN_FAULT names.
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <cstdlib>
#include <string_view>

namespace {

VkInstance the_instance = nullptr;

bool is_asked(std::string_view fault) {
  const char* asked = std::getenv("VULKAN_FAULT");
  return asked != nullptr && fault == asked;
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
  if (wanted == "vkAllocateMemory") return reinterpret_cast<PFN_vkVoidFunction>(allocate);
  if (wanted == "vkGetSemaphoreCounterValue") return reinterpret_cast<PFN_vkVoidFunction>(count_finished);
  return real(name);
}
