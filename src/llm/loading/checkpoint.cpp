#include "llm/loading/checkpoint.hpp"

#include "core/fail.hpp"

namespace frit::llm {

Checkpoint::Checkpoint(Source& source, std::string optional_prefix)
    : files_(source.weight_files()), optional_prefix_(std::move(optional_prefix)) {
  for (const io::TensorFile& file : files_) {
    for (const auto& [name, stored] : file.header().tensors) bytes_ += static_cast<int64_t>(stored.bytes());
  }
}

std::pair<const io::TensorFile*, std::string> Checkpoint::find(const std::string& name) const {
  for (const std::string& stored : {optional_prefix_ + name, name}) {
    for (const io::TensorFile& file : files_) {
      if (file.has(stored)) return {&file, stored};
    }
  }
  return {nullptr, name};
}

Tensor Checkpoint::view(const std::string& name) const {
  const auto [file, stored] = find(name);
  require(file != nullptr, "there is no tensor called {}", name);
  return file->view(stored);
}

void Checkpoint::release(const Tensor& view) const {
  for (const io::TensorFile& file : files_) file.release(view);
}

}  // namespace frit::llm
