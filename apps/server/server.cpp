#include "server/server.hpp"

#include <fmt/core.h>

#include <csignal>

#include "frit/error.hpp"
#include "server/lockstep.hpp"
#include "server/service.hpp"
#include "server/work_queue.hpp"

namespace frit::server {
namespace {

/// They parse, render and tokenize requests. The engines' own threads generate.
constexpr int kPreparingThreads = 4;

void require_keys(const ServerOptions& options, const HttpServer& http) {
  const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  for (const std::string& key : options.api_keys) {
    if (key.empty() || !std::all_of(key.begin(), key.end(), is_visible))
      throw Error(ErrorKind::value, "an API key must be one or more ASCII characters, without spaces");
  }
  if (options.api_keys.empty() && !http.is_loopback()) {
    throw Error(ErrorKind::value,
                fmt::format("other machines can reach {}, so it needs --api-key or FRIT_API_KEY", options.host));
  }
}

void serve_alone(const ServerOptions& options, const ServedModels& models, HttpServer& http) {
  WorkQueue preparing(models, kPreparingThreads);
  WorkQueue encoding(models, 1);
  Service service(options, models, [&](Post post) {
    WorkQueue& queue = post.route->runs_model ? encoding : preparing;
    return queue.add(std::move(post));
  });
  http.run(service);
}

void serve_as_first_rank(const ServerOptions& options, const ServedModels& models, const Ranks& ranks,
                         HttpServer& http) {
  Lockstep lockstep(models, ranks);
  Service service(options, models, [&](Post post) { return lockstep.add(std::move(post)); });
  const std::jthread network([&](const std::stop_token& stop) {
    const std::stop_callback if_a_rank_fails(stop, [&] { http.abort(); });
    http.run(service);
    lockstep.stop();
  });
  lockstep.run();
}

void serve_as_other_rank(const ServedModels& models, const Ranks& ranks) {
  // A launcher sends these to all ranks, and the first still needs the others to finish its answers.
  std::signal(SIGTERM, SIG_IGN);
  std::signal(SIGINT, SIG_IGN);
  Lockstep(models, ranks).run();
}

}  // namespace

void serve(const ServerOptions& options, const Ranks& ranks, const std::function<Deployment()>& load) {
  if (!ranks.is_first) return serve_as_other_rank(ServedModels(load()), ranks);
  HttpServer http(options);
  require_keys(options, http);
  http.listen();
  const ServedModels models(load());
  if (ranks.broadcast) return serve_as_first_rank(options, models, ranks, http);
  serve_alone(options, models, http);
}

}  // namespace frit::server
