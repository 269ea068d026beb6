#pragma once

#include "llm/text/reply_format.hpp"

namespace frit::llm {

/// The calls in the text between a pair of markers, without ids. There are none if it is malformed, or names a function
/// that is not among the tools. For Harmony, the text is the function's name, a space and the arguments.
std::vector<ToolCall> parse_calls(const ReplyFormat& format, std::string_view text);

}  // namespace frit::llm
