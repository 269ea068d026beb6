#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace frit {

/// Hears how far a long task has come. Returning false cancels it, with an error of kind `cancelled`.
using Progress = std::function<bool(std::string_view task, int64_t done, int64_t total)>;

}  // namespace frit
