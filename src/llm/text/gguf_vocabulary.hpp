// A tokenizer in GGUF's metadata. The keys under tokenizer.frit hold what the format has no key for.
#pragma once

#include <array>

#include "llm/text/vocabulary.hpp"

namespace frit::llm {

inline constexpr std::string_view kNamedTemplatePrefix = "tokenizer.chat_template.";
/// The key of a template's variable such as `bos_token`. An empty spelling leaves it undefined.
inline constexpr std::string_view kNamedTokenPrefix = "tokenizer.frit.named.";

/// Holds the normalizer, pre-tokenizer and decoder in tokenizer.json's form, where no other key can say what they do.
inline constexpr const char* kStagesKey = "tokenizer.frit.stages";
/// The value of tokenizer.ggml.pre beside it. llama.cpp refuses it, which is better than giving other ids.
inline constexpr std::string_view kUnnamedPreTokenizer = "frit";

/// For each flag of an added token, the key that lists the ids that have it.
inline constexpr std::array<std::pair<const char*, bool Vocabulary::Entry::*>, 3> kTokenFlagKeys{{
    {"tokenizer.frit.lstrip_token_ids", &Vocabulary::Entry::strips_left},
    {"tokenizer.frit.rstrip_token_ids", &Vocabulary::Entry::strips_right},
    {"tokenizer.frit.normalized_token_ids", &Vocabulary::Entry::is_normalized},
}};

/// What converters call an id that only pads the model's table.
std::string padding_spelling(size_t id);

Vocabulary read_gguf_vocabulary(const io::Json& metadata);

}  // namespace frit::llm
