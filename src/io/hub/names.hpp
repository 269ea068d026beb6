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

/// For a file, which may lie in a folder and may have spaces and accents in its name.
inline bool is_plain_path(std::string_view text) {
  const auto is_odd = [](unsigned char c) { return c < ' ' || c == '\\' || c == '?'; };
  return !text.empty() && text[0] != '.' && text[0] != '/' && !text.ends_with('/') && !contains(text, "/.") &&
         !contains(text, "//") && std::ranges::none_of(text, is_odd);
}

}  // namespace frit::io
