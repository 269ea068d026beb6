// A struct for each shader, with the members of its ARGUMENTS block and its options. The build generates them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace frit::vulkan::shaders {

/// A value that has no default, so that it cannot be left out.
template <class T>
struct Given {
  template <class From>
  Given(const From& from) : value(static_cast<T>(from)) {}  // NOLINT(google-explicit-constructor)

  T value;
};

#include "arguments.inc"

}  // namespace frit::vulkan::shaders
