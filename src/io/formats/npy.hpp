#pragma once

#include "io/formats/tensor_file.hpp"

namespace frit::io {

/// This many bytes are enough to tell how long a header is, and no whole header is shorter.
inline constexpr size_t kNpyPrefixBytes = 12;

bool looks_like_npy(std::string_view file);
/// Where the data starts.
size_t npy_header_bytes(std::string_view prefix);
/// The header has one tensor, called "arr_0". `file` need hold no more than the header.
Header read_npy(std::string_view file, uint64_t file_bytes);

/// What stands before the tensor's row-major bytes.
std::string npy_header(const Tensor& tensor);

}  // namespace frit::io
