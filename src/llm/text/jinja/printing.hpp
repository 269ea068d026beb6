// Values as text, exactly as Python writes them. Whatever is made of a message's text keeps its origin.
#pragma once

#include "llm/text/jinja/value.hpp"

namespace frit::llm::jinja {

Text str(const Value& value);
Text repr(const Value& value);
/// For HTML, unless it is marked as safe already.
Text escaped(const Text& text);
/// The filter, with the arguments of `json.dumps` that transformers passes on.
Value to_json(const Value& value, Arguments& arguments);

}  // namespace frit::llm::jinja
