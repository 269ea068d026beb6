#include "vulkan/runtime/api.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "core/fail.hpp"

namespace frit::vulkan {
namespace {

pid_t instance_owner = 0;

PFN_vkGetInstanceProcAddr entry_point() {
  static const auto found = [] {
    void* loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
    void* function = loader != nullptr ? dlsym(loader, "vkGetInstanceProcAddr") : nullptr;
    if (function == nullptr)
      fail(ErrorKind::runtime, "the Vulkan loader could not be opened ({}): install libvulkan1", dlerror());
    return reinterpret_cast<PFN_vkGetInstanceProcAddr>(function);
  }();
  return found;
}

VkInstance create_instance() {
  instance_owner = getpid();
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "frit", .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  VkInstance made = nullptr;
  const VkResult result =
      reinterpret_cast<PFN_vkCreateInstance>(entry_point()(nullptr, "vkCreateInstance"))(&info, nullptr, &made);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) fail(ErrorKind::runtime, "no Vulkan driver was found");
  check(result, "start");
  keep_children_from_drivers_exit();
  return made;
}

}  // namespace

VkInstance instance() {
  static VkInstance made = create_instance();
  return made;
}

PFN_vkVoidFunction find_function(const char* name) {
  const PFN_vkVoidFunction function = entry_point()(instance(), name);
  if (function == nullptr) fail(ErrorKind::runtime, "the Vulkan loader has no {}: it is older than version 1.2", name);
  return function;
}

bool is_forked() noexcept { return getpid() != instance_owner; }

void keep_children_from_drivers_exit() {
  on_exit(
      [](int status, void* /*unused*/) {
        if (!is_forked()) return;
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

void refuse_if_forked() {
  if (!is_forked()) return;
  fail(ErrorKind::runtime,
       "Vulkan cannot be used in a process that was forked after its parent started Vulkan: fork earlier, or start the "
       "child afresh, as multiprocessing's 'spawn' does");
}

void check(VkResult result, const char* action) {
  switch (result) {
    case VK_SUCCESS:
    case VK_INCOMPLETE: return;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: fail(ErrorKind::memory, "Vulkan could not {}: out of memory", action);
    case VK_ERROR_DEVICE_LOST:
      fail(ErrorKind::runtime,
           "Vulkan could not {}: the device was lost, with its tensors, and this process cannot use it again", action);
    default: fail(ErrorKind::runtime, "Vulkan could not {}: error {}", action, static_cast<int>(result));
  }
}

}  // namespace frit::vulkan
