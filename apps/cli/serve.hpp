#pragma once

#include "commands.hpp"
#include "server/server.hpp"

namespace frit::cli {

struct ServeArguments : ModelArguments {
  /// Each is loaded as `model` would be.
  std::vector<std::string> models;
  std::vector<std::string> names;
  std::optional<std::string> template_file;
  /// "lookup", or a model.
  std::optional<std::string> draft;
  ChatOptions chat;
  EngineOptions engine;
  server::ServerOptions server;
};

void serve(ServeArguments arguments);

}  // namespace frit::cli
