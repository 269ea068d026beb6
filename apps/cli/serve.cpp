// frit serve
#include "serve.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>

#include "frit/error.hpp"
#include "ranks.hpp"
#include "terminal.hpp"

namespace frit::cli {
namespace {

/// A hub's name stays as it is. Of a path, clients see only the last part.
std::string default_name(const std::string& source) {
  std::error_code error;
  if (!std::filesystem::exists(source, error)) return source;
  std::filesystem::path path = std::filesystem::absolute(source).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return std::filesystem::is_directory(path) ? path.filename() : path.stem();
}

server::Deployment load_deployment(const ServeArguments& arguments) {
  server::Deployment deployment{.models = {}, .engine = arguments.engine, .chat = arguments.chat};
  if (arguments.template_file) deployment.chat.chat_template = arguments.read_template(*arguments.template_file);
  deployment.engine.draft = arguments.load_draft(arguments.draft);
  ModelArguments one = arguments;
  for (size_t i = 0; i < arguments.models.size(); ++i) {
    one.model = arguments.models[i];
    const std::string name = i < arguments.names.size() ? arguments.names[i] : default_name(one.model);
    deployment.models.push_back({name, one.model, one.load(arguments.engine.context)});
    note(fmt::format("serving it as '{}'", name));
  }
  return deployment;
}

}  // namespace

void serve(ServeArguments arguments) {
  if (arguments.names.size() > arguments.models.size())
    throw Error(ErrorKind::value, "there are more names than models: give one --name for each, in their order");
  const char* key = std::getenv("FRIT_API_KEY");
  if (key != nullptr && arguments.server.api_keys.empty()) arguments.server.api_keys = {key};
  arguments.server.log = note;

  const Group group = arguments.ranks();
  server::Ranks ranks{.is_first = group.rank() == 0};
  if (group.size() > 1) {
    arguments.engine.background = false;
    ranks.broadcast = [&](const std::string& text) {
      await_first_rank(group);
      return from_first_rank(group, text).value_or("");
    };
  }
  server::serve(arguments.server, ranks, [&] { return load_deployment(arguments); });
}

}  // namespace frit::cli
