#pragma once

#include <set>

#include "io/formats/tensor_file.hpp"
#include "io/hub/hub.hpp"

namespace frit::llm {

using io::Json;

/// Where a model's parts are: in one GGUF file, in a Hugging Face folder, or on the hub.
class Source {
 public:
  Source(const std::string& name, const Progress& progress);
  /// At the hub's latest commit, whatever is cached.
  static Source latest(const io::HubAddress& address, const Progress& progress);
  /// Makes the name stand for that commit from now on. Gives the GGUF file, or the folder.
  io::fs::path make_current();

  /// Comes before any use of the weights. A hub repository that has them only as GGUF becomes one of those files.
  void choose_weights();

  const std::string& name() const { return name_; }
  /// Null for a folder. Of a split model, the first part, which has the metadata.
  const io::TensorFile* gguf() const { return gguf_.get(); }
  /// Every file that holds weights.
  std::vector<io::TensorFile> weight_files();
  /// Their paths, or that of the one file of another kind that the name gives.
  std::vector<io::fs::path> named_files();

  // These are for a folder.

  std::optional<io::fs::path> find(const std::string& file);
  Json json(const std::string& file);
  /// For a file that a model can do without. With no network, a cached model lacks one that the cache knows nothing of.
  std::optional<io::fs::path> find_extra(const std::string& file);
  /// Null if there is no such extra file.
  Json optional_json(const std::string& file);
  /// tokenizer.json, unless there is only a tekken.json.
  std::string tokenizer_name();

 private:
  explicit Source(Progress progress) : progress_(std::move(progress)) {}
  void open_on_hub(const io::HubAddress& address, bool updates);
  std::vector<io::fs::path> weight_paths();
  io::fs::path required(const std::string& file);
  void open_gguf(const std::string& file);
  std::set<std::string> safetensors_names();

  std::string name_;
  Progress progress_;
  std::shared_ptr<const io::TensorFile> gguf_;
  std::string gguf_file_;
  /// A file that the name gives but that is not GGUF, such as the safetensors file of a URL.
  std::string other_file_;
  io::fs::path folder_;
  /// Stands for tokenizer.json when the source was a JSON file.
  io::fs::path tokenizer_file_;
  std::optional<io::HubRepository> hub_;
};

}  // namespace frit::llm
