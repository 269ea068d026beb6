#pragma once

#include "llm/text/vocabulary.hpp"

namespace frit::llm {

/// Some of transformers' classes build their stages from `settings`, which is tokenizer_config.json, and not from
/// tokenizer.json. `config` is config.json.
void apply_tokenizer_class(const io::Json& settings, const io::Json& config, Vocabulary& vocabulary);

}  // namespace frit::llm
