// Requests and responses, as the rest of the server sees them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace frit::server {

struct RequestHead {
  std::string method;
  /// Without the query.
  std::string path;
  /// Their names are in lower case.
  std::map<std::string, std::string, std::less<>> headers;
  /// The address that the client connected to.
  std::string local_address;

  /// Empty if there is none.
  std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found != headers.end() ? found->second : std::string_view();
  }
};

inline constexpr const char* kEventStream = "text/event-stream; charset=utf-8";

/// A response, or a part of one that is streamed. Only the first part's status, type and headers are sent.
struct Piece {
  int status = 200;
  std::string content_type{};
  std::vector<std::pair<std::string, std::string>> headers{};
  std::string body{};
  bool is_last = true;
};

/// Any thread may call it, at any time, and it never waits.
using Wake = std::function<void()>;

/// A response in the making. Destroying it stops the work on it.
class Response {
 public:
  virtual ~Response() = default;
  /// What is ready to be sent. If nothing is, it will call `wake` once there may be more. It never waits.
  virtual std::optional<Piece> next(const Wake& wake) = 0;
};

class WholeResponse final : public Response {
 public:
  explicit WholeResponse(Piece whole) : whole_(std::move(whole)) {}
  std::optional<Piece> next(const Wake& /*wake*/) override { return std::move(whole_); }

 private:
  Piece whole_;
};

}  // namespace frit::server
