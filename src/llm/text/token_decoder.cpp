#include "llm/text/token_decoder.hpp"

#include <optional>

#include "llm/text/byte_spelling.hpp"
#include "llm/text/normalize.hpp"

namespace frit::llm {
namespace {

std::string clean_up_spaces(std::string text) {
  for (const std::string_view from : {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"})
    text = replace_all(text, from, strip_end(from.substr(1)));
  return text;
}

std::string clean_up_token(const TokenDecoder& decoder, std::string token) {
  return decoder.cleans_tokens ? replace_all(clean_up_spaces(std::move(token)), " do not", " don't") : token;
}

}  // namespace

std::string TokenDecoder::piece(std::string_view spelling, bool is_added) const {
  if (kind == Kind::byte_level) return (is_added ? std::nullopt : unspell(spelling)).value_or(std::string(spelling));
  if (kind == Kind::word_piece) {
    const bool continues = spelling.starts_with(prefix);
    return clean_up_token(*this,
                          std::string(continues ? "" : " ").append(spelling.substr(continues ? prefix.size() : 0)));
  }
  const std::optional<uint8_t> byte = kind == Kind::byte_fallback ? spelled_byte(spelling) : std::nullopt;
  return byte ? std::string(1, static_cast<char>(*byte)) : replace_all(spelling, kSpaceMark, " ");
}

std::string TokenDecoder::first_piece(std::string_view spelling, std::string_view piece, bool strips_space) const {
  if (kind == Kind::word_piece) return clean_up_token(*this, std::string(spelling));
  if (kind == Kind::metaspace && strips_space) return replace_all(spelling, kSpaceMark, "");
  return std::string(piece.substr(strips_space && piece.starts_with(' ') ? 1 : 0));
}

std::string TokenDecoder::finish(std::string text) const {
  if (cleans_text) return clean_up_spaces(std::move(text));
  return text;
}

}  // namespace frit::llm
