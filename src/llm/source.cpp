#include "llm/source.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

namespace frit::llm {

namespace fs = io::fs;

Source::Source(const std::string& name, const Progress& progress) : name_(name) {
  require(!name.empty() && name.find('\0') == std::string::npos, "the model's name is empty, or has a NUL in it");
  const fs::path path(name);
  const std::string extension = lower_case(path.extension().string());
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    folder_ = path;
  } else if (!fs::exists(path, ignored)) {
    const bool meant_as_file = extension == ".gguf" || extension == ".safetensors" || extension == ".json";
    if (meant_as_file || !io::HubRepository::is_name(name)) {
      fail(ErrorKind::io, "{}: there is no such file or folder{}", name,
           meant_as_file ? "" : ", and it is not a hub name of the form owner/name");
    }
    hub_.emplace(name, progress);
  } else if (extension == ".json") {
    folder_ = path.parent_path();
    tokenizer_file_ = path;
  } else {
    gguf_ = std::make_shared<io::TensorFile>(path);
    require(gguf_->is_gguf(), "{}: this is a safetensors file, not GGUF: give the folder that holds it and config.json",
            name);
  }
}

std::optional<fs::path> Source::find(const std::string& file) {
  if (hub_) return hub_->fetch(file);
  if (file == "tokenizer.json" && !tokenizer_file_.empty()) return tokenizer_file_;
  std::error_code error;
  if (fs::exists(folder_ / file, error)) return folder_ / file;
  // A copy through another file system may have changed the case of its name.
  for (fs::directory_iterator entry(folder_, error), end; !error && entry != end; entry.increment(error)) {
    if (lower_case(entry->path().filename().string()) == file) return entry->path();
  }
  return std::nullopt;
}

fs::path Source::required(const std::string& file) {
  const std::optional<fs::path> path = find(file);
  if (!path) fail(ErrorKind::io, "there is no {}{}", file, hub_ ? " on the hub or in its cache" : " in this folder");
  return *path;
}

Json Source::json(const std::string& file) { return io::read_json(required(file)); }

Json Source::optional_json(const std::string& file) { return find(file) ? json(file) : Json(); }

std::shared_ptr<const io::TensorFile> Source::weights() {
  if (gguf_) return gguf_;
  require(find("model.safetensors") || !find("model.safetensors.index.json"),
          "its weights are split over several safetensors files, which frit cannot read");
  return std::make_shared<io::TensorFile>(required("model.safetensors"));
}

}  // namespace frit::llm
