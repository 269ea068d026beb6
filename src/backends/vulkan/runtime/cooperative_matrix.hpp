// The parts of VK_KHR_cooperative_matrix that frit uses. Headers from before 1.3.255 lack them.
#pragma once

#include "vulkan/runtime/api.hpp"

namespace frit::vulkan {

inline constexpr const char* kCooperativeMatrix = "VK_KHR_cooperative_matrix";

struct MatrixFeatures {
  VkStructureType type = static_cast<VkStructureType>(1000506000);
  void* next = nullptr;
  VkBool32 matrices = VK_TRUE;
  VkBool32 robust_access = VK_FALSE;
};

/// One product that the device's matrix units can do.
struct MatrixProduct {
  VkStructureType type = static_cast<VkStructureType>(1000506001);
  void* next = nullptr;
  std::array<uint32_t, 3> sizes{};
  /// Of the two operands, the addend and the result. 0 is f16 and 1 is f32.
  std::array<uint32_t, 4> components{};
  VkBool32 saturates = VK_FALSE;
  /// 3 is a subgroup.
  uint32_t scope = 0;

  bool is_that_of_the_shader() const {
    return sizes == decltype(sizes){16, 16, 16} && components == decltype(components){0, 0, 1, 1} && scope == 3;
  }
};

inline std::vector<MatrixProduct> matrix_products(VkPhysicalDevice device) {
  using Query = VkResult (*)(VkPhysicalDevice, uint32_t*, MatrixProduct*);
  return enumerate<MatrixProduct>(
      reinterpret_cast<Query>(find_function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")), device);
}

}  // namespace frit::vulkan
