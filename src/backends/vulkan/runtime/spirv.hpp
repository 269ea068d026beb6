// Reading a shader's SPIR-V, and adding to it what GLSL cannot say for a whole shader.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace frit::vulkan {

struct FloatRules {
  /// The widths in bits at which signed zeros, infinities and NaN are kept, and those at which subnormals are.
  std::vector<uint32_t> keeps_specials;
  std::vector<uint32_t> keeps_subnormals;
  /// No operation may be fused or reordered.
  bool is_precise;
};

std::vector<uint32_t> with_rules(std::span<const uint32_t> code, const FloatRules& rules);

bool uses_subgroups(std::span<const uint32_t> code);

}  // namespace frit::vulkan
