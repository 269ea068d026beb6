// llama.cpp's names for the pre-tokenizers of BPE, which are the values of tokenizer.ggml.pre.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "llm/text/pre_tokenizer.hpp"

namespace frit::llm {

struct NamedPreTokenizer {
  enum Trait : uint8_t {
    /// A word that is itself a token is not built up by merges.
    whole_words = 1,
    adds_begin = 2,
    nfc = 4,
    /// Tokens are spelled as in SentencePiece, and not in bytes.
    marks_spaces = 8,
    /// Then a space mark also starts the text, and each word.
    cuts_at_marks = 16,
    /// `<mask>` swallows the white space before it.
    mask_strips_left = 32,
    /// A zero-width non-joiner after `[` or `<` is dropped.
    drops_non_joiner = 64,
  };

  bool has(Trait trait) const { return (traits & trait) != 0; }
  /// The name that is written.
  std::string_view first_name() const { return names.substr(0, names.find(' ')); }

  /// With spaces between them.
  std::string_view names;
  /// Each isolates its matches.
  std::vector<std::string> patterns;
  int traits = 0;
};

const NamedPreTokenizer& pre_tokenizer_called(std::string_view name);

/// The byte-level one that cuts text as `steps` do, or null. One that agrees on `whole_words` is preferred.
const NamedPreTokenizer* find_pre_tokenizer_name(const PreTokenizer& steps, bool whole_words);

}  // namespace frit::llm
