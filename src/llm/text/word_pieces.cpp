#include "llm/text/word_pieces.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace frit::llm {

WordPieces::WordPieces(const Vocabulary& vocabulary)
    : unknown_(vocabulary.unknown.value_or(0)), longest_word_(vocabulary.longest_word) {
  require(vocabulary.unknown.has_value(), "WordPiece needs an unk_token that is in its vocabulary");
  for (const Token id : vocabulary.text_tokens()) {
    const std::string_view spelling = vocabulary.tokens[id].spelling;
    starts_.insert(spelling, id);
    if (spelling.starts_with(vocabulary.subword_prefix))
      continuations_.insert(spelling.substr(vocabulary.subword_prefix.size()), id);
  }
}

void WordPieces::encode(std::string_view word, std::vector<Token>& ids) const {
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0) != 0x80; };
  if (std::ranges::count_if(word, starts_character) > longest_word_) return ids.push_back(unknown_);
  const size_t before = ids.size();
  for (const Trie* tokens = &starts_; !word.empty(); tokens = &continuations_) {
    size_t length = 0;
    Token longest = 0;
    tokens->for_each_prefix(word, [&](size_t size, Token id) {
      length = size;
      longest = id;
    });
    if (length == 0) {
      ids.resize(before);
      return ids.push_back(unknown_);
    }
    ids.push_back(longest);
    word.remove_prefix(length);
  }
}

}  // namespace frit::llm
