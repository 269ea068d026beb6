// Messages as JSON, in the forms that templates expect.
#pragma once

#include <span>

#include "frit/chat.hpp"
#include "io/json.hpp"

namespace frit::llm {

using io::OrderedJson;

/// A checked list. As in transformers, members that are null are dropped, and reasoning goes by each of its names.
OrderedJson messages_as_json(std::span<const Message> messages);

// Templates disagree on what they take. Each of these gives the messages in another form.

/// A call's arguments are an object, where they were a string that holds one.
OrderedJson with_parsed_arguments(OrderedJson messages);
/// A missing content is an empty string.
OrderedJson with_empty_contents(OrderedJson messages);
/// A message that has both a content and calls has no `thinking`.
OrderedJson without_thinking_beside_calls(OrderedJson messages);
/// A content whose parts are all text is one string, with a line break between them.
OrderedJson with_joined_parts(OrderedJson messages);

/// The text that is to be continued, if the last message is the assistant's and calls no tool. Otherwise null.
std::string* open_text(OrderedJson& messages);

}  // namespace frit::llm
