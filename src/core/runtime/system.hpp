// What this process may use of the machine.
#pragma once

#include <cstddef>
#include <string>

namespace frit {

/// Physical memory, or the container's limit if that is lower.
size_t usable_memory();

std::string processor_name();

}  // namespace frit
