// GET /v1/models, in OpenAI's form or in Anthropic's
#pragma once

#include "server/api/json.hpp"
#include "server/served_models.hpp"

namespace frit::server {

Json list_models(const ServedModels& models, bool for_anthropic);
/// `name` is as a URL's path has it.
Json describe_model(const ServedModels& models, std::string_view name, bool for_anthropic);

}  // namespace frit::server
