#pragma once

#include <stdexcept>

#include "server/api/json.hpp"

namespace frit::server {

class ApiError : public std::runtime_error {
 public:
  ApiError(int http_status, const std::string& message, std::string culprit = "", std::string reason = "")
      : std::runtime_error(message), status(http_status), parameter(std::move(culprit)), code(std::move(reason)) {}
  /// A bad value is the client's mistake, and anything else is the server's.
  static ApiError from(const std::exception& error);

  Json for_openai() const;
  Json for_anthropic() const;

  int status;
  /// These may be empty.
  std::string parameter;
  std::string code;
};

}  // namespace frit::server
