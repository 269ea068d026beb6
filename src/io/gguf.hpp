#pragma once

#include "io/tensor_file.hpp"

namespace frit::io {

/// Versions 2 and 3, little-endian. Shapes are turned to row-major order.
Header read_gguf(std::string_view file);

}  // namespace frit::io
