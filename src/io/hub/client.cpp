#include "io/hub/client.hpp"

#include <charconv>
#include <thread>

#include "core/fail.hpp"
#include "io/hub/settings.hpp"
#include "io/json.hpp"

namespace frit::io {
namespace {

using std::chrono::seconds;

constexpr seconds kProbeTimeout{2};
constexpr long kNotFound = 404;

/// The number that `text` starts with.
std::optional<int64_t> leading_number(std::string_view text) {
  int64_t value = 0;
  const bool found = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
  return found && value >= 0 ? std::optional(value) : std::nullopt;
}

bool is_busy(const Response& response) {
  const long status = response.status;
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

bool is_bare_not_found(const Response& response) {
  return response.status == kNotFound && response.header("x-error-code").empty();
}

/// The hub's RateLimit header reads `"api";r=0;t=55`: no requests remain for 55 seconds.
std::optional<seconds> pause_asked_for(const Response& response) {
  std::string limit = response.header("ratelimit");
  std::erase(limit, ' ');
  constexpr std::string_view kUsedUp = ";r=0;t=";
  if (const size_t at = limit.find(kUsedUp); response.status == 429 && at != std::string::npos) {
    if (const auto reset = leading_number(limit.substr(at + kUsedUp.size()))) return seconds(*reset);
  }
  return response.retry_after;
}

/// Decides whether to repeat a request, and waits until it is time to.
class Retries {
 public:
  explicit Retries(const Progress& progress, bool expects_file = false)
      : progress_(progress), expects_file_(expects_file) {}

  bool wait_after(const Response& response) {
    const bool passing = response.network_fault || (expects_file_ && is_bare_not_found(response));
    if (count_ >= (is_busy(response) ? kWhileBusy : passing ? kAfterFaults : 0)) return false;
    const seconds pause = pause_asked_for(response).value_or(std::min(seconds(1 << count_), kLongestBackoff));
    if (pause > kLongestPause) {
      fail(ErrorKind::io, "the hub answered HTTP {}: try again in {} seconds", response.status, pause.count());
    }
    ++count_;
    const std::string reason = response.failure.empty() ? fmt::format("HTTP {}", response.status) : response.failure;
    const std::string task = fmt::format("waiting to ask the hub again ({})", reason);
    const auto end = std::chrono::steady_clock::now() + std::max(pause, seconds(0));
    while (std::chrono::steady_clock::now() < end) {
      report(progress_, task, 0, 0);
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    return true;
  }

  void reset() { count_ = 0; }

 private:
  static constexpr int kWhileBusy = 5;
  /// Fewer, so that a machine with no network says so soon.
  static constexpr int kAfterFaults = 2;
  static constexpr seconds kLongestBackoff{8};
  /// Twice the window of the hub's rate limits.
  static constexpr seconds kLongestPause{600};

  const Progress& progress_;
  bool expects_file_;
  int count_ = 0;
};

void require_success(const Response& response, const std::string& subject) {
  if (response.succeeded()) return;
  if (!response.failure.empty()) {
    fail(ErrorKind::io, "cannot get {} from {}: {}", subject, hub_endpoint(), response.failure);
  }
  const std::string code = response.header("x-error-code");
  const std::string message = response.header("x-error-message");
  const std::string said = message.empty() ? "" : fmt::format(" (it says: {})", message);
  if (response.status == 401 || response.status == 403 || code == "RepoNotFound") {
    fail(ErrorKind::io, "the hub refused access (HTTP {}): {}, or {}{}", response.status,
         code == "GatedRepo" ? "the model's terms have not been accepted" : "the name is wrong", hub_token_advice(),
         said);
  }
  if (code == "RevisionNotFound") {
    fail(ErrorKind::io, "the hub has no such revision: check its name, or use `frit pull` if a cached commit is gone");
  }
  fail(ErrorKind::io, "the hub answered HTTP {} for {}{}", response.status, subject, said);
}

Listing parse_listing(std::string_view body) {
  return with_subject("the hub's list of files", [&] {
    const Json described = parse_json(body);
    require(described.contains("siblings"), "siblings is missing");
    Listing listing{get<std::string>(described, "sha", ""), {}};
    if (!is_plain_name(listing.commit)) listing.commit.clear();
    for (const Json& file : get_list(described, "siblings")) listing.files.insert(get<std::string>(file, "rfilename"));
    return listing;
  });
}

/// A mirror may answer a path that it does not know with a web page.
std::optional<Listing> listing_in(const Response& response, std::string_view body) {
  try {
    return response.succeeded() ? std::optional(parse_listing(body)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The hub describes a file as it redirects to the storage host, whose own etag and status say nothing about it.
bool describes_file(const Response& redirect) {
  const bool leaves_hub = contains(redirect.header("location"), "://");
  return redirect.headers.contains("x-repo-commit") &&
         (redirect.headers.contains("x-linked-etag") || (leaves_hub && redirect.headers.contains("etag")));
}

RemoteFile described_file(const Response& response, const std::string& file) {
  RemoteFile remote{RemoteFile::Status::present, file, response.header("x-repo-commit")};
  remote.etag = response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  if (remote.etag.starts_with("W/")) remote.etag.erase(0, 2);
  std::erase(remote.etag, '"');
  if (!is_plain_name(remote.etag) || !is_plain_name(remote.commit)) {
    fail(ErrorKind::io, "{} gave no usable commit and etag for {}: is it a Hugging Face hub?", hub_endpoint(), file);
  }
  remote.size = leading_number(response.header("x-linked-size"));
  if (!remote.size && response.status == 200) remote.size = leading_number(response.header("content-length"));
  return remote;
}

}  // namespace

Request HubClient::request_for(const std::string& path, const char* timeout_variable) const {
  constexpr seconds kConnectTimeout{10};
  return {.url = hub_endpoint() + path,
          .token = hub_token(),
          .connect_timeout = kConnectTimeout,
          .silence_timeout = hub_timeout(timeout_variable),
          .on_tick = [this] { report(progress_, "asking the hub", 0, 0); }};
}

std::string HubClient::path_of(const std::string& revision, const std::string& file) const {
  std::string path = fmt::format("/{}/resolve/{}", repository_, escape_in_url(revision));
  for (const std::string_view part : split(file, '/')) path += "/" + escape_in_url(part);
  return path;
}

Response HubClient::ask_for_list(const std::string& revision, bool quickly, std::string& body) const {
  Request request = request_for(fmt::format("/api/models/{}/revision/{}", repository_, escape_in_url(revision)),
                                "HF_HUB_ETAG_TIMEOUT");
  if (quickly) request.connect_timeout = kProbeTimeout;
  request.on_data = [&](std::string_view bytes) {
    require(body.append(bytes).size() <= kMaxHeaderBytes, "the hub's list of files is too long");
  };
  for (Retries retries(progress_);; body.clear()) {
    Response response = perform(request);
    if (quickly || !retries.wait_after(response)) return response;
  }
}

Listing HubClient::list(const std::string& revision) const {
  std::string body;
  require_success(ask_for_list(revision, false, body), "the list of files");
  return parse_listing(body);
}

std::optional<Listing> HubClient::list_if_offered(const std::string& revision) const {
  std::string body;
  const Response response = ask_for_list(revision, false, body);
  if (is_busy(response) || !response.failure.empty()) require_success(response, "the list of files");
  return listing_in(response, body);
}

std::pair<HubHealth, std::optional<Listing>> HubClient::probe(const std::string& revision) const {
  std::string body;
  const Response response = ask_for_list(revision, true, body);
  if (response.status == 0) return {HubHealth::unreachable, std::nullopt};
  const bool answering = response.succeeded() || is_bare_not_found(response);
  return {answering ? HubHealth::answering : HubHealth::failing, listing_in(response, body)};
}

RemoteFile HubClient::look_up(const std::string& revision, const std::string& file, bool is_listed) const {
  Request request = request_for(path_of(revision, file), "HF_HUB_ETAG_TIMEOUT");
  request.is_final = describes_file;
  Response response = perform(request);
  for (Retries retries(progress_, is_listed); retries.wait_after(response);) response = perform(request);
  if (response.header("x-error-code") == "EntryNotFound") {
    return {RemoteFile::Status::absent, file, response.header("x-repo-commit")};
  }
  if (is_bare_not_found(response) && !is_listed) return {RemoteFile::Status::not_found, file};
  require_success(response, file);
  return described_file(response, file);
}

void HubClient::download(const RemoteFile& remote, const File& output, int64_t first) const {
  const std::string task = "downloading " + remote.name;
  int64_t position = first;
  Request request = request_for(path_of(remote.commit, remote.name), "HF_HUB_DOWNLOAD_TIMEOUT");
  request.on_tick = [&] { report(progress_, task, position, remote.size.value_or(0)); };
  request.on_data = [&](std::string_view bytes) {
    position += std::ssize(bytes);
    if (position > remote.size.value_or(position)) {
      fail(ErrorKind::io, "the download of {} has more than the {} bytes expected", remote.name, *remote.size);
    }
    output.write(bytes);
  };
  Retries retries(progress_, true);
  for (int64_t furthest = position; position != remote.size;) {
    output.seek(request.first_byte = position);
    const Response response = perform(request);
    if (response.succeeded()) return;
    if (response.range_ignored) {
      position = 0;
    } else if (position > furthest) {
      furthest = position;
      retries.reset();
    } else if (!retries.wait_after(response)) {
      require_success(response, remote.name);
    }
  }
}

}  // namespace frit::io
