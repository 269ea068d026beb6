#include "llm/text/unigram.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "io/utf8.hpp"

namespace frit::llm {

Unigram::Unigram(const Vocabulary& vocabulary) : scores_(vocabulary.scores), unknown_(vocabulary.unknown) {
  constexpr double kUnknownPenalty = 10;  // SentencePiece's.
  byte_tokens_.fill(kNone);
  for (const Token id : vocabulary.text_tokens()) {
    const Vocabulary::Entry& token = vocabulary.tokens[id];
    tokens_.insert(token.spelling, id);
    if (const std::optional<uint8_t> byte = token.fallback_byte()) byte_tokens_[*byte] = id;
    if (!token.is_added()) unknown_score_ = std::min(unknown_score_, scores_[id]);
  }
  unknown_score_ -= kUnknownPenalty;
}

// Viterbi's algorithm. Of two ways with equal scores, the one whose last token is longer wins.
void Unigram::encode(std::string_view word, std::vector<Token>& ids) const {
  struct Way {
    double score = 0;
    /// Of its last token. 0 until a way is found.
    size_t length = 0;
    Token id = kNone;
  };
  std::vector<Way> best(word.size() + 1);  // By where they end.
  for (size_t at = 0; at < word.size();) {
    const size_t character = io::first_character(word.substr(at)).length;
    const auto offer = [&](size_t length, Token id, double score) {
      Way& way = best[at + length];
      if (way.length == 0 || best[at].score + score > way.score) way = {best[at].score + score, length, id};
    };
    bool is_known = false;
    tokens_.for_each_prefix(word.substr(at), [&](size_t length, Token id) {
      offer(length, id, scores_[id]);
      is_known |= length == character;
    });
    if (!is_known) offer(character, kNone, unknown_score_);
    at += character;
  }
  std::vector<TextRange> parts;  // From the last to the first.
  for (size_t end = word.size(); end > 0; end -= best[end].length) {
    if (parts.empty() || best[end].id != kNone || best[parts.back().end].id != kNone) parts.push_back({end, end});
    parts.back().begin = end - best[end].length;
  }
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    if (const Token id = best[part->end].id; id != kNone) {
      ids.push_back(id);
    } else {
      encode_unknown(part->of(word), ids);
    }
  }
}

void Unigram::encode_unknown(std::string_view run, std::vector<Token>& ids) const {
  const auto token_of = [this](char byte) { return byte_tokens_[static_cast<uint8_t>(byte)]; };
  if (std::ranges::all_of(run, [&](char byte) { return token_of(byte) != kNone; })) {
    for (const char byte : run) ids.push_back(token_of(byte));
    return;
  }
  require(unknown_.has_value(), "the tokenizer has no token for U+{:04X}, and no unk_id",
          static_cast<uint32_t>(io::first_character(run).code));
  ids.push_back(*unknown_);
}

}  // namespace frit::llm
