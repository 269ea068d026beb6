#pragma once

#include <string_view>

namespace frit::llm {

/// The built-in template of this name, in any case. An unknown name is an error that lists the others.
std::string_view chat_format_called(std::string_view name);
/// For errors.
inline constexpr std::string_view kChatFormatNames = "chatml, llama2, llama3, mistral or zephyr";

}  // namespace frit::llm
