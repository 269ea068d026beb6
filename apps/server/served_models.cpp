#include "server/served_models.hpp"

#include <fmt/format.h>

#include "frit/error.hpp"
#include "server/api/api_error.hpp"

namespace frit::server {
namespace {

/// Renders a short conversation with and without each setting.
TemplateTraits probe_template(const Model& model, const ChatOptions& chat) {
  const auto render = [&](const char* tools, const char* arguments) {
    const std::vector<Message> messages{{"user", "Hello"}};
    try {
      return model.tokenizer().render_chat(messages, {chat.chat_format, chat.chat_template, tools, arguments});
    } catch (const Error&) {
      return std::string();  // A request for a chat will get the error.
    }
  };
  const char* tools = R"([{"type": "function", "function": {"name": "frit_probe", "description": "A probe.",
      "parameters": {"type": "object", "properties": {"x": {"type": "string", "description": "A text."}}}}}])";
  const std::string plain = render("", "");
  return {.takes_tools = render(tools, "").find("frit_probe") != std::string::npos,
          .takes_enable_thinking =
              render("", R"({"enable_thinking": true})") != render("", R"({"enable_thinking": false})"),
          .takes_reasoning_effort =
              render("", R"({"reasoning_effort": "low"})") != render("", R"({"reasoning_effort": "high"})"),
          .opens_reasoning = plain.ends_with("<think>") || plain.ends_with("<think>\n")};
}

/// A mistake in the flags should stop the server from starting, and not fail each request.
void check_chat_flags(const Model& model, const ChatOptions& chat) {
  if ((chat.chat_format + chat.chat_template + chat.template_args).empty()) return;
  model.tokenizer().render_chat(std::vector<Message>{{"user", "Hello"}}, chat);
}

bool has_ability(const ServedModel& served, Ability ability) {
  if (ability == Ability::embed) return served.model.info().can_embed;
  if (ability == Ability::rerank) return served.model.info().can_rerank;
  return ability == Ability::any || served.engine.has_value();
}

}  // namespace

ServedModels::ServedModels(const Deployment& deployment) {
  for (const NamedModel& named : deployment.models) {
    for (const ServedModel& earlier : models_) {
      if (earlier.name == named.name)
        throw Error(ErrorKind::value, fmt::format("two models are called '{}': give each a --name", named.name));
    }
    ServedModel& served = models_.emplace_back(ServedModel{named});
    if (const ModelInfo& info = named.model.info(); !info.can_generate || info.can_embed || info.can_rerank) continue;
    check_chat_flags(named.model, deployment.chat);
    served.engine.emplace(named.model, deployment.engine);
    served.chat = deployment.chat;
    served.traits = probe_template(named.model, deployment.chat);
  }
}

const ServedModel& ServedModels::find(const std::optional<std::string>& name, Ability ability) const {
  constexpr const char* kVerbs[] = {"be used", "generate", "embed", "rerank"};
  const char* verb = kVerbs[static_cast<size_t>(ability)];
  std::vector<std::string_view> names;
  for (const ServedModel& served : models_) {
    const bool is_named = name == served.name || name == served.source;
    if (has_ability(served, ability) && (!name || is_named)) return served;
    if (is_named) throw ApiError(400, fmt::format("the model '{}' cannot {}", *name, verb), "model");
    names.push_back(served.name);
  }
  if (!name) throw ApiError(400, fmt::format("none of the server's models can {}", verb), "model");
  throw ApiError(404, fmt::format("there is no model '{:.200}': the server has '{}'", *name, fmt::join(names, "', '")),
                 "model", "model_not_found");
}

}  // namespace frit::server
