// One client's connection. Only http_server.cpp includes this, so that Asio and Beast are compiled once.
#pragma once

#include <fmt/core.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <chrono>

#include "server/http/http_server.hpp"
#include "server/http/request_reader.hpp"

namespace frit::server {

namespace asio = boost::asio;
using Tcp = asio::ip::tcp;
using Socket = asio::basic_stream_socket<Tcp, asio::io_context::executor_type>;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;

/// A read is always pending, so a client that leaves is noticed even while its request waits. A response is asked for
/// more only when the last piece is written, so a slow client gets fewer and longer pieces, and no queue grows.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  struct Setting {
    std::shared_ptr<asio::io_context> events;
    HttpHandler& handler;
    std::chrono::seconds timeout;
    /// If it is not empty, the first request gets 429 with this message.
    std::string refusal;
    std::function<void(const std::shared_ptr<Connection>&)> on_close;
  };

  Connection(Socket socket, Setting setting) : socket_(std::move(socket)), setting_(std::move(setting)) {}

  void start() {
    ErrorCode ignored;
    socket_.set_option(Tcp::no_delay(true), ignored);
    local_address_ = socket_.local_endpoint(ignored).address().to_string();
    wake_ = [events = setting_.events, weak = weak_from_this()] {
      asio::post(*events, [weak] {
        if (const auto self = weak.lock()) self->guard([&] { self->pump(); });
      });
    };
    await_request();
    read();
  }

  /// Closes it as soon as no request is under way.
  void drain() {
    is_last_request_ = true;
    if (phase_ == Phase::lingering || is_idle()) close();
  }

  void check_deadline(Clock::time_point now) {
    if (now < deadline_) return;
    if (phase_ != Phase::receiving || is_idle()) return close();
    guard([&] { refuse(408, fmt::format("the request did not arrive within {} s", patience().count())); });
  }

  void close() {
    if (std::exchange(phase_, Phase::closed) == Phase::closed) return;
    ErrorCode ignored;
    socket_.close(ignored);
    response_.reset();
    setting_.on_close(shared_from_this());
  }

 private:
  enum class Phase : uint8_t { receiving, responding, finishing, lingering, closed };
  static constexpr std::chrono::seconds kLingering{5};
  static constexpr size_t kMostPipelinedBytes = 1 << 20;

  /// Whatever goes wrong, such as a lack of memory, costs only this connection.
  template <class Action>
  void guard(const Action& action) {
    try {
      if (phase_ != Phase::closed) action();
    } catch (const std::exception&) {
      close();
    }
  }

  bool is_idle() const { return phase_ == Phase::receiving && input_.empty() && !reader_->has_begun(); }

  std::chrono::seconds patience() const { return setting_.refusal.empty() ? setting_.timeout : kLingering; }

  void await_request() {
    phase_ = Phase::receiving;
    has_sent_head_ = false;
    deadline_ = Clock::now() + patience();
    reader_.emplace(local_address_);
    parse();
  }

  void read() {
    socket_.async_read_some(asio::buffer(block_), [self = shared_from_this()](ErrorCode error, size_t count) {
      self->guard([&] { return error ? self->close() : self->on_read(count); });
    });
  }

  void on_read(size_t count) {
    // The time for a request runs from its first byte.
    if (is_idle()) deadline_ = Clock::now() + patience();
    if (phase_ != Phase::receiving && input_.size() > kMostPipelinedBytes) is_last_request_ = true;
    if (phase_ == Phase::receiving || !is_last_request_) input_.append(block_.data(), count);
    parse();
    read();
  }

  void parse() {
    while (phase_ == Phase::receiving) {
      switch (reader_->read(input_)) {
        case RequestReader::Event::needs_more: return;
        case RequestReader::Event::head: on_head(); break;
        case RequestReader::Event::body:
          respond(setting_.handler.respond(reader_->head(), reader_->take_body()));
          break;
        case RequestReader::Event::fault: refuse(reader_->fault().status, reader_->fault().message); break;
      }
    }
  }

  void on_head() {
    if (!setting_.refusal.empty()) return refuse(429, setting_.refusal);
    if (std::optional<Piece> answer = setting_.handler.screen(reader_->head()))
      return respond(std::make_unique<WholeResponse>(*std::move(answer)));
    if (reader_->expects_continue()) write("HTTP/1.1 100 Continue\r\n\r\n");
  }

  void refuse(int status, const std::string& message) {
    is_last_request_ = true;
    respond(std::make_unique<WholeResponse>(setting_.handler.refuse(reader_->head(), status, message)));
  }

  void respond(std::unique_ptr<Response> response) {
    if (!reader_->allows_another()) is_last_request_ = true;
    phase_ = Phase::responding;
    response_ = std::move(response);
    pump();
  }

  void pump() {
    if (phase_ != Phase::responding || !writing_.empty()) return;
    deadline_ = Clock::time_point::max();
    const std::optional<Piece> piece = response_->next(wake_);
    if (!piece) return;
    std::string bytes = std::exchange(has_sent_head_, true) ? "" : head_of(*piece);
    if (is_chunked_) {
      if (!piece->body.empty()) bytes += fmt::format("{:x}\r\n{}\r\n", piece->body.size(), piece->body);
      if (piece->is_last) bytes += "0\r\n\r\n";
    } else if (reader_->head().method != "HEAD") {
      bytes += piece->body;
    }
    if (piece->is_last) {
      phase_ = Phase::finishing;
      response_.reset();
    }
    write(std::move(bytes));
  }

  /// HTTP/1.0 has no chunks, so there a stream ends with the connection.
  std::string head_of(const Piece& first) {
    is_chunked_ = !first.is_last && reader_->knows_chunks();
    const std::string reason(http::obsolete_reason(http::int_to_status(first.status)));
    std::string head = fmt::format("HTTP/1.1 {} {}\r\n", first.status, reason);
    if (!first.content_type.empty()) head += fmt::format("Content-Type: {}\r\n", first.content_type);
    for (const auto& [name, value] : first.headers) head += fmt::format("{}: {}\r\n", name, value);
    if (first.is_last) head += fmt::format("Content-Length: {}\r\n", first.body.size());
    if (is_chunked_) head += "Transfer-Encoding: chunked\r\n";
    return head + (is_last_request_ ? "Connection: close\r\n\r\n" : "\r\n");
  }

  void write(std::string bytes) {
    writing_ = std::move(bytes);
    write_from(0);
  }

  void write_from(size_t offset) {
    deadline_ = Clock::now() + setting_.timeout;
    socket_.async_write_some(asio::buffer(writing_) + offset,
                             [self = shared_from_this(), offset](ErrorCode error, size_t count) {
                               self->guard([&] { return error ? self->close() : self->on_written(offset + count); });
                             });
  }

  void on_written(size_t offset) {
    if (offset < writing_.size()) return write_from(offset);
    std::string().swap(writing_);
    if (phase_ != Phase::finishing) return pump();
    if (!is_last_request_) return await_request();
    if (reader_->is_done() && input_.empty()) return close();
    // Closing with input unread would reset the connection, and the client might lose the answer.
    phase_ = Phase::lingering;
    deadline_ = Clock::now() + kLingering;
    ErrorCode ignored;
    socket_.shutdown(Socket::shutdown_send, ignored);
  }

  Socket socket_;
  Setting setting_;
  std::string local_address_;
  Wake wake_;
  Phase phase_ = Phase::receiving;
  Clock::time_point deadline_;
  bool is_last_request_ = false;

  std::array<char, 16 << 10> block_{};
  /// What has come and is not parsed yet.
  std::string input_;
  std::optional<RequestReader> reader_;

  std::unique_ptr<Response> response_;
  bool has_sent_head_ = false;
  bool is_chunked_ = false;
  std::string writing_;
};

}  // namespace frit::server
