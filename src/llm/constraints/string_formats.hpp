#pragma once

#include "llm/text/subschemas.hpp"

namespace frit::llm {

/// A regex whose matches all have the `format`, though some rare spellings are missing. An unknown one is refused.
std::string format_regex(const Subschema& format);

}  // namespace frit::llm
