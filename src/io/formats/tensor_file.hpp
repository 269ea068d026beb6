#pragma once

#include <map>
#include <memory>

#include "frit/files.hpp"
#include "io/json.hpp"

namespace frit::io {

struct StoredTensor {
  Shape shape;
  /// Absent if frit cannot read it.
  std::optional<DType> dtype;
  std::string dtype_name;
  /// From the start of the file's data.
  uint64_t offset = 0;
  bool column_major = false;
  bool big_endian = false;

  size_t bytes() const { return dtype ? Tensor::describe(shape, *dtype).bytes() : 0; }
  /// The shape that its bytes have when they are read in row-major order.
  Shape stored_shape() const;
  /// From a tensor of `stored_shape`, the view that has `shape`.
  Tensor oriented(const Tensor& stored) const;
};

/// Reverses the bytes of each element of a contiguous CPU tensor.
void swap_bytes(const Tensor& tensor);

struct Header {
  std::string format;
  Json metadata = Json::object();
  std::map<std::string, StoredTensor> tensors{};
  uint64_t data_start = 0;
};

/// A mapped GGUF, safetensors or NPY file whose header has been checked against its length.
class TensorFile {
 public:
  explicit TensorFile(const fs::path& path);

  const Header& header() const { return header_; }
  bool is_gguf() const { return header_.format.starts_with("GGUF"); }
  bool has(const std::string& name) const { return header_.tensors.contains(name); }
  /// Whether the file holds the tensor aligned, and in this machine's byte order.
  bool can_map(const std::string& name) const;
  /// A read-only CPU tensor over the mapping or, if it cannot be mapped, a copy.
  Tensor view(const std::string& name) const;
  /// Takes a view's pages out of resident memory.
  void release(const Tensor& view) const { file_->release(view.data(), view.bytes()); }

 private:
  std::shared_ptr<const MappedFile> file_;
  Header header_;
};

}  // namespace frit::io
