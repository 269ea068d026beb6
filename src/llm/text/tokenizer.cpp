// The stages of encoding, in the order of the `tokenizers` package: added tokens, the normalizer, normalized added
// tokens, the pre-tokenizer, the model and the post-processor.
#include <algorithm>

#include "core/fail.hpp"
#include "io/utf8.hpp"
#include "llm/loading/source.hpp"
#include "llm/text/tokenizer_state.hpp"

namespace frit {
namespace {

using llm::kSpaceMark;
using llm::TextRange;

std::string bytes_of(const llm::Vocabulary::Entry& token, bool byte_level) {
  if (token.kind == llm::TokenKind::unused) return "";
  if (const auto byte = llm::fallback_byte(token)) return {static_cast<char>(*byte)};
  if (!byte_level) return llm::replace_all(token.spelling, kSpaceMark, " ");
  return token.is_added() ? token.spelling : llm::unspell(token.spelling).value_or(token.spelling);
}

struct NormalizedText {
  std::string text;
  std::vector<TextRange> literal;
};

/// Each literal range is normalized by itself, so it is still known afterwards and cannot combine with its neighbours.
NormalizedText normalize_stretch(const llm::Normalizer& normalizer, std::string_view text, TextRange stretch,
                                 std::span<const TextRange> literal) {
  NormalizedText result;
  const auto append_up_to = [&](size_t end) {
    end = std::clamp(end, stretch.begin, stretch.end);
    normalizer.append(TextRange{stretch.begin, end}.of(text), result.text);
    stretch.begin = end;
    return result.text.size();
  };
  for (const TextRange& range : literal) {
    if (range.begin >= stretch.end) break;
    const size_t begin = append_up_to(range.begin);
    result.literal.push_back({begin, append_up_to(range.end)});
  }
  append_up_to(stretch.end);
  return result;
}

void encode_words(const TokenizerState& state, std::string_view normalized, bool is_first, std::vector<Token>& ids) {
  using enum llm::PrependScheme;
  const llm::PreTokenizer& rules = state.vocabulary.pre_tokenizer;
  const std::string_view space = rules.metaspace ? kSpaceMark : " ";
  std::string text = rules.metaspace ? llm::replace_all(normalized, " ", space) : std::string(normalized);
  if ((rules.prepend == always || (rules.prepend == first && is_first)) && !text.starts_with(space))
    text.insert(0, space);
  std::vector<std::string_view> words{text};
  for (const llm::Splitter& splitter : state.splitters) words = splitter.split(words);
  for (const std::string_view word : words) state.pairs.encode(word, ids);
}

}  // namespace

TokenizerState::TokenizerState(llm::Vocabulary read) : vocabulary(std::move(read)), pairs(vocabulary) {
  vocabulary.merges = {};
  for (const std::string_view pattern : vocabulary.pre_tokenizer.patterns) splitters.emplace_back(pattern);
  for (Token id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    llm::Vocabulary::Entry token = vocabulary.tokens[id];
    if (token.is_added() && !token.spelling.empty()) {
      io::require_utf8(token.spelling);
      if (token.is_normalized) token.spelling = vocabulary.normalizer(token.spelling);
      (token.is_normalized ? normalized_tokens : raw_tokens).add(id, token);
    }
    pieces.push_back(bytes_of(token, vocabulary.byte_level));
  }
}

std::optional<Token> TokenizerState::find_added(std::string_view spelling) const {
  const std::optional<Token> raw = raw_tokens.find(spelling);
  return raw ? raw : normalized_tokens.find(vocabulary.normalizer(spelling));
}

std::string_view TokenizerState::piece(Token id) const {
  require(id >= 0, "token {} is out of range, expected 0 or more", id);
  return id < std::ssize(pieces) ? pieces[id] : std::string_view();
}

void TokenizerState::encode(std::string_view text, std::span<const TextRange> literal, std::vector<Token>& ids) const {
  raw_tokens.split(text, literal, ids, [&](TextRange stretch) {
    while (!literal.empty() && literal.front().end <= stretch.begin) literal = literal.subspan(1);
    const NormalizedText normalized = normalize_stretch(vocabulary.normalizer, text, stretch, literal);
    normalized_tokens.split(normalized.text, normalized.literal, ids, [&](TextRange part) {
      encode_words(*this, part.of(normalized.text), stretch.begin == 0 && part.begin == 0, ids);
    });
  });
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
  const llm::Vocabulary& vocabulary = state_->vocabulary;
  std::vector<Token> ids;
  if (options.add_special) ids = vocabulary.opening;
  const TextRange literal{0, options.parse_special ? 0 : text.size()};
  state_->encode(text, {&literal, 1}, ids);
  if (options.add_special) ids.insert(ids.end(), vocabulary.closing.begin(), vocabulary.closing.end());
  return ids;
}

std::string Tokenizer::decode(std::span<const Token> ids) const {
  std::string bytes;
  for (const Token id : ids) bytes += state_->piece(id);
  if (state_->vocabulary.strips_first_space && bytes.starts_with(' ')) bytes.erase(0, 1);
  return io::take_characters(bytes, true);
}

std::string_view Tokenizer::token_bytes(Token id) const { return state_->piece(id); }

int64_t Tokenizer::size() const { return std::ssize(state_->pieces); }

}  // namespace frit
