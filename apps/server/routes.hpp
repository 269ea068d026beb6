// The endpoints that take a POST.
#pragma once

#include "server/http/message.hpp"
#include "server/served_models.hpp"

namespace frit::server {

struct Call;

struct Route {
  std::string_view path;
  std::unique_ptr<Response> (*endpoint)(const Call&);
  /// It runs a model itself, where the others only hand work to an engine.
  bool runs_model = false;
};

/// Null if there is none.
const Route* find_route(std::string_view path);

/// All that its answer depends on.
struct Post {
  const Route* route = nullptr;
  /// The number of its API key.
  size_t key = 0;
  std::string body;

  /// `progress` says whether the answer is still wanted.
  std::unique_ptr<Response> answer(const ServedModels& models, const Progress& progress) const;
};

}  // namespace frit::server
