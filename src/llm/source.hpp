#pragma once

#include "io/hub.hpp"
#include "io/tensor_file.hpp"

namespace frit::llm {

using io::Json;

/// Where a model's parts are: in one GGUF file, in a Hugging Face folder, or on the hub.
class Source {
 public:
  Source(const std::string& name, const Progress& progress);

  const std::string& name() const { return name_; }
  /// Null for a folder.
  const io::TensorFile* gguf() const { return gguf_.get(); }
  std::shared_ptr<const io::TensorFile> weights();

  // These are for a folder.

  std::optional<io::fs::path> find(const std::string& file);
  Json json(const std::string& file);
  /// Null if there is no such file.
  Json optional_json(const std::string& file);

 private:
  io::fs::path required(const std::string& file);

  std::string name_;
  std::shared_ptr<const io::TensorFile> gguf_;
  io::fs::path folder_;
  /// Stands for tokenizer.json when the source was a JSON file.
  io::fs::path tokenizer_file_;
  std::optional<io::HubRepository> hub_;
};

}  // namespace frit::llm
