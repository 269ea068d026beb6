#pragma once

#include <functional>
#include <string>
#include <vector>

namespace frit::io {

struct Request {
  std::string url;
  /// Sent to the host of `url` alone, never to one that it redirects to.
  std::string token;
  int64_t first_byte = 0;
  /// Receives the body. Without it, only the headers are asked for.
  std::function<void(std::string_view)> on_data{};
  /// Called about once a second at least. Either function may throw.
  std::function<void()> on_tick{};
};

struct Response {
  long status = 0;
  /// Of every response along the redirects, in order, with names in lower case.
  std::vector<std::pair<std::string, std::string>> headers;
  /// Why the transfer broke off. Empty if it did not.
  std::string failure;
  bool range_ignored = false;
};

Response perform(const Request& request);

}  // namespace frit::io
