#pragma once

#include "server/http/http_server.hpp"
#include "server/metrics.hpp"
#include "server/routes.hpp"

namespace frit::server {

/// Checks who is asking, answers what needs no model, and passes the rest on.
class Service final : public HttpHandler {
 public:
  /// Has another thread answer, and returns at once.
  using Dispatch = std::function<std::unique_ptr<Response>(Post)>;

  Service(const ServerOptions& options, const ServedModels& models, Dispatch dispatch)
      : options_(options), models_(models), dispatch_(std::move(dispatch)) {}

  std::optional<Piece> screen(const RequestHead& head) override;
  std::unique_ptr<Response> respond(const RequestHead& head, std::string body) override;
  Piece refuse(const RequestHead& head, int status, const std::string& message) override;

 private:
  class Admitted;

  std::optional<Piece> answer_at_once(const RequestHead& head) const;
  std::optional<Piece> get(const RequestHead& head) const;
  void require_room() const;
  /// Adds the headers that every response has, and counts it.
  Piece sign_off(const RequestHead& head, Piece first);

  const ServerOptions& options_;
  const ServedModels& models_;
  Dispatch dispatch_;
  Metrics metrics_;
};

}  // namespace frit::server
