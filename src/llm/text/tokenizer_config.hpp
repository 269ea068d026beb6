#pragma once

#include "llm/text/tokenizer_json.hpp"

namespace frit::llm {

/// Lays the other files of a Hugging Face folder over its tokenizer.json, as transformers 5 does. `settings` has the
/// defaults for tokenizer_config.json, or is null.
void apply_tokenizer_config(Source& source, io::Json settings, TokenizerJson& tokenizer);

}  // namespace frit::llm
