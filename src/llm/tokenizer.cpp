#include "core/fail.hpp"
#include "io/utf8.hpp"
#include "llm/tokenizer_state.hpp"

namespace frit {
namespace {

constexpr int64_t kMaxTokens = int64_t{1} << 24;

std::string& piece_slot(std::vector<std::string>& pieces, int64_t id) {
  require(id >= 0 && id < kMaxTokens, "a token has id {}, expected 0 to {}", id, kMaxTokens - 1);
  if (id >= std::ssize(pieces)) pieces.resize(id + 1);
  return pieces[id];
}

const TokenizerState::Added* longest_added(const TokenizerState& state, std::string_view text, bool parse_special) {
  const TokenizerState::Added* longest = nullptr;
  for (const TokenizerState::Added& token : state.added[static_cast<uint8_t>(text[0])]) {
    if ((token.is_control && !parse_special) || !text.starts_with(token.text)) continue;
    if (longest == nullptr || token.text.size() > longest->text.size()) longest = &token;
  }
  return longest;
}

void encode_plain(const TokenizerState& state, std::string_view text, std::vector<Token>& ids) {
  std::vector<std::string_view> words{text};
  for (const llm::Splitter& splitter : state.splitters) words = splitter.split(words);
  for (const std::string_view word : words) state.pairs.encode(word, ids);
}

}  // namespace

void TokenizerState::add_spelled(std::string_view spelling, int64_t id) {
  piece_slot(pieces, id) = llm::unspell(spelling).value_or(std::string(spelling));
  pairs.add_token(spelling, static_cast<Token>(id));
}

void TokenizerState::add_verbatim(const std::string& text, int64_t id, bool is_control) {
  io::require_utf8(text);
  piece_slot(pieces, id) = text;
  if (!text.empty()) added[static_cast<uint8_t>(text[0])].push_back({text, static_cast<Token>(id), is_control});
}

std::optional<Token> TokenizerState::find_added(std::string_view text) const {
  const Added* token = text.empty() ? nullptr : longest_added(*this, text, true);
  return token != nullptr && token->text == text ? std::optional(token->id) : std::nullopt;
}

void TokenizerState::encode(std::string_view text, bool parse_special, std::vector<Token>& ids) const {
  size_t plain_from = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const Added* token = longest_added(*this, text.substr(at), parse_special);
    if (token == nullptr) continue;
    encode_plain(*this, text.substr(plain_from, at - plain_from), ids);
    ids.push_back(token->id);
    plain_from = at + token->text.size();
    at = plain_from - 1;
  }
  encode_plain(*this, text.substr(plain_from), ids);
}

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  io::require_utf8(text);
  std::vector<Token> ids;
  if (options.add_special && state_->wants_begin && state_->begin) ids.push_back(*state_->begin);
  state_->encode(text, options.parse_special, ids);
  return ids;
}

std::string Tokenizer::decode(std::span<const Token> ids) const {
  std::string bytes;
  for (const Token id : ids) {
    require(id >= 0 && id < size(), "token {} is out of range for a vocabulary of {}", id, size());
    bytes += state_->pieces[id];
  }
  return io::take_characters(bytes, true);
}

int64_t Tokenizer::size() const { return std::ssize(state_->pieces); }

}  // namespace frit
