#include "server/service.hpp"

#include <fmt/core.h>

#include <chrono>

#include "server/access.hpp"
#include "server/api/api_error.hpp"
#include "server/api/model_list.hpp"
#include "server/page/page.hpp"

namespace frit::server {
namespace {

bool is_anthropic(const RequestHead& head) {
  return head.path.starts_with("/v1/messages") || !head.header("anthropic-version").empty();
}

Piece error_piece(const RequestHead& head, const ApiError& error) {
  Piece piece = json_piece(is_anthropic(head) ? error.for_anthropic() : error.for_openai());
  piece.status = error.status;
  if (error.status == 401) piece.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (error.status == 405) piece.headers.emplace_back("Allow", "POST");
  if (error.status == 429) piece.headers.emplace_back("Retry-After", "1");
  return piece;
}

bool is_get(const RequestHead& head) { return head.method == "GET" || head.method == "HEAD"; }

}  // namespace

/// A request that has a place in the queue. It keeps that until it is answered or its client has left.
class Service::Admitted final : public Response {
 public:
  Admitted(Service& service, RequestHead head, std::unique_ptr<Response> response)
      : service_(service), head_(std::move(head)), response_(std::move(response)) {
    ++service_.metrics_.open_requests;
  }
  ~Admitted() override { --service_.metrics_.open_requests; }

  std::optional<Piece> next(const Wake& wake) override {
    std::optional<Piece> piece = has_begun_ ? response_->next(wake) : begin(wake);
    if (piece && piece->is_last) service_.metrics_.request_seconds.add(seconds());
    return piece;
  }

 private:
  using Timer = std::chrono::steady_clock;

  /// Until a piece is sent, an error can still have its own status.
  std::optional<Piece> begin(const Wake& wake) {
    std::optional<Piece> first;
    try {
      first = response_->next(wake);
    } catch (const std::exception& thrown) {
      const ApiError error = ApiError::from(thrown);
      // Only a client's own mistakes may quote its prompt.
      if (error.status >= 500) service_.options_.log(fmt::format("{} failed: {}", head_.path, error.what()));
      first = error_piece(head_, error);
    }
    if (!first) return std::nullopt;
    has_begun_ = true;
    if (first->content_type == kEventStream) service_.metrics_.first_token_seconds.add(seconds());
    return service_.sign_off(head_, *std::move(first));
  }

  double seconds() const { return std::chrono::duration<double>(Timer::now() - start_).count(); }

  Service& service_;
  RequestHead head_;
  std::unique_ptr<Response> response_;
  Timer::time_point start_ = Timer::now();
  bool has_begun_ = false;
};

std::optional<Piece> Service::screen(const RequestHead& head) {
  try {
    std::optional<Piece> answer = answer_at_once(head);
    return answer ? sign_off(head, *std::move(answer)) : answer;
  } catch (const ApiError& error) {
    return sign_off(head, error_piece(head, error));
  }
}

std::unique_ptr<Response> Service::respond(const RequestHead& head, std::string body) {
  try {
    // The queue may have filled while the body came.
    require_room();
  } catch (const ApiError& error) {
    return std::make_unique<WholeResponse>(sign_off(head, error_piece(head, error)));
  }
  Post post{find_route(head.path), authenticate(options_, head), std::move(body)};
  return std::make_unique<Admitted>(*this, head, dispatch_(std::move(post)));
}

Piece Service::refuse(const RequestHead& head, int status, const std::string& message) {
  return sign_off(head, error_piece(head, ApiError(status, message)));
}

std::optional<Piece> Service::answer_at_once(const RequestHead& head) const {
  require_known_host_and_origin(options_, head);
  if (head.method == "OPTIONS") return Piece();
  if (std::optional<Piece> answer = is_get(head) ? get(head) : std::nullopt) return answer;
  authenticate(options_, head);
  if (find_route(head.path) == nullptr) {
    const char* hint = find_route("/v1" + head.path) != nullptr ? ": the base URL must end in /v1" : "";
    throw ApiError(404, fmt::format("there is no endpoint {} {}{}", head.method, head.path, hint));
  }
  if (head.method != "POST") throw ApiError(405, fmt::format("{} takes POST, not {}", head.path, head.method));
  if (const std::string_view coding = head.header("content-encoding"); !coding.empty() && coding != "identity")
    throw ApiError(415, fmt::format("the body is encoded as {}: send it uncompressed", coding));
  require_room();
  return std::nullopt;
}

std::optional<Piece> Service::get(const RequestHead& head) const {
  constexpr std::string_view kOneModel = "/v1/models/";
  if (std::optional<Piece> file = page_file(head.path)) return file;
  if (head.path == "/health") return json_piece({{"status", "ok"}});
  authenticate(options_, head);
  if (head.path == "/metrics") return metrics_.report(models_);
  if (head.path == "/v1/models") return json_piece(list_models(models_, is_anthropic(head)));
  if (!head.path.starts_with(kOneModel)) return std::nullopt;
  return json_piece(describe_model(models_, head.path.substr(kOneModel.size()), is_anthropic(head)));
}

void Service::require_room() const {
  if (metrics_.open_requests < options_.max_requests) return;
  throw ApiError(429, fmt::format("the server has its limit of {} requests running or waiting", options_.max_requests));
}

Piece Service::sign_off(const RequestHead& head, Piece first) {
  add_cors_headers(options_, head, first);
  first.headers.emplace_back("Cache-Control", "no-store");
  first.headers.emplace_back("X-Content-Type-Options", "nosniff");
  ++metrics_.responses[{find_route(head.path) != nullptr ? head.path : "other", first.status}];
  return first;
}

}  // namespace frit::server
