#include "llm/loading/source.hpp"

#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace frit::llm {

namespace fs = io::fs;

namespace {

constexpr std::string_view kPartForm = "-00000-of-00000.gguf";
constexpr size_t kPartDigits = 5;

/// The length of the "-00001-of-00003.gguf" that a split file's name ends in, or 0.
size_t part_suffix(std::string_view file) {
  if (file.size() < kPartForm.size()) return 0;
  std::string suffix = lower_case(file.substr(file.size() - kPartForm.size()));
  std::replace_if(
      suffix.begin(), suffix.end(), [](char c) { return c >= '0' && c <= '9'; }, '0');
  return suffix == kPartForm ? suffix.size() : 0;
}

std::string part_name(std::string file, int64_t number) {
  if (part_suffix(file) == 0) return file;
  return file.replace(file.size() - kPartForm.size() + 1, kPartDigits, fmt::format("{:05}", number));
}

/// The GGUF files whose names end in `quantisation`. A split model counts once.
std::set<std::string> files_with(const std::vector<std::string>& files, const std::string& quantisation) {
  std::set<std::string> found;
  for (const std::string& file : files) {
    const std::string name = "." + lower_case(fs::path(file).filename().string());
    if (!name.ends_with(".gguf") || contains(name, "mmproj")) continue;
    const std::string stem =
        name.substr(0, name.size() - std::max(part_suffix(name), std::string_view(".gguf").size()));
    const auto ends_in = [&](char separator) { return stem.ends_with(separator + lower_case(quantisation)); };
    if (quantisation.empty() || ends_in('-') || ends_in('.') || ends_in('_')) found.insert(part_name(file, 1));
  }
  return found;
}

std::string pick_file(io::HubRepository& hub, const std::string& quantisation) {
  if (const auto cached = files_with(hub.cached_files(), quantisation); cached.size() == 1) return *cached.begin();
  const std::vector<std::string> files = hub.files();
  const std::set<std::string> fitting = files_with(files, quantisation);
  if (fitting.size() == 1) return *fitting.begin();
  std::string listed;
  for (const std::string& file : fitting.empty() ? files_with(files, "") : fitting) listed += " " + file;
  fail(ErrorKind::io, "{} GGUF files have '{}' at the end of their name; there are:{}", fitting.size(), quantisation,
       listed.empty() ? " none" : listed);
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
    const bool meant_as_file = extension == ".gguf" || extension == ".safetensors" || extension == ".json";
    const size_t colon = name.find(':');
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
  gguf_file_ = part_name(file, 1);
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
  try {
    return find(file);
  } catch (const Error& error) {
    const std::vector<std::string> cached = hub_ ? hub_->cached_files() : std::vector<std::string>();
    const auto is_weights = [](const std::string& each) { return each.ends_with(".safetensors"); };
    if (error.kind() != ErrorKind::io || std::none_of(cached.begin(), cached.end(), is_weights)) throw;
    return std::nullopt;
  }
}

fs::path Source::required(const std::string& file) {
  const std::optional<fs::path> path = find(file);
  if (!path) fail(ErrorKind::io, "there is no {}{}", file, hub_ ? " on the hub or in its cache" : " in this folder");
  return *path;
}

Json Source::json(const std::string& file) { return io::read_json(required(file)); }

Json Source::optional_json(const std::string& file) { return find_extra(file) ? json(file) : Json(); }

std::vector<io::TensorFile> Source::weight_files() {
  std::vector<io::TensorFile> files;
  if (gguf_) {
    files.push_back(*gguf_);
    const auto parts = io::get<int64_t>(gguf_->header().metadata, "split.count", 1);
    require(parts <= 1 || (part_suffix(gguf_file_) > 0 && parts < 100'000),
            "it is one of {} parts, but its name does not end as in model-00001-of-00002.gguf", parts);
    for (int64_t number = 2; number <= parts; ++number) files.emplace_back(required(part_name(gguf_file_, number)));
    return files;
  }
  const std::string index = "model.safetensors.index.json";
  std::set<std::string> shards;
  const Json listing = find("model.safetensors") ? Json() : optional_json(index);
  for (const Json& entry : io::member(listing, "weight_map")) {
    const auto shard = io::value_as<std::string>(entry, "a file in " + index);
    require(shard.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos && !shard.starts_with('.'),
            "{} names '{}', which is not a file of the model's folder", index, shard);
    shards.insert(shard);
  }
  if (shards.empty()) shards.insert("model.safetensors");
  for (const std::string& shard : shards) files.emplace_back(required(shard));
  return files;
}

}  // namespace frit::llm
