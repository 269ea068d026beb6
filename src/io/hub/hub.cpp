// The cache holds, for each repository:
//   blobs/<etag>                  contents, with ".incomplete" added until they are whole
//   snapshots/<commit>/<file>     links to blobs
//   .no_exist/<commit>/<file>     files that the commit is known to lack
//   refs/main                     the commit in use
#include "io/hub/hub.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <charconv>
#include <fstream>
#include <thread>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/hub/http.hpp"
#include "io/json.hpp"

namespace frit::io {
namespace {

constexpr int kAttemptsWithoutProgress = 3;
constexpr size_t kMaxNameLength = 200;

/// Whether text from a user or a server is safe as one part of a path or a URL.
bool is_plain(std::string_view text) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyz0123456789-_.";
  return !text.empty() && text.size() <= kMaxNameLength && text[0] != '.' && !contains(text, "..") &&
         lower_case(text).find_first_not_of(kAllowed) == std::string::npos;
}

fs::path hub_home() {
  if (const std::string home = environment("HF_HOME"); !home.empty()) return home;
  if (const std::string cache = environment("XDG_CACHE_HOME"); !cache.empty()) return fs::path(cache) / "huggingface";
  require(!environment("HOME").empty(), "neither HF_HOME nor HOME is set, so there is nowhere to keep downloads");
  return fs::path(environment("HOME")) / ".cache/huggingface";
}

fs::path cache_root() {
  const std::string chosen = environment("HF_HUB_CACHE");
  return chosen.empty() ? hub_home() / "hub" : fs::path(chosen);
}

std::string first_word(const fs::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

std::string access_token() {
  std::string token(trimmed(environment("HF_TOKEN")));
  if (token.empty()) token = first_word(hub_home() / "token");
  require(std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; }),
          "the access token has a space or a control character in it");
  return token;
}

std::string endpoint() {
  std::string url = environment("HF_ENDPOINT");
  while (url.ends_with('/')) url.pop_back();
  return url.empty() ? "https://huggingface.co" : url;
}

bool offline() {
  const std::string value = lower_case(environment("HF_HUB_OFFLINE"));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

/// The last value of the first of `names` that occurs.
std::string header(const Response& response, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (auto entry = response.headers.rbegin(); entry != response.headers.rend(); ++entry) {
      if (entry->first == name) return entry->second;
    }
  }
  return "";
}

void require_success(const Response& response, const std::string& file) {
  if (!response.failure.empty()) fail(ErrorKind::io, "cannot get {} from {}: {}", file, endpoint(), response.failure);
  if (response.status == 401 || response.status == 403) {
    fail(ErrorKind::io, "the hub refused access (HTTP {}): the name is wrong, or the model needs HF_TOKEN",
         response.status);
  }
  if (response.status / 100 != 2) fail(ErrorKind::io, "the hub answered HTTP {} for {}", response.status, file);
}

fs::path with_folders(const fs::path& path) {
  fs::create_directories(path.parent_path());
  return path;
}

}  // namespace

bool HubRepository::is_name(std::string_view text) {
  const size_t slash = text.find('/');
  return slash != std::string_view::npos && is_plain(text.substr(0, slash)) && is_plain(text.substr(slash + 1)) &&
         !contains(text, "--");
}

HubRepository::HubRepository(std::string name, Progress progress)
    : name_(std::move(name)), progress_(std::move(progress)) {
  folder_ = cache_root() / ("models--" + std::string(name_).replace(name_.find('/'), 1, "--"));
  commit_ = first_word(folder_ / "refs/main");
  if (!is_plain(commit_)) commit_.clear();
}

HubRepository::Remote HubRepository::look_up(const std::string& revision, const std::string& file) const {
  Remote remote{};
  remote.url = fmt::format("{}/{}/resolve/{}/{}", endpoint(), name_, revision, file);
  const auto tick = [&] { report(progress_, "asking the hub", 0, 0); };
  const Response response = perform({.url = remote.url, .token = access_token(), .on_tick = tick});
  remote.commit = header(response, {"x-repo-commit"});
  remote.exists = response.status != 404;
  if (!remote.exists) return remote;
  // The hub describes a large file as it redirects, and the storage host may not answer a request for headers.
  if (header(response, {"x-linked-size"}).empty()) require_success(response, file);
  remote.etag = header(response, {"x-linked-etag", "etag"});
  if (remote.etag.starts_with("W/")) remote.etag.erase(0, 2);
  std::erase(remote.etag, '"');
  if (!is_plain(remote.etag) || !is_plain(remote.commit)) {
    fail(ErrorKind::io, "{} gave no usable commit and etag for {}: is it a Hugging Face hub?", endpoint(), file);
  }
  const std::string size = header(response, {"x-linked-size", "content-length"});
  int64_t bytes = 0;
  if (std::from_chars(size.data(), size.data() + size.size(), bytes).ec == std::errc()) remote.size = bytes;
  return remote;
}

void HubRepository::download(const Remote& remote, const std::string& file, const fs::path& blob) const {
  const std::string task = "downloading " + file;
  const File lock(with_folders(cache_root() / ".locks" / folder_.filename() / (remote.etag + ".lock")),
                  O_RDWR | O_CREAT);
  while (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    report(progress_, "waiting for another download of " + file, 0, 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  if (fs::exists(blob)) return;
  const fs::path partial = with_folders(blob.string() + ".incomplete");
  const File output(partial, O_WRONLY | O_CREAT | O_APPEND);
  if (!remote.size || output.size() > *remote.size) fs::resize_file(partial, 0);
  int64_t furthest = output.size();
  for (int attempts = 1; output.size() != remote.size; ++attempts) {
    const Response response =
        perform({remote.url, access_token(), output.size(), [&](std::string_view bytes) { output.write(bytes); },
                 [&] { report(progress_, task, output.size(), remote.size.value_or(0)); }});
    if (response.failure.empty() || attempts >= kAttemptsWithoutProgress) {
      require_success(response, file);
      break;
    }
    if (response.range_ignored) fs::resize_file(partial, 0);
    if (output.size() > furthest) attempts = 0;
    furthest = std::max(furthest, output.size());
  }
  if (const int64_t got = output.size(); got != remote.size.value_or(got)) {
    fs::remove(partial);
    fail(ErrorKind::io, "the download of {} has {} bytes, expected {}", file, got, remote.size.value_or(0));
  }
  output.sync();
  fs::rename(partial, blob);
}

std::optional<fs::path> HubRepository::fetch_uncached(const std::string& file) {
  Remote remote = look_up("main", file);
  if (!commit_.empty() && !remote.commit.empty() && remote.commit != commit_) remote = look_up(commit_, file);
  if (!remote.exists) {
    if (commit_.empty()) return std::nullopt;
    // In a read-only cache this fails, and the hub is asked again next time.
    std::error_code ignored;
    fs::create_directories(folder_ / ".no_exist" / commit_, ignored);
    const std::ofstream marker(folder_ / ".no_exist" / commit_ / file);
    return std::nullopt;
  }
  const fs::path blob = folder_ / "blobs" / remote.etag;
  if (!fs::exists(blob)) download(remote, file, blob);
  const fs::path link = with_folders(folder_ / "snapshots" / remote.commit / file);
  std::error_code failed;
  if (!fs::exists(link)) fs::remove(link, failed);
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, failed);
  if (!fs::exists(link)) fs::copy_file(blob, link);  // The file system has no links.
  if (commit_.empty()) {
    commit_ = remote.commit;
    NewFile reference(with_folders(folder_ / "refs/main"), true);
    reference.write(commit_);
    reference.commit();
  }
  return link;
}

std::vector<std::string> HubRepository::cached_files() const {
  std::vector<std::string> names;
  if (commit_.empty()) return names;
  const fs::path snapshot = folder_ / "snapshots" / commit_;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(snapshot, error), end; !error && entry != end; entry.increment(error)) {
    names.push_back(entry->path().lexically_relative(snapshot).string());
  }
  return names;
}

std::vector<std::string> HubRepository::files() const {
  if (offline()) return cached_files();
  std::string body;
  const auto receive = [&](std::string_view bytes) {
    require(body.append(bytes).size() <= kMaxHeaderBytes, "the hub's list of files is too long");
  };
  const auto tick = [&] { report(progress_, "asking the hub", 0, 0); };
  require_success(
      perform({fmt::format("{}/api/models/{}/revision/main", endpoint(), name_), access_token(), 0, receive, tick}),
      "the list of files");
  const Json listing = parse_json(body);
  std::vector<std::string> names;
  for (const Json& file : get_list(listing, "siblings")) names.push_back(get<std::string>(file, "rfilename"));
  return names;
}

std::optional<fs::path> HubRepository::fetch(const std::string& file) {
  for (const fs::path& part : fs::path(file)) require(is_plain(part.string()), "'{}' is not a plain file name", file);
  require(!file.empty(), "a file's name is empty");
  try {
    if (!commit_.empty()) {
      if (fs::path cached = folder_ / "snapshots" / commit_ / file; fs::exists(cached)) return cached;
      if (fs::exists(folder_ / ".no_exist" / commit_ / file) || offline()) return std::nullopt;
    }
    if (offline()) fail(ErrorKind::io, "it is not in the cache at {}, and HF_HUB_OFFLINE is set", folder_.string());
    return fetch_uncached(file);
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::io, "cannot use {} in the cache: {}", error.path1().string(), error.code().message());
  }
}

}  // namespace frit::io
