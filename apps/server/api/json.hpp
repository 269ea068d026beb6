#pragma once

#include <nlohmann/json.hpp>

#include "server/http/message.hpp"

namespace frit::server {

/// The order of members matters to templates and to schemas.
using Json = nlohmann::ordered_json;

/// Bytes that are not UTF-8 become U+FFFD.
inline std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

inline Piece json_piece(const Json& value) { return {.content_type = "application/json", .body = to_text(value)}; }

inline std::unique_ptr<Response> json_response(const Json& value) {
  return std::make_unique<WholeResponse>(json_piece(value));
}

/// Null for an empty text.
inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace frit::server
