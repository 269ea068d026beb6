#include "server/api/model_list.hpp"

#include <charconv>

namespace frit::server {
namespace {

std::string percent_decoded(std::string_view path) {
  std::string text;
  while (!path.empty()) {
    uint8_t byte = path[0];
    const bool is_escape =
        byte == '%' && path.size() >= 3 && std::from_chars(&path[1], path.data() + 3, byte, 16).ptr == path.data() + 3;
    text += is_escape ? static_cast<char>(byte) : path[0];
    path.remove_prefix(is_escape ? 3 : 1);
  }
  return text;
}

std::string rfc_3339(std::time_t time) {
  std::tm parts{};
  char text[32];
  return {text, std::strftime(text, sizeof text, "%FT%TZ", gmtime_r(&time, &parts))};
}

Json model_entry(const ServedModel& served, std::time_t loaded_at, bool for_anthropic) {
  if (for_anthropic) {
    return {{"id", served.name},           {"type", "model"},
            {"display_name", served.name}, {"created_at", rfc_3339(loaded_at)},
            {"lifecycle", "active"},       {"max_input_tokens", served.context()}};
  }
  return {{"id", served.name},
          {"object", "model"},
          {"created", loaded_at},
          {"owned_by", "frit"},
          {"max_model_len", served.context()},
          {"can_generate", served.engine.has_value()}};
}

}  // namespace

Json list_models(const ServedModels& models, bool for_anthropic) {
  Json data = Json::array();
  for (const ServedModel& served : models.all()) data.push_back(model_entry(served, models.loaded_at, for_anthropic));
  if (!for_anthropic) return {{"object", "list"}, {"data", data}};
  return {{"data", data}, {"has_more", false}, {"first_id", data.front()["id"]}, {"last_id", data.back()["id"]}};
}

Json describe_model(const ServedModels& models, std::string_view name, bool for_anthropic) {
  return model_entry(models.find(percent_decoded(name), Ability::any), models.loaded_at, for_anthropic);
}

}  // namespace frit::server
