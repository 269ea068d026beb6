// The C functions of files.h.
#include <variant>

#include "core/c_api/bridge.hpp"
#include "frit/files.h"
#include "frit/files.hpp"

using namespace frit;
using namespace frit::c;

struct frit_tensor_map {
  /// Each is a tensor, or why it cannot be read.
  std::vector<std::pair<std::string, std::variant<Tensor, std::string>>> entries;
};

namespace {

uint32_t checked_flags(uint32_t flags, uint32_t known) {
  require((flags & ~known) == 0, "flags is {}, which has a flag that this function does not take", flags);
  return flags;
}

SaveOptions save_options(uint32_t flags) {
  checked_flags(flags, FRIT_SAVE_OVERWRITE | FRIT_SAVE_COMPRESS);
  return {.overwrite = (flags & FRIT_SAVE_OVERWRITE) != 0, .compress = (flags & FRIT_SAVE_COMPRESS) != 0};
}

}  // namespace

frit_status frit_load(const char* path, const char* device, uint32_t flags, frit_tensor_map** map) {
  return made(map, "map", [&] {
    decltype(frit_tensor_map::entries) entries;
    const ReadOptions options{.shared = checked_flags(flags, FRIT_LOAD_SHARED) != 0,
                              .on_unreadable = [&](const std::string& name, const std::string& reason) {
                                entries.emplace_back(name, reason);
                              }};
    const TensorMap loaded = load(text_of(path, "path"), device_from_c(device), options);
    entries.insert(entries.end(), loaded.begin(), loaded.end());
    std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
    return entries;
  });
}

size_t frit_tensor_map_size(const frit_tensor_map* map) { return map != nullptr ? map->entries.size() : 0; }

const char* frit_tensor_map_name(const frit_tensor_map* map, size_t index) {
  return index < frit_tensor_map_size(map) ? map->entries[index].first.c_str() : nullptr;
}

frit_status frit_tensor_map_get(const frit_tensor_map* map, const char* name, frit_tensor** tensor) {
  return made(tensor, "tensor", [&] {
    const auto& entries = required(map, "map").entries;
    const auto found = std::ranges::lower_bound(entries, text_of(name, "name"), {},
                                                [](const auto& entry) { return std::string_view(entry.first); });
    require(found != entries.end() && found->first == name, "the file has no tensor called '{}'", name);
    if (const auto* reason = std::get_if<std::string>(&found->second)) throw Error(ErrorKind::type, *reason);
    return std::get<Tensor>(found->second);
  });
}

void frit_tensor_map_destroy(frit_tensor_map* map) { delete map; }

frit_status frit_save(const char* path, const char* const* names, frit_tensors tensors, const char* const* metadata,
                      uint32_t flags) {
  return guarded([&] {
    const std::vector<Tensor> values = from_c(tensors);
    TensorMap map;
    for (const char* name : span_of(names, values.size(), "names")) {
      require(map.emplace(text_of(name, "a name"), values[map.size()]).second, "two tensors are called '{}'", name);
    }
    SaveOptions options = save_options(flags);
    for (; metadata != nullptr && *metadata != nullptr; metadata += 2) {
      options.metadata[metadata[0]] = text_of(metadata[1], "a value of the metadata");
    }
    save(text_of(path, "path"), map, options);
  });
}

frit_status frit_save_npy(const char* path, const frit_tensor* tensor, uint32_t flags) {
  return guarded([&] { save(text_of(path, "path"), tensor_of(tensor), save_options(flags)); });
}

frit_status frit_inspect(const char* path, char** json) {
  return made(json, "json", [&] { return to_c(inspect(text_of(path, "path")).json()); });
}
