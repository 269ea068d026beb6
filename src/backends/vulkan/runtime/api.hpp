// Vulkan's functions, from a loader that is opened on first use.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <vector>

namespace frit::vulkan {

/// The one instance. It lives until the process ends.
VkInstance instance();
PFN_vkVoidFunction find_function(const char* name);

/// Whether a parent of this process made the instance. A child has none of the driver's threads, and may have inherited
/// locks that they held, so it must not call the driver at all, even to destroy something.
bool is_forked() noexcept;
void refuse_if_forked();
/// NVIDIA's driver crashes a forked child as it exits. After this, such a child's `exit` ends before it comes to the
/// handlers that have been registered so far.
void keep_children_from_drivers_exit();

/// `FRIT_VK(CmdDispatch)` is vkCmdDispatch.
#define FRIT_VK(name)                                                                    \
  ([] {                                                                                  \
    static const auto found = reinterpret_cast<PFN_vk##name>(find_function("vk" #name)); \
    return found;                                                                        \
  }())

void check(VkResult result, const char* action);

/// What a function that is called twice, for the count and then for the items, gives.
template <class Item>
std::vector<Item> enumerate(const auto& function, const auto&... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Item> items(count);
  function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

/// An object of a device, and the function that destroys it.
template <class Handle>
class Owned {
 public:
  using Destroy = void (*)(VkDevice, Handle, const VkAllocationCallbacks*);

  template <class Create, class Info>
  Owned(VkDevice device, Create create, const Info& info, Destroy destroy, const char* action)
      : device_(device), destroy_(destroy) {
    check(create(device, &info, nullptr, &handle_), action);
  }
  ~Owned() {
    if (!is_forked()) destroy_(device_, handle_, nullptr);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  operator Handle() const { return handle_; }
  const Handle* address() const { return &handle_; }

 private:
  VkDevice device_;
  Destroy destroy_;
  Handle handle_{};
};

}  // namespace frit::vulkan
