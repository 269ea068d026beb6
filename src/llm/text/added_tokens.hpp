#pragma once

#include <functional>
#include <unordered_map>

#include "llm/text/vocabulary.hpp"

namespace frit::llm {

/// The bytes [begin, end) of a text.
struct TextRange {
  size_t begin;
  size_t end;

  std::string_view of(std::string_view text) const { return text.substr(begin, end - begin); }
};

/// Tokens that are matched whole in a text before it is cut into words: the leftmost, and then the longest.
class AddedTokens {
 public:
  void add(Token id, const Vocabulary::Entry& token);
  std::optional<Token> find(std::string_view spelling) const;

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

  /// A trie: from a node and a byte to the next node, and the token that ends at each node.
  std::unordered_map<uint64_t, uint32_t> edges_;
  std::vector<Match> nodes_ = std::vector<Match>(1);
};

}  // namespace frit::llm
