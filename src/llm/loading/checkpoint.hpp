#pragma once

#include "frit/group.hpp"
#include "llm/loading/source.hpp"

namespace frit::llm {

/// A model's tensors by name, whichever of its files they are in. The files are opened, and so downloaded, only when a
/// tensor is first asked for: a model whose settings are refused costs no download.
class Checkpoint {
 public:
  /// With `shared`, tensors are views of the mapped files.
  explicit Checkpoint(Source& source, bool shared = false) : source_(source), shared_(shared) {}

  bool is_gguf() const { return source_.gguf() != nullptr; }
  bool has(const std::string& name) { return index().contains(name); }
  /// Its shape and dtype. The tensor counts as used from then on.
  Tensor describe(const std::string& name);
  /// Some entries of its first axis, on the CPU.
  Tensor read(const std::string& name, Share rows);
  std::vector<std::string> unused_names();
  /// Fails if a file was written to since it was opened, as its tensors may then be a mix of two models.
  void require_unchanged() const;

 private:
  struct Place {
    const io::TensorFile* file;
    bool is_used = false;
  };

  std::map<std::string, Place>& index();

  Source& source_;
  bool shared_;
  std::vector<io::TensorFile> files_;
  std::map<std::string, Place> index_;
};

}  // namespace frit::llm
