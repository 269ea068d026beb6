// `frit serve`: OpenAI's and Anthropic's APIs over the engine.
#pragma once

#include "frit/engine.hpp"

namespace frit::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  /// 0 takes any free port.
  uint16_t port = 8080;
  std::vector<std::string> api_keys{};
  /// Besides the server's own. "*" stands for all.
  std::vector<std::string> allowed_hosts{};
  std::vector<std::string> allowed_origins{};
  /// Those that are running or waiting.
  int max_requests = 512;
  int max_connections = 1024;
  /// The seconds that a client has to send a request, or to take more of an answer.
  int client_timeout = 60;
  std::function<void(std::string_view line)> log{};
};

struct NamedModel {
  std::string name;
  /// As it was given on the command line. A request may use that too.
  std::string source;
  Model model;
};

/// The models, and the settings of those that generate.
struct Deployment {
  std::vector<NamedModel> models;
  EngineOptions engine;
  ChatOptions chat;
};

/// The processes that share the models.
struct Ranks {
  bool is_first = true;
  /// Gives each rank the first one's text, and waits for that as long as it takes. Empty if there is only one rank.
  std::function<std::string(const std::string& text)> broadcast{};
};

/// Serves until SIGTERM or SIGINT. It calls `load` once the port is open, so that a mistake in the options shows early.
void serve(const ServerOptions& options, const Ranks& ranks, const std::function<Deployment()>& load);

}  // namespace frit::server
