#pragma once

#include <nlohmann/json.hpp>

#include "terminal.hpp"

namespace frit::cli {

using Json = nlohmann::ordered_json;

inline void print_json(const Json& value) { print(value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"); }

}  // namespace frit::cli
