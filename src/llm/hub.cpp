#include "frit/hub.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/fail.hpp"
#include "io/hub/address.hpp"
#include "io/hub/inventory.hpp"
#include "io/hub/removal.hpp"
#include "llm/loading/family.hpp"
#include "llm/loading/generation_defaults.hpp"
#include "llm/loading/gguf_names.hpp"
#include "llm/loading/source.hpp"
#include "llm/text/tokenizer_state.hpp"

namespace frit {
namespace {

io::HubAddress required_address(const std::string& name) {
  const std::optional<io::HubAddress> address = io::HubAddress::parse(name);
  require(address.has_value(), "it is not a hub name of the form owner/name");
  return *address;
}

/// Reading each part as a load would is what fetches exactly the files that a load needs.
void fetch_parts(llm::Source& source) {
  llm::Description description(source, false);
  description.checkpoint.open();
  if (source.gguf() != nullptr) return;
  llm::read_generation_defaults(source);
  try {
    if (source.find(source.tokenizer_name())) read_tokenizer(source);
  } catch (const Error& error) {
    // A model whose tokenizer frit cannot read still loads.
    if (error.kind() != ErrorKind::value) throw;
  }
}

int64_t size_or_zero(const std::filesystem::path& file) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(file, error);
  return error ? 0 : static_cast<int64_t>(size);
}

/// What follows the repository in a name that leads to this snapshot.
std::string revision_suffix(const io::Snapshot& snapshot) {
  const auto& references = snapshot.references;
  if (std::ranges::any_of(references, [](const auto& reference) { return reference.second == "main"; })) return "";
  return "@" + (references.empty() ? snapshot.commit() : references.begin()->second);
}

void add_cached_models(const std::string& repository, std::vector<CachedModel>& models) {
  const std::filesystem::path folder = io::repository_folder(repository);
  for (const io::Snapshot& snapshot : io::snapshots_in(folder)) {
    // By the first part of each GGUF model. All the other files come under an empty name.
    std::map<std::string, int64_t> sizes;
    for (const std::string& file : snapshot.files) {
      sizes[llm::is_gguf_name(file) ? llm::gguf_part(file, 1) : ""] += size_or_zero(snapshot.folder / file);
    }
    for (const auto& [file, bytes] : sizes) {
      models.push_back({fmt::format("{}{}{}{}", repository, revision_suffix(snapshot), file.empty() ? "" : ":", file),
                        snapshot.commit(), file.empty() ? snapshot.folder : snapshot.folder / file, bytes});
    }
  }
  int64_t unfinished = 0;
  for (const std::filesystem::path& blob : io::children_of(folder / "blobs")) {
    if (blob.extension() == ".incomplete") unfinished += size_or_zero(blob);
  }
  if (unfinished > 0) models.push_back({repository, "", folder / "blobs", unfinished});
}

/// Every part of the one GGUF model that `wanted` stands for.
io::FileNames parts_to_remove(const io::FileNames& files, const std::string& wanted) {
  const io::FileNames models = llm::matching_ggufs(files, wanted);
  if (models.size() > 1) llm::fail_to_pick(files, wanted);
  io::FileNames parts = files;
  std::erase_if(parts, [&](const std::string& file) { return !models.contains(llm::gguf_part(file, 1)); });
  return parts;
}

}  // namespace

std::filesystem::path pull_model(const std::string& name, const Progress& progress) {
  return with_subject(name, [&] {
    llm::Source source = llm::Source::latest(required_address(name), progress);
    fetch_parts(source);
    return source.make_current();
  });
}

std::vector<std::filesystem::path> model_files(const std::string& source, const Progress& progress) {
  llm::Source opened(source, progress);
  return with_subject(source, [&] { return opened.named_files(); });
}

std::vector<CachedModel> cached_models() {
  std::vector<CachedModel> models;
  io::in_cache([&] {
    for (const std::string& repository : io::cached_repositories()) add_cached_models(repository, models);
  });
  std::ranges::sort(models, {}, [](const CachedModel& model) { return std::tie(model.name, model.commit); });
  return models;
}

bool remove_model(const std::string& name, const std::function<bool(const Removal&)>& confirm) {
  return with_subject(name, [&] {
    const io::HubAddress address = required_address(name);
    io::RemovalRequest request{address.repository, address.revision, {}};
    if (address.file) request.pick = [&](const io::FileNames& files) { return parts_to_remove(files, *address.file); };
    return io::remove_from_cache(request, confirm);
  });
}

}  // namespace frit
