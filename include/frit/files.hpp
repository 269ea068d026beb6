// Files of tensors. The format of a file that is read is told from its contents, not from its name.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "frit/progress.hpp"
#include "frit/tensor.hpp"

namespace frit {

using TensorMap = std::map<std::string, Tensor>;

struct ReadOptions {
  /// Gives read-only tensors over a mapping of the file, which must not be cut short while they live. An NPZ file, or
  /// data that is misaligned or big-endian, is then refused. A GPU whose driver refuses the mapping gets a copy, which
  /// is not read-only.
  bool shared = false;
  Progress progress{};
  /// Hears of each tensor whose type frit cannot read, which is then left out. A map cannot say what it lacks, so
  /// without this function such a tensor is an error. So is a file that has no other tensors.
  std::function<void(const std::string& name, const std::string& reason)> on_unreadable{};
};

/// Every tensor of a GGUF, safetensors, NPZ or NPY file. That of an NPY file is called "arr_0".
FRIT_API TensorMap load(const std::filesystem::path& path, Device device = {}, const ReadOptions& options = {});
FRIT_API bool is_npy(const std::filesystem::path& path);

struct SaveOptions {
  bool overwrite = false;
  /// For safetensors.
  std::map<std::string, std::string> metadata{};
  /// For NPZ: deflate the arrays.
  bool compress = false;
  Progress progress{};
};

/// Writes a .safetensors or .npz file. If that fails or is cancelled, what was at `path` is untouched.
FRIT_API void save(const std::filesystem::path& path, const TensorMap& tensors, const SaveOptions& options = {});
/// The same for a .npy file.
FRIT_API void save(const std::filesystem::path& path, const Tensor& tensor, const SaveOptions& options = {});

struct TensorSummary {
  std::string name;
  std::string dtype;  ///< it may be one that frit cannot read
  Shape shape;
  size_t bytes;
};

struct FileSummary {
  std::string format;    ///< such as "GGUF v3"
  std::string metadata;  ///< a JSON object
  std::vector<TensorSummary> tensors;

  /// All of it, as one JSON object.
  FRIT_API std::string json() const;
};

/// Reads only the file's header.
FRIT_API FileSummary inspect(const std::filesystem::path& path);

/// A text file as UTF-8. A byte order mark is dropped, and UTF-16 that has one is converted.
FRIT_API std::string read_text(const std::filesystem::path& path);
/// Writes the whole of `text`. If that fails, what was at `path` is untouched.
FRIT_API void write_text(const std::filesystem::path& path, std::string_view text, bool overwrite = false);

}  // namespace frit
