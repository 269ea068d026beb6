#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace frit::io {

/// What a hub name or a hub URL refers to.
struct HubAddress {
  /// "owner/name".
  std::string repository;
  /// A branch, a tag or a commit, if one is named.
  std::optional<std::string> revision{};
  /// A quantisation, or a file's name.
  std::optional<std::string> file{};

  /// From "owner/name[@revision][:file]", which may follow the hub's host, or from the URL of a page or a download.
  /// None if `text` has no such form, but an error if it is a URL that names no model. A URL only supplies these parts:
  /// requests go to the endpoint.
  static std::optional<HubAddress> parse(std::string_view text);
};

}  // namespace frit::io
