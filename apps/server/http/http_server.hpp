#pragma once

#include "server/http/message.hpp"
#include "server/server.hpp"

namespace frit::server {

/// All of these are called on the one thread that serves every socket, so they must not wait.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;
  /// Answers a request that needs no body, or whose body is not worth reading.
  virtual std::optional<Piece> screen(const RequestHead& head) = 0;
  /// Answers the others.
  virtual std::unique_ptr<Response> respond(const RequestHead& head, std::string body) = 0;
  /// Words the answer to a request that is malformed or past a limit. Its head may be incomplete.
  virtual Piece refuse(const RequestHead& head, int status, const std::string& message) = 0;
};

/// HTTP/1.1 with keep-alive and streamed responses.
class HttpServer {
 public:
  /// Resolves the host, but opens no socket yet.
  explicit HttpServer(const ServerOptions& options);
  ~HttpServer();

  bool is_loopback() const;
  /// From now on clients can connect, and wait for `run`.
  void listen();
  /// Returns after SIGTERM or SIGINT, once the requests under way are answered. A second signal drops those.
  void run(HttpHandler& handler);
  /// Does what the second signal does, from any thread.
  void abort();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace frit::server
