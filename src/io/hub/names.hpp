// Which names, from a user or a server, are safe to put in a path of the cache.
#pragma once

#include <set>
#include <string>

#include "core/text.hpp"

namespace frit::io {

/// Paths within a repository.
using FileNames = std::set<std::string>;

inline constexpr size_t kMaxHubNameLength = 200;

/// For an owner, a model, a commit or an etag.
inline bool is_plain_name(std::string_view text) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyz0123456789-_.";
  return !text.empty() && text.size() <= kMaxHubNameLength && text[0] != '.' && !contains(text, "..") &&
         lower_case(text).find_first_not_of(kAllowed) == std::string::npos;
}

/// Whether `text` has the form "owner/name".
inline bool is_repository_name(std::string_view text) {
  const size_t slash = text.find('/');
  return slash != std::string_view::npos && is_plain_name(text.substr(0, slash)) &&
         is_plain_name(text.substr(slash + 1)) && !contains(text, "--");
}

inline bool is_commit_hash(std::string_view text) {
  constexpr size_t kDigits = 40;
  return text.size() == kDigits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// For a revision or a file, which may lie in a folder and may have spaces and accents in its name.
inline bool is_plain_path(std::string_view text) {
  const auto is_odd = [](unsigned char c) { return c < ' ' || c == '\\' || c == '?'; };
  return !text.empty() && text[0] != '.' && text[0] != '/' && !text.ends_with('/') && !contains(text, "/.") &&
         !contains(text, "//") && std::ranges::none_of(text, is_odd);
}

}  // namespace frit::io
