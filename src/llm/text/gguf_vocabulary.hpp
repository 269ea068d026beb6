// A tokenizer in GGUF's metadata. The keys under tokenizer.frit hold what the format has no key for.
#pragma once

#include <array>

#include "llm/text/vocabulary.hpp"

namespace frit::llm {

inline constexpr std::string_view kNamedTemplatePrefix = "tokenizer.chat_template.";
/// The key of a template's variable such as `bos_token`. An empty spelling leaves it undefined.
inline constexpr std::string_view kNamedTokenPrefix = "tokenizer.frit.named.";

/// What a value of tokenizer.ggml.pre stands for.
struct NamedPreTokenizer {
  /// The first is the one that is written.
  std::vector<std::string_view> names;
  std::vector<std::string_view> patterns;
  bool nfc = false;
  bool whole_words = false;
  bool adds_begin = false;
};

const std::vector<NamedPreTokenizer>& named_pre_tokenizers();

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
