#pragma once

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "terminal.hpp"

namespace frit::cli {

using Json = nlohmann::ordered_json;

/// JSON itself escapes only some of the characters that a terminal obeys, so there all but ASCII is escaped.
inline void print_json(const Json& value) {
  print(value.dump(-1, ' ', isatty(STDOUT_FILENO) != 0, Json::error_handler_t::replace) + "\n");
}

}  // namespace frit::cli
