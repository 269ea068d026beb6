#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "llm/text/text_range.hpp"
#include "llm/text/trie.hpp"
#include "llm/text/vocabulary.hpp"

namespace frit::llm {

/// Tokens that are matched whole in a text before it is cut into words: the leftmost, and then the longest.
class AddedTokens {
 public:
  void add(Token id, const Vocabulary::Entry& token);

  /// Appends the tokens in `text` to `ids`, and calls `encode_between` in turn for each stretch of other text. No
  /// control token is parsed where it would touch one of the `literal` ranges, which are in order.
  void split(std::string_view text, std::span<const TextRange> literal, std::vector<Token>& ids,
             const std::function<void(TextRange)>& encode_between) const;

 private:
  struct Match {
    Token id = 0;
    /// 0 for no match.
    size_t length = 0;
    bool is_control = false;
    bool strips_left = false;
    bool strips_right = false;
  };

  Match longest(std::string_view text) const;

  /// Its values are indices into `matches_`.
  Trie spellings_;
  std::vector<Match> matches_;
};

}  // namespace frit::llm
