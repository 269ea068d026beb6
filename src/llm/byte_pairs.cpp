#include "llm/byte_pairs.hpp"

#include <queue>

#include "core/fail.hpp"
#include "io/utf8.hpp"

namespace frit::llm {
namespace {

constexpr int kUnprintableBytes = 68;

/// For each character of the spelling, its byte or -1. Printable Latin-1 spells itself; the rest follow from U+0100.
constexpr auto kSpelledBytes = [] {
  std::array<int16_t, 256 + kUnprintableBytes> bytes{};
  bytes.fill(-1);
  int spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[printable ? byte : spare++] = static_cast<int16_t>(byte);
  }
  return bytes;
}();

}  // namespace

std::optional<std::string> unspell(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const io::Character character = io::first_character(spelling);
    const bool known = character.form == io::Character::Form::valid && character.code < kSpelledBytes.size();
    if (!known || kSpelledBytes[character.code] < 0) return std::nullopt;
    bytes += static_cast<char>(kSpelledBytes[character.code]);
    spelling.remove_prefix(character.length);
  }
  return bytes;
}

void BytePairs::add_token(std::string_view spelling, Token id) {
  const std::optional<std::string> bytes = unspell(spelling);
  if (!bytes) return;
  by_bytes_[*bytes] = id;
  if (bytes->size() == 1) byte_tokens_[static_cast<uint8_t>((*bytes)[0])] = id;
}

void BytePairs::add_merge(std::string_view left, std::string_view right) {
  const auto id = [&](std::string_view spelling) {
    const std::optional<std::string> bytes = unspell(spelling);
    const auto token = bytes ? by_bytes_.find(*bytes) : by_bytes_.end();
    require(token != by_bytes_.end(), "the merge '{} {}' needs a token that is not in the vocabulary", left, right);
    return token->second;
  };
  merges_[pair_key(id(left), id(right))] = {next_rank_++, id(std::string(left).append(right))};
}

void BytePairs::add_merge(std::string_view pair) {
  const size_t space = pair.find(' ');
  require(space != std::string_view::npos, "the merge '{}' is not two tokens", pair);
  add_merge(pair.substr(0, space), pair.substr(space + 1));
}

const BytePairs::Merge* BytePairs::find_merge(Token left, Token right) const {
  const auto merge = merges_.find(pair_key(left, right));
  return merge != merges_.end() ? &merge->second : nullptr;
}

// The symbols form a linked list, and a heap gives the best pair, so a word of n bytes takes n log n.
void BytePairs::encode(std::string_view word, std::vector<Token>& ids) const {
  if (const auto whole = whole_words_ ? by_bytes_.find(std::string(word)) : by_bytes_.end(); whole != by_bytes_.end()) {
    return ids.push_back(whole->second);
  }
  struct Symbol {
    Token id;
    size_t previous;
    size_t next;
  };
  // An empty symbol at each end spares the loop its edge cases.
  std::vector<Symbol> symbols{{kNone, 0, 1}};
  const auto add_symbol = [&](Token id) { symbols.push_back({id, symbols.size() - 1, symbols.size() + 1}); };
  for (const char byte : word) {
    if (const Token id = byte_tokens_[static_cast<uint8_t>(byte)]; id != kNone) add_symbol(id);
  }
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
