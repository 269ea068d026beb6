// NPZ: a zip archive of NPY files. libzip handles the archive.
#pragma once

#include "io/formats/tensor_file.hpp"
#include "io/meter.hpp"

namespace frit::io {

inline bool looks_like_zip(std::string_view file) { return file.starts_with("PK\3\4") || file.starts_with("PK\5\6"); }

/// Reads only each array's header.
Header list_npz(const fs::path& path);
/// Those arrays whose dtype frit has.
TensorMap read_npz(const fs::path& path, Device device, Meter& meter);
void write_npz(const NewFile& file, const TensorMap& tensors, bool compress, Meter& meter);

}  // namespace frit::io
