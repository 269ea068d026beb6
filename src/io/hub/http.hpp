#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>

namespace frit::io {

struct Response {
  /// 0 if no server answered.
  long status = 0;
  /// Of the last response along the redirects, with names in lower case.
  std::map<std::string, std::string> headers{};
  std::optional<std::chrono::seconds> retry_after{};
  /// Why the transfer broke off. Empty if it did not.
  std::string failure{};
  /// Whether the failure is one that may pass, unlike a bad certificate or URL.
  bool network_fault = false;
  bool range_ignored = false;

  /// Empty if there is none.
  std::string header(const std::string& name) const;
  bool succeeded() const { return failure.empty() && status >= 200 && status < 400; }
};

struct Request {
  std::string url;
  /// Sent to the scheme, host and port of `url` alone, never to others that it redirects to.
  std::string token;
  std::chrono::seconds connect_timeout;
  std::chrono::seconds silence_timeout;
  int64_t first_byte = 0;
  /// Receives the body. Without it, only the headers are asked for.
  std::function<void(std::string_view)> on_data{};
  /// Called about once a second at least. Any of these functions may throw.
  std::function<void()> on_tick{};
  /// Given the headers of a redirect, says that it is the answer and is not to be followed.
  std::function<bool(const Response&)> is_final{};
};

Response perform(const Request& request);

/// Percent-encodes one part of a path.
std::string escape_in_url(std::string_view text);
std::string unescape_in_url(std::string_view text);

}  // namespace frit::io
