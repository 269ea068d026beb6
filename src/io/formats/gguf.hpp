#pragma once

#include "io/formats/tensor_file.hpp"

namespace frit::io {

enum class GgufValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

/// Unless the file sets general.alignment.
inline constexpr int64_t kGgufAlignment = 32;

/// For a dtype that GGUF has.
uint32_t gguf_tensor_type(DType dtype);

/// Versions 2 and 3, little-endian. Shapes are turned to row-major order.
Header read_gguf(std::string_view file);

struct GgufEntry {
  std::string key;
  /// As the file has them: the key, the value's type and the value.
  std::string_view bytes;
};

/// The metadata of a file that `read_gguf` has taken.
std::vector<GgufEntry> gguf_entries(std::string_view file);

}  // namespace frit::io
