#pragma once

#include "llm/text/byte_pairs.hpp"
#include "llm/text/splitter.hpp"

namespace frit {

struct TokenizerState {
  explicit TokenizerState(llm::Vocabulary read);

  /// The bytes [first, last) of a text.
  using Range = std::pair<size_t, size_t>;
  /// Appends the tokens of valid UTF-8. No control token is parsed where it would touch one of the `literal` ranges,
  /// which are in order.
  void encode(std::string_view text, std::span<const Range> literal, std::vector<Token>& ids) const;
  std::optional<Token> find_added(std::string_view text) const;

  llm::Vocabulary vocabulary;
  /// The bytes of each token.
  std::vector<std::string> pieces;
  /// The tokens that are matched in the text as it stands, before anything else, as a trie: from a node and a byte to
  /// the next node, and the token that ends at each node.
  std::unordered_map<uint64_t, uint32_t> added_edges;
  std::vector<std::optional<Token>> added_ends{std::nullopt};
  std::vector<llm::Splitter> splitters;
  llm::BytePairs pairs;
};

Tokenizer read_tokenizer(llm::Source& source);

}  // namespace frit
