// Who may use the server.
#pragma once

#include "server/http/message.hpp"
#include "server/server.hpp"

namespace frit::server {

/// Any web page can make a browser call a local port, either across origins or under a name that the page's owner
/// points at this machine. So a foreign Origin or Host is refused, unless the options allow it.
void require_known_host_and_origin(const ServerOptions& options, const RequestHead& head);

/// Lets a page from an allowed origin send its request, and read the answer.
void add_cors_headers(const ServerOptions& options, const RequestHead& head, Piece& first);

/// The number of the request's key, or 0 if the server has none. Throws if the key is missing or wrong.
size_t authenticate(const ServerOptions& options, const RequestHead& head);

}  // namespace frit::server
