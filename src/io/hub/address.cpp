#include "io/hub/address.hpp"

#include <vector>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/hub/http.hpp"
#include "io/hub/names.hpp"
#include "io/hub/settings.hpp"

namespace frit::io {
namespace {

/// Cuts `text` short at the position `mark`, and gives what came after that character.
std::optional<std::string> take_suffix(std::string_view& text, size_t mark) {
  if (mark == std::string_view::npos) return std::nullopt;
  std::string suffix(text.substr(mark + 1));
  text = text.substr(0, mark);
  return suffix;
}

std::optional<HubAddress> parse_short_name(std::string_view text) {
  HubAddress address;
  address.file = take_suffix(text, text.find(':'));
  address.revision = take_suffix(text, text.find('@'));
  // The revision may also come last, but a file's own name may have an @ in it.
  if (address.file && !address.revision && !lower_case(*address.file).ends_with(".gguf")) {
    std::string_view file = *address.file;
    address.revision = take_suffix(file, file.find('@'));
    address.file = std::string(file);
  }
  address.repository = text;
  return is_repository_name(text) ? std::optional(address) : std::nullopt;
}

/// What follows the hub's host, if `text` starts with it.
std::optional<std::string_view> path_on_hub(std::string_view text) {
  if (const std::string endpoint = hub_endpoint() + "/"; text.starts_with(endpoint)) {
    return text.substr(endpoint.size());
  }
  for (const std::string_view optional : {"https://", "http://", "www."}) {
    if (lower_case(text).starts_with(optional)) text.remove_prefix(optional.size());
  }
  for (const std::string_view host : {"hf.co/", "huggingface.co/"}) {
    if (lower_case(text).starts_with(host)) return text.substr(host.size());
  }
  return std::nullopt;
}

/// Reads "owner/name/{tree,blob,resolve}/revision[/file]".
std::optional<HubAddress> parse_page(std::string_view path) {
  const std::vector<std::string_view> parts = split(path, '/');
  if (parts.size() < 4 || (parts[2] != "tree" && parts[2] != "blob" && parts[2] != "resolve")) return std::nullopt;
  const auto joined = [&](size_t first, size_t end) {
    std::string text;
    for (size_t i = first; i < end; ++i) text.append(i > first ? "/" : "").append(parts[i]);
    return unescape_in_url(text);
  };
  // The hub leaves the slashes of "refs/pr/1" unescaped in some URLs.
  const size_t file = parts[3] == "refs" && parts.size() >= 6 ? 6 : 4;
  HubAddress address{.repository = joined(0, 2), .revision = joined(3, file)};
  if (file < parts.size()) address.file = joined(file, parts.size());
  require(!address.file || parts[2] != "tree", "it is a folder within a repository: give the URL of a file in it");
  return is_repository_name(address.repository) ? std::optional(address) : std::nullopt;
}

HubAddress parse_hub_path(std::string_view path) {
  take_suffix(path, path.find('#'));
  const std::string query = take_suffix(path, path.find('?')).value_or("");
  if (path.ends_with('/')) path.remove_suffix(1);
  std::optional<HubAddress> address = parse_page(path);
  if (!address) address = parse_short_name(path);
  require(address.has_value(), "it is not the URL of a model, such as hf.co/owner/name, or of one of its files");
  // A model's page gets this when one of its quantisations is clicked.
  constexpr std::string_view kChosenFile = "show_file_info=";
  for (const std::string_view setting : split(query, '&')) {
    if (setting.starts_with(kChosenFile)) address->file = unescape_in_url(setting.substr(kChosenFile.size()));
  }
  return *address;
}

}  // namespace

std::optional<HubAddress> HubAddress::parse(std::string_view text) {
  const std::optional<std::string_view> path = path_on_hub(text);
  require(path || !contains(text, "://"), "it is not a URL of the hub, which is {} (HF_ENDPOINT)", hub_endpoint());
  std::optional<HubAddress> address = path ? parse_hub_path(*path) : parse_short_name(text);
  if (address && address->revision) {
    require(is_plain_path(*address->revision), "'{}' is not the name of a branch, a tag or a commit",
            *address->revision);
  }
  return address;
}

}  // namespace frit::io
