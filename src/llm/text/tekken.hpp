// Mistral's tekken.json: byte-level BPE in tiktoken's form, whose ids come after a block of control tokens.
#pragma once

#include "llm/text/tokenizer_json.hpp"

namespace frit::llm {

bool is_tekken(const io::Json& file);

/// It gives the ids of mistral-common's Tekkenizer.
TokenizerJson read_tekken(const io::Json& file);

/// The `bos_token` and the like, which Tekken knows by their spellings, in tokenizer_config.json's form.
io::Json tekken_settings(const TokenizerJson& tokenizer);

}  // namespace frit::llm
