#pragma once

#include <ctime>

#include "server/server.hpp"

namespace frit::server {

/// What changes a chat template's text. It would pass over anything else in silence.
struct TemplateTraits {
  bool takes_tools = false;
  bool takes_enable_thinking = false;
  bool takes_reasoning_effort = false;
  /// Its prompts end inside the reasoning.
  bool opens_reasoning = false;
};

struct ServedModel : NamedModel {
  /// A model that is made to embed or to rerank has none.
  std::optional<Engine> engine{};
  ChatOptions chat{};
  TemplateTraits traits{};

  int64_t context() const { return engine ? engine->context() : model.info().max_input_tokens; }
};

enum class Ability : uint8_t { any, generate, embed, rerank };

class ServedModels {
 public:
  explicit ServedModels(const Deployment& deployment);

  const std::vector<ServedModel>& all() const { return models_; }
  /// Without a name, the first that has the ability. Throws an `ApiError` if there is none.
  const ServedModel& find(const std::optional<std::string>& name, Ability ability) const;

  const std::time_t loaded_at = std::time(nullptr);

 private:
  std::vector<ServedModel> models_;
};

}  // namespace frit::server
