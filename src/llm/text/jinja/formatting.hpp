// Python's two ways of filling in a pattern.
#pragma once

#include "llm/text/jinja/value.hpp"

namespace frit::llm::jinja {

/// `pattern % values`
Text percent_format(const Text& pattern, const Value& values);
/// `pattern.format(...)`
Value brace_format(const Value& pattern, Arguments& arguments);

}  // namespace frit::llm::jinja
