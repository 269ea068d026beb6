#include "llm/loading/source.hpp"

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "llm/loading/gguf_names.hpp"

namespace frit::llm {

namespace fs = io::fs;

namespace {

constexpr const char* kUsualQuantisation = "Q4_K_M";

std::string pick_file(io::HubRepository& hub, const std::string& wanted) {
  const auto matching = [&](const io::FileNames& files) { return matching_ggufs(files, wanted); };
  if (const std::optional<std::string> cached = hub.select_cached(matching)) return *cached;
  const io::FileNames files = hub.select_latest();
  const io::FileNames fitting = matching(files);
  if (fitting.size() != 1) fail_to_pick(files, wanted);
  return *fitting.begin();
}

bool has_safetensors(const io::FileNames& files) {
  return std::ranges::any_of(files, [](const std::string& file) { return contains(file, ".safetensors"); });
}

bool has_tokenizer(const io::FileNames& files) {
  return files.contains("tokenizer.json") || files.contains("tekken.json");
}

/// For the files that frit reads, apart from GGUF.
bool has_other_extension(const fs::path& file) {
  const std::string extension = lower_case(file.extension().string());
  return extension == ".safetensors" || extension == ".json" || extension == ".npy" || extension == ".npz";
}

/// For a name that is no path. One that reads as a file's is a mistyped path, and is not sent to the hub.
io::HubAddress address_of(const std::string& name) {
  const std::optional<io::HubAddress> address = io::HubAddress::parse(name);
  const bool names_hub_file = address && (contains(name, ":") || !name.starts_with(address->repository));
  const bool meant_as_file = !names_hub_file && (is_gguf_name(name) || has_other_extension(name));
  if (address && !meant_as_file) return *address;
  fail(ErrorKind::io, "there is no such file or folder{}",
       meant_as_file ? "" : ", and it is not a hub name of the form owner/name");
}

void require_in_folder(const std::string& file, std::string_view named_by) {
  require(
      !file.empty() && file.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos && !file.starts_with('.'),
      "{} names '{}', which is not a file of the model's folder", named_by, file);
}

}  // namespace

Source::Source(const std::string& name, const Progress& progress) : name_(name), progress_(progress) {
  require(!name.empty() && name.find('\0') == std::string::npos, "the model's name is empty, or has a NUL in it");
  const fs::path path(name);
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    folder_ = path;
  } else if (!fs::exists(path, ignored)) {
    with_subject(name, [&] { open_on_hub(address_of(name), false); });
  } else if (lower_case(path.extension().string()) == ".json") {
    folder_ = path.parent_path();
    tokenizer_file_ = path;
  } else {
    folder_ = path.parent_path();
    open_gguf(path.filename().string());
  }
}

Source Source::latest(const io::HubAddress& address, const Progress& progress) {
  Source source(progress);
  source.name_ = address.repository;
  source.open_on_hub(address, true);
  return source;
}

fs::path Source::make_current() {
  // Each GGUF file is a model of its own, which its name must still find.
  hub_->make_current([](const io::FileNames& files) { return std::ranges::any_of(files, is_gguf_name); });
  return gguf_ ? required(gguf_file_) : required("config.json").parent_path();
}

void Source::open_on_hub(const io::HubAddress& address, bool updates) {
  hub_.emplace(address, progress_);
  if (updates) hub_->update();
  if (address.file && has_other_extension(*address.file)) {
    other_file_ = *address.file;
  } else if (address.file) {
    open_gguf(pick_file(*hub_, *address.file));
  } else if (!has_tokenizer(hub_->cached_files()) && !hub_->known_files().contains("tokenizer.json")) {
    // Even the tokenizer then comes from a GGUF file, if the weights do. Unlike a tekken.json, that has a chat
    // template.
    choose_weights();
  }
}

void Source::choose_weights() {
  if (!hub_ || gguf_ || !other_file_.empty() || has_safetensors(hub_->cached_files())) return;
  const io::FileNames files = hub_->known_files();
  const io::FileNames models = matching_ggufs(files, "");
  if (models.empty() || has_safetensors(files)) return;
  const std::string file = pick_file(
      *hub_, models.size() == 1 && matching_ggufs(files, kUsualQuantisation).empty() ? "" : kUsualQuantisation);
  io::report(progress_, fmt::format("choosing {}, as no quantisation was named", file), 0, 0);
  open_gguf(file);
}

void Source::open_gguf(const std::string& file) {
  gguf_file_ = gguf_part(file, 1);
  gguf_ = std::make_shared<io::TensorFile>(required(gguf_file_));
  require(gguf_->is_gguf(), "{}: this is a safetensors file, not GGUF: give the folder that holds it and config.json",
          file);
}

std::optional<fs::path> Source::find(const std::string& file) {
  require(!contains(other_file_, "/"), "only a GGUF model loads from a folder within a repository");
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

std::string Source::tokenizer_name() {
  return !find_extra("tokenizer.json") && find_extra("tekken.json") ? "tekken.json" : "tokenizer.json";
}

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

std::vector<fs::path> Source::weight_paths() {
  std::vector<fs::path> paths;
  if (!gguf_) {
    for (const std::string& shard : safetensors_names()) paths.push_back(required(shard));
    return paths;
  }
  const auto parts = io::get<int64_t>(gguf_->header().metadata, "split.count", 1);
  require(parts <= 1 || (is_gguf_part(gguf_file_) && parts < 100'000),
          "it is one of {} parts, but its name does not end as in model-00001-of-00002.gguf", parts);
  paths.push_back(required(gguf_file_));
  for (int64_t number = 2; number <= parts; ++number) paths.push_back(required(gguf_part(gguf_file_, number)));
  return paths;
}

std::vector<io::TensorFile> Source::weight_files() {
  std::vector<io::TensorFile> files;
  for (const fs::path& path : weight_paths()) files.push_back(gguf_ && files.empty() ? *gguf_ : io::TensorFile(path));
  return files;
}

std::vector<fs::path> Source::named_files() {
  choose_weights();
  if (other_file_.empty()) return weight_paths();
  const std::optional<fs::path> path = hub_->fetch(other_file_);
  if (!path) fail(ErrorKind::io, "there is no {} on the hub or in its cache", other_file_);
  return {*path};
}

}  // namespace frit::llm
