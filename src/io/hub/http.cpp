#include "io/hub/http.hpp"

#include "frit/config.h"

std::string frit::io::Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : "";
}

#if FRIT_HAS_HUB
#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "frit/device.hpp"

namespace frit::io {
namespace {

constexpr long kMaxRedirects = 20;

/// What libcurl's callbacks share. An exception cannot pass through C, so it waits here.
struct Transfer {
  const Request& request;
  Response response{};
  std::exception_ptr thrown{};
  /// Whether `is_final` ended it.
  bool stopped = false;

  void take_header(std::string_view line) {
    const size_t colon = line.find(':');
    if (line.starts_with("HTTP/")) {
      response.headers.clear();
    } else if (colon != std::string_view::npos) {
      response.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
    } else if (trimmed(line).empty() && response.headers.contains("location")) {
      stopped = request.is_final && request.is_final(response);
    }
  }

  bool attempt(const std::function<void()>& action) noexcept {
    try {
      action();
    } catch (...) {
      thrown = std::current_exception();
    }
    return !thrown;
  }
};

size_t on_header(char* data, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  return transfer.attempt([&] { transfer.take_header({data, size}); }) && !transfer.stopped ? size : 0;
}

size_t on_body(char* data, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  return transfer.attempt([&] { transfer.request.on_data({data, size}); }) ? size : 0;
}

int on_progress(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  auto& transfer = *static_cast<Transfer*>(context);
  return !transfer.request.on_tick || transfer.attempt(transfer.request.on_tick) ? 0 : 1;
}

/// The file of trusted certificates, or "" if the host has none.
std::string certificate_bundle() {
  // The curl program and Python's clients read these, so people behind a proxy have one set. libcurl does not.
  for (const char* name : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (std::string bundle = environment(name); !bundle.empty()) return bundle;
  }
  // A wheel's libcurl knows only where the distribution that built it has the file.
  const std::array<const char*, 6> places{curl_version_info(CURLVERSION_NOW)->cainfo,
                                          "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch
                                          "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
                                          "/etc/pki/tls/certs/ca-bundle.crt",                   // their older name
                                          "/etc/ssl/ca-bundle.pem",                             // SUSE
                                          "/etc/ssl/cert.pem"};                                 // OpenSSL's own
  for (const char* place : places) {
    if (place != nullptr && access(place, R_OK) == 0) return place;
  }
  return "";
}

std::string failure_of(CURLcode code) {
  const char* reason = curl_easy_strerror(code);
  if (code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE) return reason;
  const std::string bundle = certificate_bundle();
  if (!bundle.empty()) return fmt::format("{}; the trusted certificates are those of {}", reason, bundle);
  return fmt::format("{}; no file of trusted certificates was found: install ca-certificates, or set SSL_CERT_FILE",
                     reason);
}

void configure(CURL* curl, Transfer& transfer) {
  const Request& request = transfer.request;
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, request.url.starts_with("https") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, static_cast<long>(request.connect_timeout.count()));
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.silence_timeout.count()));
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("frit/{}", version()).c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.on_data ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(request.first_byte));
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (!request.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  const std::string bundle = certificate_bundle();
  curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.empty() ? nullptr : bundle.c_str());
  if (const std::string folder = environment("SSL_CERT_DIR"); !folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder.c_str());
  }
}

bool is_network_fault(CURLcode code) {
  constexpr std::array kFaults{CURLE_COULDNT_RESOLVE_PROXY,
                               CURLE_COULDNT_RESOLVE_HOST,
                               CURLE_COULDNT_CONNECT,
                               CURLE_SSL_CONNECT_ERROR,
                               CURLE_OPERATION_TIMEDOUT,
                               CURLE_SEND_ERROR,
                               CURLE_RECV_ERROR,
                               CURLE_GOT_NOTHING,
                               CURLE_PARTIAL_FILE,
                               CURLE_HTTP2,
                               CURLE_HTTP2_STREAM};
  return std::ranges::find(kFaults, code) != kFaults.end();
}

}  // namespace

Response perform(const Request& request) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  if (started != CURLE_OK || curl == nullptr) fail(ErrorKind::runtime, "libcurl cannot start");
  Transfer transfer{request};
  configure(curl.get(), transfer);
  const CURLcode result = curl_easy_perform(curl.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  Response& response = transfer.response;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &response.status);
  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RETRY_AFTER, &retry_after);
  if (response.headers.contains("retry-after")) response.retry_after = std::chrono::seconds(retry_after);
  if (result != CURLE_OK && result != CURLE_HTTP_RETURNED_ERROR && !transfer.stopped) {
    response.failure = failure_of(result);
  }
  response.network_fault = is_network_fault(result);
  response.range_ignored = result == CURLE_RANGE_ERROR;
  return std::move(response);
}

std::string escape_in_url(std::string_view text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (escaped == nullptr) throw std::bad_alloc();
  return escaped.get();
}

std::string unescape_in_url(std::string_view text) {
  int size = 0;
  const std::unique_ptr<char, void (*)(void*)> plain(curl_easy_unescape(nullptr, std::string(text).c_str(), 0, &size),
                                                     curl_free);
  if (plain == nullptr) throw std::bad_alloc();
  return {plain.get(), static_cast<size_t>(size)};
}

}  // namespace frit::io
#else
frit::io::Response frit::io::perform(const Request& /*request*/) {
  return {.failure = "this frit was built without downloads (FRIT_HUB)"};
}

std::string frit::io::escape_in_url(std::string_view text) { return std::string(text); }

std::string frit::io::unescape_in_url(std::string_view text) { return std::string(text); }
#endif
