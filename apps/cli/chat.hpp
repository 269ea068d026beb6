#pragma once

#include "conversation.hpp"

namespace frit::cli {

/// Chats with a person until they leave. Ctrl-C and a faulty turn end only that turn.
void chat_at_terminal(Conversation& conversation);

}  // namespace frit::cli
