#pragma once

#include "server/api/fields.hpp"
#include "server/served_models.hpp"

namespace frit::server {

/// A request, as an endpoint gets it.
struct Call {
  Fields body;
  const ServedModels& models;
  /// Prefixes are shared only within it.
  std::string cache_scope;
  const Progress& progress;

  const ServedModel& model(Ability ability) const { return models.find(body.get<std::string>("model"), ability); }
};

std::unique_ptr<Response> create_chat_completion(const Call& call);
std::unique_ptr<Response> create_completion(const Call& call);
std::unique_ptr<Response> create_response(const Call& call);
std::unique_ptr<Response> create_message(const Call& call);
std::unique_ptr<Response> count_message_tokens(const Call& call);
std::unique_ptr<Response> create_embeddings(const Call& call);
std::unique_ptr<Response> rerank(const Call& call);
std::unique_ptr<Response> tokenize(const Call& call);
std::unique_ptr<Response> detokenize(const Call& call);

}  // namespace frit::server
