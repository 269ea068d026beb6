#include "core/fail.hpp"
#include "io/utf8.hpp"
#include "llm/loading/source.hpp"
#include "llm/text/normalize.hpp"
#include "llm/text/tokenizer_state.hpp"

namespace frit {
namespace {

using llm::SpacePrefix;
using llm::TokenKind;

/// With this limit, matching added tokens takes linear time.
constexpr size_t kLongestAdded = 256;

uint64_t edge(uint32_t node, char byte) { return uint64_t{node} << 8 | static_cast<uint8_t>(byte); }

bool is_added(TokenKind kind) {
  return kind == TokenKind::control || kind == TokenKind::user_defined || kind == TokenKind::unknown;
}

std::string bytes_of(const llm::Vocabulary::Entry& token, bool byte_level) {
  if (const auto byte = llm::fallback_byte(token)) return {static_cast<char>(*byte)};
  if (!byte_level) return llm::replace_all(token.spelling, llm::kSpaceMark, " ");
  return is_added(token.kind) ? token.spelling : llm::unspell(token.spelling).value_or(token.spelling);
}

/// A control token counts only if it is no longer than `control_room`.
std::optional<Token> longest_added(const TokenizerState& state, std::string_view text, size_t control_room) {
  std::optional<Token> longest;
  uint32_t node = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto next = state.added_edges.find(edge(node, text[at]));
    if (next == state.added_edges.end()) break;
    node = next->second;
    const std::optional<Token> token = state.added_ends[node];
    if (token && (at < control_room || state.vocabulary.tokens[*token].kind == TokenKind::user_defined))
      longest = token;
  }
  return longest;
}

void encode_plain(const TokenizerState& state, std::string_view plain, bool at_start, std::vector<Token>& ids) {
  if (plain.empty()) return;
  const llm::Vocabulary& vocabulary = state.vocabulary;
  std::string text = vocabulary.words.nfc ? llm::to_nfc(plain) : std::string(plain);
  if (!vocabulary.byte_level) {
    text = llm::replace_all(text, " ", llm::kSpaceMark);
    const SpacePrefix rule = vocabulary.space_prefix;
    const bool if_unspaced =
        rule == SpacePrefix::unless_spaced || (rule == SpacePrefix::at_start_unless_spaced && at_start);
    if (rule == SpacePrefix::always || (if_unspaced && !text.starts_with(llm::kSpaceMark)))
      text.insert(0, llm::kSpaceMark);
  }
  std::vector<std::string_view> words{text};
  for (const llm::Splitter& splitter : state.splitters) words = splitter.split(words);
  for (const std::string_view word : words) state.pairs.encode(word, ids);
}

}  // namespace

TokenizerState::TokenizerState(llm::Vocabulary read) : vocabulary(std::move(read)), pairs(vocabulary) {
  vocabulary.merges = {};
  for (const std::string_view pattern : vocabulary.words.patterns) splitters.emplace_back(pattern);
  for (const llm::Vocabulary::Entry& token : vocabulary.tokens) {
    pieces.push_back(bytes_of(token, vocabulary.byte_level));
    if (!is_added(token.kind) || token.spelling.empty()) continue;
    io::require_utf8(token.spelling);
    require(token.spelling.size() <= kLongestAdded, "an added token is longer than the limit of {} bytes",
            kLongestAdded);
    uint32_t node = 0;
    for (const char byte : token.spelling) {
      node = added_edges.try_emplace(edge(node, byte), added_ends.size()).first->second;
      if (node == added_ends.size()) added_ends.emplace_back();
    }
    added_ends[node] = static_cast<Token>(pieces.size() - 1);
  }
}

std::optional<Token> TokenizerState::find_added(std::string_view text) const {
  const std::optional<Token> token = longest_added(*this, text, text.size());
  return token && vocabulary.tokens[*token].spelling == text ? token : std::nullopt;
}

void TokenizerState::encode(std::string_view text, std::span<const Range> literal, std::vector<Token>& ids) const {
  size_t plain_from = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    while (!literal.empty() && literal.front().second <= at) literal = literal.subspan(1);
    const size_t room = literal.empty() ? text.size() : std::max(literal.front().first, at) - at;
    const std::optional<Token> id = longest_added(*this, text.substr(at), room);
    if (!id) continue;
    const llm::Vocabulary::Entry& token = vocabulary.tokens[*id];
    const std::string_view before = text.substr(plain_from, at - plain_from);
    const std::string_view after = text.substr(at + token.spelling.size());
    encode_plain(*this, token.strips_left ? llm::strip_end(before) : before, plain_from == 0, ids);
    ids.push_back(*id);
    plain_from = text.size() - (token.strips_right ? llm::strip_start(after) : after).size();
    at = plain_from - 1;
  }
  encode_plain(*this, text.substr(plain_from), plain_from == 0, ids);
}

Tokenizer read_tokenizer(llm::Source& source) {
  return with_subject(source.name(),
                      [&] { return Tokenizer(std::make_shared<TokenizerState>(llm::Vocabulary::read(source))); });
}

Tokenizer Tokenizer::load(const std::string& source, const Progress& progress) {
  llm::Source opened(source, progress);
  return read_tokenizer(opened);
}

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  io::require_utf8(text);
  std::vector<Token> ids;
  const std::optional<Token> begin = state_->vocabulary.begin;
  if (options.add_special && state_->vocabulary.wants_begin && begin) ids.push_back(*begin);
  const TokenizerState::Range whole{0, options.parse_special ? 0 : text.size()};
  state_->encode(text, {&whole, 1}, ids);
  return ids;
}

std::string Tokenizer::decode(std::span<const Token> ids) const {
  std::string bytes;
  for (const Token id : ids) {
    require(id >= 0 && id < size(), "token {} is out of range for a vocabulary of {}", id, size());
    bytes += state_->pieces[id];
  }
  if (state_->vocabulary.space_prefix != SpacePrefix::never && bytes.starts_with(' ')) bytes.erase(0, 1);
  return io::take_characters(bytes, true);
}

int64_t Tokenizer::size() const { return std::ssize(state_->pieces); }

}  // namespace frit
