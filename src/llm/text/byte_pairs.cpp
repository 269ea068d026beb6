#include "llm/text/byte_pairs.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <queue>

#include "core/fail.hpp"
#include "io/utf8.hpp"
#include "llm/text/byte_spelling.hpp"

namespace frit::llm {

BytePairs::BytePairs(const Vocabulary& vocabulary)
    : byte_level_(vocabulary.byte_level),
      whole_words_(vocabulary.whole_words),
      fuses_unknown_(vocabulary.fuses_unknown),
      unknown_(vocabulary.unknown.value_or(kNone)) {
  byte_tokens_.fill(kNone);
  by_bytes_.reserve(vocabulary.tokens.size());
  merges_.reserve(vocabulary.merges.size());
  for (Token id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    const Vocabulary::Entry& token = vocabulary.tokens[id];
    is_control_.push_back(token.is_control());
    if (const auto byte = token.fallback_byte()) byte_tokens_[*byte] = id;
    if (!token.is_in_model || token.kind == TokenKind::unused || token.kind == TokenKind::byte) continue;
    const std::optional<std::string> bytes = byte_level_ ? unspell(token.spelling) : token.spelling;
    if (!bytes) continue;
    by_bytes_[*bytes] = id;
    if (byte_level_ && bytes->size() == 1) byte_tokens_[static_cast<uint8_t>((*bytes)[0])] = id;
  }
  if (vocabulary.scores.empty()) {
    add_listed_merges(vocabulary);
  } else {
    add_scored_merges(vocabulary);
  }
  std::erase_if(merges_, [this](const auto& merge) { return is_control_[merge.second.result]; });
}

bool BytePairs::has_every_byte() const { return std::ranges::count(byte_tokens_, kNone) == 0; }

Token BytePairs::find(std::string_view bytes) const {
  const auto token = by_bytes_.find(std::string(bytes));
  return token != by_bytes_.end() ? token->second : kNone;
}

void BytePairs::add_listed_merges(const Vocabulary& vocabulary) {
  int32_t rank = 0;
  for (const auto& merge : vocabulary.merges) {
    const auto id = [&](const std::string& spelling) {
      const Token token = find(byte_level_ ? unspell(spelling).value_or("") : spelling);
      require(token != kNone, "the merge '{} {}' needs a token that is not in the vocabulary", merge.first,
              merge.second);
      return token;
    };
    merges_[pair_key(id(merge.first), id(merge.second))] = {rank++, id(merge.first + merge.second)};
  }
}

void BytePairs::add_scored_merges(const Vocabulary& vocabulary) {
  constexpr size_t kLongestMerged = 256;
  for (const auto& [text, id] : by_bytes_) {
    // The bits of a float that is not negative sort as it does. Tokens with equal scores get equal ranks.
    const auto score = static_cast<float>(vocabulary.scores[id]);
    const auto size = std::bit_cast<int32_t>(std::abs(score));
    for (size_t cut = 1; cut < text.size() && text.size() <= kLongestMerged; ++cut) {
      const Token left = find(std::string_view(text).substr(0, cut));
      const Token right = left == kNone ? kNone : find(std::string_view(text).substr(cut));
      if (right != kNone) merges_[pair_key(left, right)] = {score > 0 ? -size : size, id};
    }
  }
}

std::vector<Token> BytePairs::first_symbols(std::string_view word) const {
  std::vector<Token> ids;
  while (!word.empty()) {
    const std::string_view unit = word.substr(0, byte_level_ ? 1 : io::first_character(word).length);
    word.remove_prefix(unit.size());
    const auto token_of = [this](char byte) { return byte_tokens_[static_cast<uint8_t>(byte)]; };
    if (const Token whole = byte_level_ ? kNone : find(unit); whole != kNone && !is_control_[whole]) {
      ids.push_back(whole);
    } else if (std::all_of(unit.begin(), unit.end(), [&](char byte) { return token_of(byte) != kNone; })) {
      std::transform(unit.begin(), unit.end(), std::back_inserter(ids), token_of);
    } else if (unknown_ != kNone && !(fuses_unknown_ && !ids.empty() && ids.back() == unknown_)) {
      ids.push_back(unknown_);
    }
  }
  return ids;
}

const BytePairs::Merge* BytePairs::find_merge(Token left, Token right) const {
  const auto merge = merges_.find(pair_key(left, right));
  return merge != merges_.end() ? &merge->second : nullptr;
}

// The symbols form a linked list, and a heap gives the best pair, so a word of n bytes takes n log n.
void BytePairs::encode(std::string_view word, std::vector<Token>& ids) const {
  const Token whole = whole_words_ ? find(word) : kNone;
  if (whole != kNone && !is_control_[whole]) return ids.push_back(whole);
  struct Symbol {
    Token id;
    size_t previous;
    size_t next;
  };
  // An empty symbol at each end spares the loop its edge cases.
  std::vector<Symbol> symbols{{kNone, 0, 1}};
  const auto add_symbol = [&](Token id) { symbols.push_back({id, symbols.size() - 1, symbols.size() + 1}); };
  for (const Token id : first_symbols(word)) add_symbol(id);
  add_symbol(kNone);

  using Candidate = std::pair<int32_t, size_t>;  // rank, left symbol
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto merge_at = [&](size_t left) { return find_merge(symbols[left].id, symbols[symbols[left].next].id); };
  const auto consider = [&](size_t left) {
    if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
  };
  for (size_t left = 1; left + 2 < symbols.size(); ++left) consider(left);
  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;  // One of the two has merged since.
    Symbol& right = symbols[symbols[left].next];
    right.id = kNone;
    symbols[left].id = merge->result;
    symbols[left].next = right.next;
    symbols[right.next].previous = left;
    consider(symbols[left].previous);
    consider(left);
  }
  for (const Symbol& symbol : symbols) {
    if (symbol.id != kNone) ids.push_back(symbol.id);
  }
}

}  // namespace frit::llm
