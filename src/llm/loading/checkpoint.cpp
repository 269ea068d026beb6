#include "llm/loading/checkpoint.hpp"

#include "core/fail.hpp"

namespace frit::llm {

std::map<std::string, Checkpoint::Place>& Checkpoint::index() {
  if (!files_.empty()) return index_;
  files_ = source_.weight_files();
  for (const io::TensorFile& file : files_) {
    for (const auto& entry : file.header().tensors) index_.emplace(entry.first, Place{&file});
  }
  return index_;
}

Tensor Checkpoint::describe(const std::string& name) {
  require(has(name), "there is no tensor called {}", name);
  Place& place = index_.at(name);
  place.is_used = true;
  return place.file->describe(name);
}

Tensor Checkpoint::read(const std::string& name, Share rows) {
  const io::TensorFile& file = *index().at(name).file;
  return shared_ ? file.view(name).slice(0, rows.first, rows.last) : file.read(name, rows.first, rows.last);
}

std::vector<std::string> Checkpoint::unused_names() {
  std::vector<std::string> names;
  for (const auto& [name, place] : index()) {
    if (!place.is_used) names.push_back(name);
  }
  return names;
}

void Checkpoint::require_unchanged() const {
  for (const io::TensorFile& file : files_) file.require_unchanged();
}

}  // namespace frit::llm
