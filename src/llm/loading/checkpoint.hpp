#pragma once

#include "llm/loading/source.hpp"

namespace frit::llm {

/// A model's tensors by name, whichever of its files they are in.
class Checkpoint {
 public:
  /// A name is also found with `optional_prefix` before it.
  Checkpoint(Source& source, std::string optional_prefix);

  bool has(const std::string& name) const { return find(name).first != nullptr; }
  /// A read-only CPU tensor over the file.
  Tensor view(const std::string& name) const;
  /// Takes a view's pages out of resident memory.
  void release(const Tensor& view) const;
  int64_t bytes() const { return bytes_; }

 private:
  std::pair<const io::TensorFile*, std::string> find(const std::string& name) const;

  std::vector<io::TensorFile> files_;
  std::string optional_prefix_;
  int64_t bytes_ = 0;
};

}  // namespace frit::llm
