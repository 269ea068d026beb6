// The stages of encoding, in the order of the `tokenizers` package: added tokens, the normalizer, normalized added
// tokens, the pre-tokenizer, the model and the post-processor.
#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "io/utf8.hpp"
#include "llm/loading/source.hpp"
#include "llm/text/tokenizer_state.hpp"

namespace frit {
namespace {

using llm::TextRange;

decltype(TokenizerState::model) make_tokenizer_model(const llm::Vocabulary& vocabulary) {
  if (vocabulary.model == llm::TokenizerModel::word_pieces) return llm::WordPieces(vocabulary);
  if (vocabulary.model == llm::TokenizerModel::unigram) return llm::Unigram(vocabulary);
  return llm::BytePairs(vocabulary);
}

/// As it is matched and decoded.
std::string final_spelling(const llm::Vocabulary& vocabulary, Token id, llm::Matcher& matcher) {
  const llm::Vocabulary::Entry& token = vocabulary.tokens[id];
  if (!token.is_added()) return token.spelling;
  io::require_utf8(token.spelling);
  return token.is_normalized ? normalize(vocabulary.normalizer, {token.spelling}, matcher).text : token.spelling;
}

/// A stretch of `text`, with the parts of the literal ranges that lie in it.
llm::NormalizedText cut_out(std::string_view text, TextRange stretch, std::span<const TextRange> literal) {
  llm::NormalizedText result{.text = std::string(stretch.of(text)), .keeps_start = stretch.begin == 0};
  const auto inside = [&](size_t offset) { return std::clamp(offset, stretch.begin, stretch.end) - stretch.begin; };
  for (const TextRange& range : literal) {
    if (range.begin >= stretch.end) break;
    result.literal.push_back({inside(range.begin), inside(range.end)});
  }
  return result;
}

}  // namespace

TokenizerState::TokenizerState(llm::Vocabulary read)
    : vocabulary(std::move(read)), model(make_tokenizer_model(vocabulary)) {
  vocabulary.merges = {};
  llm::Matcher matcher;
  for (Token id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    llm::Vocabulary::Entry token = vocabulary.tokens[id];
    token.spelling = final_spelling(vocabulary, id, matcher);
    if (token.is_added() && !token.spelling.empty())
      (token.is_normalized ? normalized_tokens : raw_tokens).add(id, token);
    const bool is_unused = token.kind == llm::TokenKind::unused;
    pieces.push_back(is_unused ? "" : vocabulary.decoder.piece(token.spelling, token.is_added()));
  }
}

std::string_view TokenizerState::piece(Token id) const {
  require(id >= 0, "token {} is out of range, expected 0 or more", id);
  return id < std::ssize(pieces) ? pieces[id] : std::string_view();
}

void TokenizerState::encode(std::string_view text, std::span<const TextRange> literal, std::vector<Token>& ids) const {
  llm::Matcher matcher;
  const llm::TakeWord encode_word = [&](std::string_view word) {
    std::visit([&](const auto& kind) { kind.encode(word, ids); }, model);
  };
  raw_tokens.split(text, literal, ids, [&](TextRange stretch) {
    while (!literal.empty() && literal.front().end <= stretch.begin) literal = literal.subspan(1);
    const llm::NormalizedText normalized = normalize(vocabulary.normalizer, cut_out(text, stretch, literal), matcher);
    normalized_tokens.split(normalized.text, normalized.literal, ids, [&](TextRange part) {
      const bool is_first = normalized.keeps_start && part.begin == 0;
      cut_into_words(vocabulary.pre_tokenizer, part.of(normalized.text), is_first, matcher, encode_word);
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
  const llm::Vocabulary& vocabulary = state_->vocabulary;
  std::string bytes;
  bool is_first = true;
  for (const Token id : ids) {
    const std::string_view piece = state_->piece(id);
    if (piece.empty()) continue;
    if (std::exchange(is_first, false)) {
      llm::Matcher matcher;
      bytes =
          vocabulary.decoder.first_piece(final_spelling(vocabulary, id, matcher), piece, vocabulary.strips_first_space);
    } else {
      bytes += piece;
    }
  }
  return vocabulary.decoder.finish(io::take_characters(bytes, true));
}

std::string_view Tokenizer::token_bytes(Token id) const { return state_->piece(id); }

int64_t Tokenizer::size() const { return std::ssize(state_->pieces); }

}  // namespace frit
