#include "server/access.hpp"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>

#include "server/api/api_error.hpp"

namespace frit::server {
namespace {

bool equal_but_for_case(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a.empty() || strncasecmp(a.data(), b.data(), a.size()) == 0);
}

/// Without the port, and without the brackets of an IPv6 address.
std::string_view host_name(std::string_view host) {
  return host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
}

bool is_known_host(const ServerOptions& options, const RequestHead& head) {
  const std::string_view name = host_name(head.header("host"));
  const auto is_it = [&](std::string_view known) { return equal_but_for_case(name, known); };
  const auto allows_it = [&](std::string_view host) { return host == "*" || is_it(host) || is_it(host_name(host)); };
  // An IPv6 socket knows its IPv4 address in this form.
  const bool is_mapped = head.local_address == fmt::format("::ffff:{}", name);
  return is_it("localhost") || is_it("127.0.0.1") || is_it("::1") || is_it(options.host) || is_it(head.local_address) ||
         is_mapped || std::any_of(options.allowed_hosts.begin(), options.allowed_hosts.end(), allows_it);
}

bool is_allowed_origin(const ServerOptions& options, std::string_view origin) {
  return std::any_of(options.allowed_origins.begin(), options.allowed_origins.end(), [&](std::string_view allowed) {
    if (allowed.ends_with('/')) allowed.remove_suffix(1);
    return allowed == "*" || equal_but_for_case(allowed, origin);
  });
}

/// A proxy may have added TLS.
bool is_own_origin(std::string_view origin, std::string_view host) {
  return origin == fmt::format("http://{}", host) || origin == fmt::format("https://{}", host);
}

/// Its time does not tell how much of the key was right.
bool is_same_key(std::string_view given, std::string_view key) {
  size_t difference = given.size() ^ key.size();
  for (size_t i = 0; i < given.size(); ++i) difference |= static_cast<uint8_t>(given[i] ^ key[i % key.size()]);
  return difference == 0;
}

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  const bool is_bearer = equal_but_for_case(authorization.substr(0, kScheme.size()), kScheme);
  return is_bearer ? authorization.substr(kScheme.size()) : "";
}

}  // namespace

void require_known_host_and_origin(const ServerOptions& options, const RequestHead& head) {
  const std::string_view host = head.header("host");
  const std::string_view origin = head.header("origin");
  if (!host.empty() && !is_known_host(options, head))
    throw ApiError(403, fmt::format("the host '{}' is not allowed: name it with --allow-host", host_name(host)));
  if (!origin.empty() && !is_own_origin(origin, host) && !is_allowed_origin(options, origin))
    throw ApiError(403, fmt::format("the origin '{}' is not allowed: name it with --allow-origin", origin));
}

void add_cors_headers(const ServerOptions& options, const RequestHead& head, Piece& first) {
  const std::string_view origin = head.header("origin");
  if (origin.empty() || !is_allowed_origin(options, origin)) return;
  first.headers.emplace_back("Access-Control-Allow-Origin", origin);
  first.headers.emplace_back("Vary", "Origin");
  if (head.method != "OPTIONS") return;
  first.headers.emplace_back("Access-Control-Allow-Methods", "GET, POST");
  first.headers.emplace_back("Access-Control-Allow-Headers", head.header("access-control-request-headers"));
}

size_t authenticate(const ServerOptions& options, const RequestHead& head) {
  if (options.api_keys.empty()) return 0;
  for (const std::string_view given : {bearer_token(head.header("authorization")), head.header("x-api-key")}) {
    for (size_t i = 0; i < options.api_keys.size(); ++i) {
      if (is_same_key(given, options.api_keys[i])) return i;
    }
  }
  throw ApiError(401, "the API key is missing or wrong: send it as 'Authorization: Bearer KEY' or 'x-api-key: KEY'", "",
                 "invalid_api_key");
}

}  // namespace frit::server
