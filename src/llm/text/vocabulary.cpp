#include "llm/text/vocabulary.hpp"

#include <unordered_set>

#include "core/fail.hpp"
#include "llm/loading/source.hpp"
#include "llm/text/byte_spelling.hpp"
#include "llm/text/gguf_vocabulary.hpp"
#include "llm/text/tekken.hpp"
#include "llm/text/tokenizer_config.hpp"

namespace frit::llm {

std::optional<uint8_t> Vocabulary::Entry::fallback_byte() const {
  return kind == TokenKind::byte ? spelled_byte(spelling) : std::nullopt;
}

Vocabulary Vocabulary::read(Source& source) {
  if (source.gguf() != nullptr) return read_gguf_vocabulary(source.gguf()->header().metadata);
  Json file = source.json(source.tokenizer_name());
  const bool from_tekken = is_tekken(file);
  TokenizerJson tokenizer = from_tekken ? read_tekken(file) : TokenizerJson(std::move(file));
  apply_tokenizer_config(source, from_tekken ? tekken_settings(tokenizer) : Json(), tokenizer);
  return std::move(tokenizer.vocabulary);
}

std::vector<Token> Vocabulary::text_tokens() const {
  constexpr size_t kLongestToken = 1024;          // With this limit, encoding takes linear time.
  std::unordered_set<std::string_view> controls;  // A Unigram vocabulary may list a spelling twice.
  for (const Entry& token : tokens) {
    if (token.is_control()) controls.insert(token.spelling);
  }
  std::vector<Token> ids;
  for (Token id = 0; id < std::ssize(tokens); ++id) {
    const Entry& token = tokens[id];
    if (!token.is_in_model || token.kind == TokenKind::unused || controls.contains(token.spelling)) continue;
    require(token.spelling.size() <= kLongestToken, "token {} is longer than the limit of {} bytes", id, kLongestToken);
    ids.push_back(id);
  }
  return ids;
}

std::optional<Token> Vocabulary::token_from(const Json& id) const {
  const int64_t number = id.is_null() ? -1 : io::value_as<int64_t>(id, "a special token's id");
  if (number < 0 || number >= std::ssize(tokens)) return std::nullopt;
  return static_cast<Token>(number);
}

void Vocabulary::add_ends(const Json& ids) {
  for (const Json& id : ids) {  // Iterating a number gives that number.
    if (const std::optional<Token> token = token_from(id)) ends.push_back(*token);
  }
}

void Vocabulary::name_begin_and_end() {
  if (begin) named_tokens["bos_token"] = tokens[*begin].spelling;
  if (!ends.empty()) named_tokens["eos_token"] = tokens[ends.front()].spelling;
}

void Vocabulary::add_merges(const Json::array_t& listed) {
  for (const Json& merge : listed) {
    if (merge.is_array() && merge.size() == 2) {
      merges.emplace_back(io::value_as<std::string>(merge[0], "a merge"),
                          io::value_as<std::string>(merge[1], "a merge"));
      continue;
    }
    const auto pair = io::value_as<std::string>(merge, "a merge");
    const size_t space = pair.find(' ');
    require(space != std::string::npos, "the merge '{}' is not two tokens", pair);
    merges.emplace_back(pair.substr(0, space), pair.substr(space + 1));
  }
}

}  // namespace frit::llm
