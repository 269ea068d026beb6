#include "io/tensor_file.hpp"

#include "io/gguf.hpp"
#include "io/impostors.hpp"
#include "io/safetensors.hpp"

namespace frit {
namespace io {
namespace {

Header read_header(std::string_view bytes) {
  if (bytes.starts_with("GGUF")) return read_gguf(bytes);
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
  fail(ErrorKind::value, "this is neither a GGUF nor a safetensors file: it starts with the bytes{}", start);
}

}  // namespace

TensorFile::TensorFile(const fs::path& path) {
  with_subject(path.string(), [&] {
    file_ = std::make_shared<MappedFile>(path);
    header_ = read_header(file_->bytes());
    const size_t size = file_->bytes().size();
    for (const auto& entry : header_.tensors) {
      const StoredTensor& tensor = entry.second;
      const size_t bytes = with_subject("tensor " + entry.first, [&] { return tensor.bytes(); });
      const uint64_t end = header_.data_start + std::min<uint64_t>(tensor.offset, INT64_MAX) + bytes;
      require(end <= size, "the file is cut off: it has {} bytes, but tensor {} ends at byte {}", size, entry.first,
              end);
    }
    file_->release(file_->bytes().data(), header_.data_start);
  });
}

Tensor TensorFile::view(const std::string& name) const {
  require(has(name), "there is no tensor called {}", name);
  const StoredTensor& stored = header_.tensors.at(name);
  if (!stored.dtype) fail(ErrorKind::type, "tensor {} has type {}, which frit cannot read", name, stored.dtype_name);
  const uint64_t offset = header_.data_start + stored.offset;
  void* data = const_cast<char*>(file_->bytes().data()) + offset;
  if (offset % (is_block(*stored.dtype) ? 2 : info(*stored.dtype).bytes) != 0) {
    return Tensor::from_host(data, stored.shape, *stored.dtype, Device::cpu());
  }
  return Tensor::borrow(data, stored.shape, *stored.dtype, Device::cpu(), {.owner = file_, .read_only = true});
}

}  // namespace io

TensorMap load(const std::filesystem::path& path, Device device) {
  const io::TensorFile file(path);
  return with_subject(path.string(), [&] {
    TensorMap tensors;
    for (const auto& [name, stored] : file.header().tensors) {
      const Tensor view = file.view(name);
      tensors[name] = Tensor::from_host(view.data(), view.shape(), view.dtype(), device);
      file.release(view);
    }
    return tensors;
  });
}

void save(const std::filesystem::path& path, const TensorMap& tensors, const SaveOptions& options) {
  with_subject(path.string(), [&] {
    const std::string extension = lower_case(path.extension().string());
    require(extension == ".safetensors", "cannot write '{}' files, only .safetensors", extension);
    io::NewFile file(path, options.overwrite);
    io::write_safetensors(file, tensors, options.metadata);
    file.commit();
  });
}

FileSummary inspect(const std::filesystem::path& path) {
  const io::TensorFile file(path);
  FileSummary summary{file.header().format, io::to_text(file.header().metadata), {}};
  for (const auto& [name, stored] : file.header().tensors) {
    summary.tensors.push_back({name, stored.dtype_name, stored.shape, stored.bytes()});
  }
  return summary;
}

}  // namespace frit
