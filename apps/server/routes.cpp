#include "server/routes.hpp"

#include "server/api/endpoints.hpp"

namespace frit::server {

const Route* find_route(std::string_view path) {
  static constexpr Route kRoutes[] = {
      {"/v1/chat/completions", create_chat_completion},
      {"/v1/completions", create_completion},
      {"/v1/responses", create_response},
      {"/v1/messages", create_message},
      {"/v1/messages/count_tokens", count_message_tokens},
      {"/v1/embeddings", create_embeddings, /*runs_model=*/true},
      {"/v1/rerank", rerank, /*runs_model=*/true},
      {"/tokenize", tokenize},
      {"/detokenize", detokenize},
  };
  for (const Route& route : kRoutes) {
    if (route.path == path) return &route;
  }
  return nullptr;
}

std::unique_ptr<Response> Post::answer(const ServedModels& models, const Progress& progress) const {
  return route->endpoint({Fields::parse(body), models, std::to_string(key), progress});
}

}  // namespace frit::server
