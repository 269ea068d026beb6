#include "server/api/api_error.hpp"

#include "frit/error.hpp"

namespace frit::server {

ApiError ApiError::from(const std::exception& error) {
  if (const auto* own = dynamic_cast<const ApiError*>(&error)) return *own;
  const auto* known = dynamic_cast<const Error*>(&error);
  const ErrorKind kind = known != nullptr ? known->kind() : ErrorKind::runtime;
  const std::string message = error.what();
  if (kind != ErrorKind::value && kind != ErrorKind::type) return {kind == ErrorKind::memory ? 503 : 500, message};
  // Agents shorten their history when they see this code.
  const bool is_too_long = message.find("but the context holds") != std::string::npos;
  return {400, message, "", is_too_long ? "context_length_exceeded" : ""};
}

Json ApiError::for_openai() const {
  const char* type = status >= 500 ? "server_error" : status == 429 ? "rate_limit_error" : "invalid_request_error";
  return {{"error",
           {{"message", what()}, {"type", type}, {"param", text_or_null(parameter)}, {"code", text_or_null(code)}}}};
}

Json ApiError::for_anthropic() const {
  static const std::map<int, const char*> types{
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"}, {413, "request_too_large"},
      {429, "rate_limit_error"},     {500, "api_error"},        {503, "overloaded_error"}};
  const char* type = types.contains(status) ? types.at(status) : "invalid_request_error";
  return {{"type", "error"}, {"error", {{"type", type}, {"message", what()}}}};
}

}  // namespace frit::server
