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
  /// Without a dtype: how much of the file it takes, and why it cannot be read.
  size_t opaque_bytes = 0;
  std::string refusal;

  size_t bytes() const { return dtype ? Tensor::describe(shape, *dtype).bytes() : opaque_bytes; }
  /// Marks it as being of the type `dtype_name`, which frit does not have.
  void refuse_type(size_t stored_bytes);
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

/// An open GGUF, safetensors or NPY file whose header has been checked against its length.
class TensorFile {
 public:
  explicit TensorFile(const fs::path& path);

  const Header& header() const { return header_; }
  bool is_gguf() const { return header_.format.starts_with("GGUF"); }
  bool has(const std::string& name) const { return header_.tensors.contains(name); }
  /// Its shape and dtype.
  Tensor describe(const std::string& name) const;
  /// A CPU copy of some entries of a row-major tensor's first axis. It is an error, not a signal, if the file has
  /// shrunk.
  Tensor read(const std::string& name, int64_t first, int64_t last) const;
  /// The same for all of it, whatever its rank.
  Tensor read(const std::string& name) const;
  /// All that comes before the tensors.
  std::string header_bytes() const;
  /// Fails if the file was written to since it was opened.
  void require_unchanged() const;

  /// Whether the file holds the tensor aligned, and in this machine's byte order.
  bool can_map(const std::string& name) const;
  /// A read-only CPU tensor over the mapping or, if it cannot be mapped, a copy.
  Tensor view(const std::string& name) const;
  /// Takes a view's pages out of resident memory.
  void release(const Tensor& view) const { mapping_->release(view.data(), view.bytes()); }

 private:
  const StoredTensor& readable(const std::string& name) const;
  Tensor read_part(const std::string& name, const Shape& shape, size_t skipped_bytes) const;
  void read_bytes(uint64_t offset, std::span<char> rest, std::string_view what) const;

  std::shared_ptr<const File> file_;
  std::string stamp_;
  std::shared_ptr<const MappedFile> mapping_;
  Header header_;
};

}  // namespace frit::io
