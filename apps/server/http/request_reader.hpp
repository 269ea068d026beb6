// Beast's parser, with the limits on a request's size.
#pragma once

#include <fmt/core.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "server/http/message.hpp"

namespace frit::server {

namespace http = boost::beast::http;

/// Reads one request, from bytes that come in any portions.
class RequestReader {
 public:
  enum class Event : uint8_t { needs_more, head, body, fault };
  struct Fault {
    int status = 400;
    std::string message;
  };

  explicit RequestReader(const std::string& local_address) {
    head_.local_address = local_address;
    parser_.header_limit(kMostHeadBytes);
    parser_.body_limit(kMostBodyBytes);
  }

  /// Takes what it can from the front of `input`, up to the end of the head or of the body.
  Event read(std::string& input) {
    const bool had_head = parser_.is_header_done();
    boost::system::error_code error;
    parser_.eager(had_head);
    if (!parser_.is_done() && !input.empty()) {
      const size_t used = parser_.put(boost::asio::buffer(input), error);
      input.erase(0, used);
      if (!had_head) head_bytes_ += used;
    }
    // Beast limits neither a head that comes line by line, nor the line before a chunk.
    const bool is_stuck = error == http::error::need_more;
    if (head_bytes_ + (is_stuck ? input.size() : 0) > kMostHeadBytes) error = http::error::header_limit;
    if (error && error != http::error::need_more) return fail(error);
    if (had_head) return parser_.is_done() ? Event::body : Event::needs_more;
    if (!parser_.is_header_done()) return Event::needs_more;
    copy_head();
    return Event::head;
  }

  const RequestHead& head() const { return head_; }
  std::string take_body() { return std::move(parser_.get().body()); }
  const Fault& fault() const { return fault_; }

  bool has_begun() const { return parser_.got_some(); }
  bool is_done() const { return parser_.is_done(); }
  bool knows_chunks() const { return parser_.get().version() >= 11; }
  bool allows_another() const { return is_done() && knows_chunks() && parser_.keep_alive(); }
  bool expects_continue() const {
    return !is_done() && knows_chunks() && boost::beast::iequals(parser_.get()[http::field::expect], "100-continue");
  }

 private:
  static constexpr size_t kMostHeadBytes = 32 << 10;
  static constexpr size_t kMostBodyBytes = 16 << 20;

  void copy_head() {
    const auto& request = parser_.get();
    head_.method = std::string(request.method() == http::verb::unknown ? "" : request.method_string());
    head_.path = std::string(request.target().substr(0, request.target().find('?')));
    head_.headers.clear();
    for (const auto& field : request) {
      std::string name(field.name_string());
      for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      std::string& value = head_.headers[name];
      value += (value.empty() ? "" : ", ") + std::string(field.value());
    }
  }

  Event fail(boost::system::error_code error) {
    copy_head();
    if (error == http::error::body_limit) {
      fault_ = {413, fmt::format("the request's body is larger than the limit of {} MiB", kMostBodyBytes >> 20)};
    } else if (error == http::error::header_limit) {
      fault_ = {431, fmt::format("the request's headers are larger than the limit of {} KiB", kMostHeadBytes >> 10)};
    } else {
      fault_ = {400, "the request is not valid HTTP/1.1: " + error.message()};
    }
    return Event::fault;
  }

  http::request_parser<http::string_body> parser_;
  RequestHead head_;
  size_t head_bytes_ = 0;
  Fault fault_;
};

}  // namespace frit::server
