#include "io/hub/settings.hpp"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <fstream>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace frit::io {
namespace {

bool is_on(const char* variable) {
  const std::string value = lower_case(environment(variable));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

/// The newer name of a variable, unless it is not set.
const char* either(const char* newer, const char* older) { return environment(newer).empty() ? older : newer; }

/// An empty `user` is the current one.
std::string home_of(const std::string& user) {
  if (user.empty() && !environment("HOME").empty()) return environment("HOME");
  std::array<char, 1 << 14> strings{};
  passwd entry{};
  passwd* found = nullptr;
  if (user.empty()) {
    getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, strings.data(), strings.size(), &found);
  }
  require(found != nullptr, "~{} has no home folder to keep downloads in: set HF_HOME to a full path", user);
  return entry.pw_dir;
}

/// Replaces $NAME and ${NAME}. One that is not set stays as it is written.
std::string with_variables(std::string text) {
  constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyz0123456789_";
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    const bool braced = text[at + 1] == '{' && text.find('}', at) != std::string::npos;
    const size_t first = at + (braced ? 2 : 1);
    const size_t last =
        braced ? text.find('}', at) : std::min(lower_case(text).find_first_not_of(kNameCharacters, first), text.size());
    const char* value = std::getenv(text.substr(first, last - first).c_str());
    if (value != nullptr) text.replace(at, last + (braced ? 1 : 0) - at, value);
    at += value != nullptr ? std::string_view(value).size() : 1;
  }
  return text;
}

/// No shell expands a path that comes from a Dockerfile, a service's unit or a .env file.
fs::path expanded(std::string path) {
  if (path.starts_with('~')) {
    const size_t end = std::min(path.find('/'), path.size());
    path.replace(0, end, home_of(path.substr(1, end - 1)));
  }
  return with_variables(path);
}

fs::path hub_home() {
  if (const std::string home = environment("HF_HOME"); !home.empty()) return expanded(home);
  const std::string cache = environment("XDG_CACHE_HOME");
  return expanded(cache.empty() ? "~/.cache" : cache) / "huggingface";
}

/// The path in `variable`, or else `name` in the hub's home folder.
fs::path path_from(const char* variable, const char* name) {
  const std::string chosen = environment(variable);
  return chosen.empty() ? hub_home() / name : expanded(chosen);
}

}  // namespace

fs::path hub_cache_root() { return path_from(either("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub"); }

std::string hub_endpoint() {
  std::string url = environment("HF_ENDPOINT");
  while (url.ends_with('/')) url.pop_back();
  return url.empty() ? "https://huggingface.co" : url;
}

std::string hub_token() {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string token(trimmed(environment(either("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"))));
  if (token.empty()) std::ifstream(path_from("HF_TOKEN_PATH", "token")) >> token;
  require(std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; }),
          "the access token has a space or a control character in it");
  return token;
}

std::string hub_token_advice() {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "the model needs a token and HF_HUB_DISABLE_IMPLICIT_TOKEN is set";
  return hub_token().empty() ? "the model needs HF_TOKEN" : "the token (HF_TOKEN) has expired or does not give access";
}

std::string hub_offline_variable() {
  const char* variable = either("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
  return is_on(variable) ? variable : "";
}

bool hub_allows_symlinks() { return !is_on("HF_HUB_DISABLE_SYMLINKS"); }

std::chrono::seconds hub_timeout(const char* variable) {
  constexpr int64_t kUsual = 30;
  constexpr int64_t kLongest = 3600;
  const std::string text(trimmed(environment(variable)));
  int64_t seconds = 0;
  const char* end = text.data() + text.size();
  require(std::from_chars(text.data(), end, seconds).ptr == end && seconds >= 0, "{} is '{}', expected whole seconds",
          variable, text);
  return std::chrono::seconds(seconds == 0 ? kUsual : std::min(seconds, kLongest));
}

}  // namespace frit::io
