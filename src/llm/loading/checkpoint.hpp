#pragma once

#include "llm/loading/fp8_weight.hpp"
#include "llm/loading/source.hpp"

namespace frit::llm {

/// A model's tensors by name, whichever of its files they are in. The files are opened, and so downloaded, only when a
/// tensor is first asked for: a model whose settings are refused costs no download.
/// An FP8 or MXFP4 weight and its scales appear as one tensor.
class Checkpoint {
 public:
  /// With `shared`, tensors are views of the mapped files.
  explicit Checkpoint(Source& source, bool shared = false) : source_(source), shared_(shared) {}

  /// Checks config.json's `quantization_config`, before any tensor is asked for.
  void follow_quantization(const Json& config);
  /// Opens the files now.
  void open();

  bool is_gguf() const { return source_.gguf() != nullptr; }
  bool has(const std::string& name) { return index().contains(name); }
  /// Its shape and dtype. The tensor counts as used from then on.
  Tensor describe(const std::string& name);
  /// Some entries of its first axis, on the CPU.
  Tensor read(const std::string& name, Share rows);
  std::vector<std::string> unused_names();
  /// Whether it goes with FP8 weights: as the scales of one that was described, or as those of activations.
  bool is_scale(const std::string& name);
  /// Fails if a file was written to since it was opened, as its tensors may then be a mix of two models.
  void require_unchanged() const;

 private:
  struct Place {
    const io::TensorFile* file;
    bool is_used = false;
    bool is_scale = false;
  };

  std::map<std::string, Place>& index();
  /// Empty if it has none.
  std::string scales_of(const std::string& name);
  /// Likewise, for MXFP4.
  std::string exponents_of(const std::string& name);
  /// Nothing unless the tensor is an FP8 weight.
  std::optional<Fp8Weight> as_fp8(const std::string& name);

  Source& source_;
  bool shared_;
  std::optional<Fp8Settings> fp8_;
  std::vector<io::TensorFile> files_;
  std::map<std::string, Place> index_;
};

}  // namespace frit::llm
