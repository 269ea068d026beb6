#include "llm/loading/source.hpp"

#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "llm/loading/gguf_names.hpp"

namespace frit::llm {

namespace fs = io::fs;

namespace {

std::string pick_file(io::HubRepository& hub, const std::string& wanted) {
  const auto matching = [&](const io::FileNames& files) { return matching_ggufs(files, wanted); };
  if (const std::optional<std::string> cached = hub.select_cached(matching)) return *cached;
  const io::FileNames files = hub.select_latest();
  const io::FileNames fitting = matching(files);
  if (fitting.size() == 1) return *fitting.begin();
  std::string listed;
  for (const std::string& file : fitting.empty() ? matching_ggufs(files, "") : fitting) listed += " " + file;
  fail(ErrorKind::io, "{} GGUF files have '{}' at the end of their name; {}", fitting.size(), wanted,
       listed.empty() ? "there are none" : "put one of these after the colon:" + listed);
}

void require_in_folder(const std::string& file, std::string_view named_by) {
  require(
      !file.empty() && file.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos && !file.starts_with('.'),
      "{} names '{}', which is not a file of the model's folder", named_by, file);
}

}  // namespace

Source::Source(const std::string& name, const Progress& progress) : name_(name) {
  require(!name.empty() && name.find('\0') == std::string::npos, "the model's name is empty, or has a NUL in it");
  const fs::path path(name);
  const std::string extension = lower_case(path.extension().string());
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    folder_ = path;
  } else if (!fs::exists(path, ignored)) {
    const size_t colon = name.find(':');
    const bool meant_as_file =
        colon == std::string::npos && (extension == ".gguf" || extension == ".safetensors" || extension == ".json");
    if (meant_as_file || !io::HubRepository::is_name(name.substr(0, colon))) {
      fail(ErrorKind::io, "{}: there is no such file or folder{}", name,
           meant_as_file ? "" : ", and it is not a hub name of the form owner/name");
    }
    hub_.emplace(name.substr(0, colon), progress);
    if (colon != std::string::npos) with_subject(name, [&] { open_gguf(pick_file(*hub_, name.substr(colon + 1))); });
  } else if (extension == ".json") {
    folder_ = path.parent_path();
    tokenizer_file_ = path;
  } else {
    folder_ = path.parent_path();
    open_gguf(path.filename().string());
  }
}

void Source::open_gguf(const std::string& file) {
  gguf_file_ = gguf_part(file, 1);
  gguf_ = std::make_shared<io::TensorFile>(required(gguf_file_));
  require(gguf_->is_gguf(), "{}: this is a safetensors file, not GGUF: give the folder that holds it and config.json",
          file);
}

std::optional<fs::path> Source::find(const std::string& file) {
  if (hub_) return hub_->fetch(file);
  if (file == "tokenizer.json" && !tokenizer_file_.empty()) return tokenizer_file_;
  std::error_code error;
  if (fs::exists(folder_ / file, error)) return folder_ / file;
  // A copy through another file system may have changed the case of its name.
  for (fs::directory_iterator entry(folder_, error), end; !error && entry != end; entry.increment(error)) {
    if (lower_case(entry->path().filename().string()) == lower_case(file)) return entry->path();
  }
  return std::nullopt;
}

std::optional<fs::path> Source::find_extra(const std::string& file) {
  return hub_ ? hub_->fetch_optional(file) : find(file);
}

fs::path Source::required(const std::string& file) {
  const std::optional<fs::path> path = find(file);
  if (!path) fail(ErrorKind::io, "there is no {}{}", file, hub_ ? " on the hub or in its cache" : " in this folder");
  return *path;
}

Json Source::json(const std::string& file) { return io::read_json(required(file)); }

Json Source::optional_json(const std::string& file) { return find_extra(file) ? json(file) : Json(); }

std::set<std::string> Source::safetensors_names() {
  const std::string whole = "model.safetensors";
  auto chosen = io::get<std::string>(optional_json("config.json"), "transformers_weights", "");
  if (chosen.empty()) chosen = find_extra(whole) || !find_extra(whole + ".index.json") ? whole : whole + ".index.json";
  require_in_folder(chosen, "transformers_weights in config.json");
  if (!chosen.ends_with(".index.json")) return {chosen};
  const Json index = json(chosen);
  std::set<std::string> shards;
  for (const Json& entry : io::member(index, "weight_map")) {
    const auto shard = io::value_as<std::string>(entry, "a file in " + chosen);
    require_in_folder(shard, chosen);
    shards.insert(shard);
  }
  require(!shards.empty(), "{} has no weight_map", chosen);
  return shards;
}

std::vector<io::TensorFile> Source::weight_files() {
  std::vector<io::TensorFile> files;
  if (gguf_) {
    files.push_back(*gguf_);
    const auto parts = io::get<int64_t>(gguf_->header().metadata, "split.count", 1);
    require(parts <= 1 || (is_gguf_part(gguf_file_) && parts < 100'000),
            "it is one of {} parts, but its name does not end as in model-00001-of-00002.gguf", parts);
    for (int64_t number = 2; number <= parts; ++number) files.emplace_back(required(gguf_part(gguf_file_, number)));
    return files;
  }
  for (const std::string& shard : safetensors_names()) files.emplace_back(required(shard));
  return files;
}

}  // namespace frit::llm
