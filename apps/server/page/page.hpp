#pragma once

#include "server/http/message.hpp"

namespace frit::server {

/// The chat page, or a file of it. They are compiled into the program.
std::optional<Piece> page_file(std::string_view path);

}  // namespace frit::server
