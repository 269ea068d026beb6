#include "io/formats/tensor_file.hpp"

#include <fcntl.h>

#include "io/formats/gguf.hpp"
#include "io/formats/impostors.hpp"
#include "io/formats/npy.hpp"
#include "io/formats/safetensors.hpp"

namespace frit::io {
namespace {

Header read_header(std::string_view bytes) {
  if (bytes.starts_with("GGUF")) return read_gguf(bytes);
  if (looks_like_npy(bytes)) return read_npy(bytes, bytes.size());
  refuse_impostors(bytes);
  if (looks_like_safetensors(bytes)) return read_safetensors(bytes);
  require(!bytes.starts_with("PK\3\4"),
          "this is a zip archive, such as a PyTorch checkpoint: expected GGUF or safetensors");
  for (const char* magic : {"lmgg", "fmgg", "tjgg"}) {
    require(!bytes.starts_with(magic), "this is a GGML file from before GGUF: convert it to GGUF");
  }
  require(bytes.size() > sizeof(uint64_t), "the file is cut off: it has only {} bytes", bytes.size());
  std::string start;
  for (const char c : bytes.substr(0, 8)) start += fmt::format(" {:02x}", static_cast<uint8_t>(c));
  fail(ErrorKind::value, "this is not a GGUF, safetensors, NPY or NPZ file: it starts with the bytes{}", start);
}

}  // namespace

void StoredTensor::refuse_type(size_t stored_bytes) {
  opaque_bytes = stored_bytes;
  refusal = fmt::format("it has type {}, which frit cannot read", dtype_name);
}

Shape StoredTensor::stored_shape() const {
  Shape stored;
  for (const int64_t extent : shape) stored.insert(column_major ? 0 : stored.rank(), extent);
  return stored;
}

Tensor StoredTensor::oriented(const Tensor& stored) const {
  Tensor view = stored;
  for (int axis = 0; column_major && axis < shape.rank() / 2; ++axis) view = view.swap_axes(axis, -1 - axis);
  return view;
}

void swap_bytes(const Tensor& tensor) {
  const size_t width = info(tensor.dtype()).bytes;
  auto* bytes = static_cast<std::byte*>(tensor.data());
  for (size_t at = 0, end = tensor.bytes(); at < end; at += width) std::reverse(bytes + at, bytes + at + width);
}

TensorFile::TensorFile(const fs::path& path) {
  with_subject(path.string(), [&] {
    file_ = std::make_shared<File>(path, O_RDONLY | O_NONBLOCK);
    stamp_ = file_->stamp();
    mapping_ = std::make_shared<MappedFile>(*file_);
    header_ = read_header(mapping_->bytes());
    const size_t size = mapping_->bytes().size();
    for (const auto& entry : header_.tensors) {
      const StoredTensor& tensor = entry.second;
      const size_t bytes = with_subject("tensor " + entry.first, [&] { return tensor.bytes(); });
      const uint64_t end = header_.data_start + std::min<uint64_t>(tensor.offset, INT64_MAX) + bytes;
      require(end <= size, "the file is cut off: it has {} bytes, but tensor {} ends at byte {}", size, entry.first,
              end);
    }
    mapping_->release(mapping_->bytes().data(), header_.data_start);
  });
}

const StoredTensor& TensorFile::readable(const std::string& name) const {
  require(has(name), "there is no tensor called {}", name);
  const StoredTensor& stored = header_.tensors.at(name);
  if (!stored.dtype) fail(ErrorKind::type, "tensor {} has type {}, which frit cannot read", name, stored.dtype_name);
  return stored;
}

Tensor TensorFile::describe(const std::string& name) const {
  const StoredTensor& stored = readable(name);
  return Tensor::describe(stored.shape, *stored.dtype);
}

Tensor TensorFile::read(const std::string& name, int64_t first, int64_t last) const {
  const StoredTensor& stored = readable(name);
  return read_part(name, stored.shape.with(0, last - first),
                   Tensor::describe(stored.shape.with(0, first), *stored.dtype).bytes());
}

Tensor TensorFile::read(const std::string& name) const { return read_part(name, readable(name).shape, 0); }

Tensor TensorFile::read_part(const std::string& name, const Shape& shape, size_t skipped_bytes) const {
  const StoredTensor& stored = readable(name);
  Tensor copy = Tensor::empty(shape, *stored.dtype, Device::cpu());
  read_bytes(header_.data_start + stored.offset + skipped_bytes, {static_cast<char*>(copy.data()), copy.bytes()},
             "tensor " + name);
  if (stored.big_endian) swap_bytes(copy);
  return copy;
}

std::string TensorFile::header_bytes() const {
  std::string bytes(header_.data_start, '\0');
  read_bytes(0, bytes, "its header");
  return bytes;
}

void TensorFile::read_bytes(uint64_t offset, std::span<char> rest, std::string_view what) const {
  while (!rest.empty()) {
    const size_t count = file_->read_at(static_cast<int64_t>(offset), rest);
    if (count == 0) fail(ErrorKind::io, "the file was cut short while {} was being read", what);
    rest = rest.subspan(count);
    offset += count;
  }
}

void TensorFile::require_unchanged() const {
  if (file_->stamp() != stamp_) fail(ErrorKind::io, "the file was written to while it was being read");
}

bool TensorFile::can_map(const std::string& name) const {
  const StoredTensor& stored = readable(name);
  return !stored.big_endian && (header_.data_start + stored.offset) % info(*stored.dtype).alignment == 0;
}

Tensor TensorFile::view(const std::string& name) const {
  const bool mapped = can_map(name);
  const StoredTensor& stored = header_.tensors.at(name);
  void* data = const_cast<char*>(mapping_->bytes().data()) + header_.data_start + stored.offset;
  const Tensor dense = mapped ? Tensor::borrow(data, stored.stored_shape(), *stored.dtype, Device::cpu(),
                                               {.owner = mapping_, .read_only = true})
                              : Tensor::from_host(data, stored.stored_shape(), *stored.dtype, Device::cpu());
  if (stored.big_endian) swap_bytes(dense);
  return stored.oriented(dense);
}

}  // namespace frit::io
