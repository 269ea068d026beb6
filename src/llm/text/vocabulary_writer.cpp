#include "llm/text/vocabulary_writer.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/fail.hpp"
#include "llm/text/byte_pairs.hpp"
#include "llm/text/gguf_vocabulary.hpp"

namespace frit::llm {
namespace {

void write_tokens(const Vocabulary& vocabulary, io::GgufWriter& out) {
  std::vector<std::string> spellings;
  std::vector<int32_t> kinds;
  for (const Vocabulary::Entry& token : vocabulary.tokens) {
    spellings.push_back(token.spelling.empty() ? padding_spelling(spellings.size()) : token.spelling);
    kinds.push_back(static_cast<int32_t>(token.kind));
  }
  out.set("tokenizer.ggml.tokens", spellings);
  out.set("tokenizer.ggml.token_type", kinds);
  for (const auto& [key, flag] : kTokenFlagKeys) {
    std::vector<Token> ids;
    for (Token id = 0; id < std::ssize(vocabulary.tokens); ++id) {
      if (vocabulary.tokens[id].*flag) ids.push_back(id);
    }
    if (!ids.empty()) out.set(key, ids);
  }
}

void write_prepend_scheme(const Vocabulary& vocabulary, io::GgufWriter& out) {
  out.set("tokenizer.frit.prepend_scheme", std::string(name_of(vocabulary.pre_tokenizer.prepend)));
}

void write_byte_level(const Vocabulary& vocabulary, io::GgufWriter& out) {
  const NamedPreTokenizer* named = nullptr;
  for (const NamedPreTokenizer& each : named_pre_tokenizers()) {
    const bool fits_better = named == nullptr || each.whole_words == vocabulary.whole_words;
    if (each.patterns == vocabulary.pre_tokenizer.patterns && fits_better) named = &each;
  }
  if (named == nullptr) fail(ErrorKind::value, "GGUF has no name for this pre-tokenizer");
  std::vector<std::string> merges;
  for (const auto& [left, right] : vocabulary.merges) merges.push_back(fmt::format("{} {}", left, right));
  out.set("tokenizer.ggml.model", std::string("gpt2"));
  out.set("tokenizer.ggml.pre", std::string(named->names[0]));
  out.set("tokenizer.ggml.merges", merges);
  if (named->whole_words != vocabulary.whole_words) out.set("tokenizer.frit.ignore_merges", vocabulary.whole_words);
  if (vocabulary.pre_tokenizer.prepend != PrependScheme::never) write_prepend_scheme(vocabulary, out);
}

/// GGUF orders SentencePiece's merges by the score of what they make, so the first merge to make a token sets that.
std::vector<float> scores_from_merges(const Vocabulary& vocabulary) {
  std::unordered_map<std::string, size_t> ranks;
  for (const auto& [left, right] : vocabulary.merges) ranks.try_emplace(left + right, ranks.size());
  std::vector<float> scores;
  for (const Vocabulary::Entry& token : vocabulary.tokens) {
    scores.push_back(-static_cast<float>(ranks.contains(token.spelling) ? ranks[token.spelling] : ranks.size()));
  }
  return scores;
}

void write_sentencepiece(const Vocabulary& vocabulary, io::GgufWriter& out) {
  const Normalizer& normalizer = vocabulary.normalizer;
  const PreTokenizer& pre_tokenizer = vocabulary.pre_tokenizer;
  require(pre_tokenizer.patterns.empty() && !vocabulary.whole_words,
          "GGUF cannot express this SentencePiece tokenizer's splitting");
  // With both, the order shows only round a token that is matched between them.
  const bool marks_twice = pre_tokenizer.metaspace && (normalizer.marks_spaces || normalizer.prepends_mark);
  require(!marks_twice || std::ranges::none_of(vocabulary.tokens, &Vocabulary::Entry::is_normalized),
          "GGUF cannot express normalized added tokens with both a normalizer and Metaspace");
  const bool has_prefix = normalizer.prepends_mark || pre_tokenizer.prepend != PrependScheme::never;
  out.set("tokenizer.ggml.model", std::string("llama"));
  out.set("tokenizer.ggml.scores", scores_from_merges(vocabulary));
  out.set("tokenizer.ggml.add_space_prefix", has_prefix);
  if (pre_tokenizer.metaspace && !normalizer.prepends_mark) write_prepend_scheme(vocabulary, out);
  if (vocabulary.strips_first_space != has_prefix) out.set("tokenizer.frit.strip_first_space", !has_prefix);
  if (vocabulary.unknown) out.set("tokenizer.ggml.unknown_token_id", static_cast<uint32_t>(*vocabulary.unknown));
}

void write_special_ids(const Vocabulary& vocabulary, io::GgufWriter& out) {
  std::unordered_set<Token> seen;
  std::vector<Token> ends;
  std::ranges::copy_if(vocabulary.ends, std::back_inserter(ends), [&](Token id) { return seen.insert(id).second; });
  const std::vector<Token>& opening = vocabulary.opening;
  const std::vector<Token>& closing = vocabulary.closing;
  require(opening.empty() || (opening.size() == 1 && opening[0] == vocabulary.begin),
          "GGUF cannot express a post-processor that puts anything but the bos_token before a text");
  require(closing.empty() || (closing.size() == 1 && !ends.empty() && closing[0] == ends[0]),
          "GGUF cannot express a post-processor that puts anything but the eos_token after a text");
  if (vocabulary.begin) out.set("tokenizer.ggml.bos_token_id", static_cast<uint32_t>(*vocabulary.begin));
  out.set("tokenizer.ggml.add_bos_token", !opening.empty());
  out.set("tokenizer.ggml.add_eos_token", !closing.empty());
  // llama.cpp has room for three ends. The whole list goes under the key that Ollama uses.
  constexpr std::array kKeys{"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                             "tokenizer.ggml.eom_token_id"};
  for (size_t i = 0; i < std::min(kKeys.size(), ends.size()); ++i) out.set(kKeys[i], static_cast<uint32_t>(ends[i]));
  if (ends.size() > 1) out.set("tokenizer.ggml.eos_token_ids", ends);
}

void write_chat_keys(const Vocabulary& vocabulary, io::GgufWriter& out) {
  std::vector<std::string> others;
  for (const auto& [name, text] : vocabulary.chat_templates) {
    out.set(name == "default" ? "tokenizer.chat_template" : std::string(kNamedTemplatePrefix) + name, text);
    if (name != "default") others.push_back(name);
  }
  if (!others.empty()) out.set("tokenizer.chat_templates", others);
  std::map<std::string, std::string> named = vocabulary.named_tokens;
  for (const char* name : {"bos_token", "eos_token"}) named.try_emplace(name);
  for (const auto& [name, spelling] : named) out.set(std::string(kNamedTokenPrefix) + name, spelling);
}

}  // namespace

void write_vocabulary(Vocabulary vocabulary, int64_t rows, io::GgufWriter& out) {
  require(std::ssize(vocabulary.tokens) <= rows, "the tokenizer has {} tokens, but the model only {}",
          vocabulary.tokens.size(), rows);
  const bool keeps_unknown = !vocabulary.unknown || (!vocabulary.byte_level && vocabulary.fuses_unknown);
  require(keeps_unknown || BytePairs(vocabulary).has_every_byte(), "GGUF cannot express this tokenizer's unk_token");
  vocabulary.tokens.resize(rows);
  write_tokens(vocabulary, out);
  if (vocabulary.byte_level) {
    write_byte_level(vocabulary, out);
  } else {
    write_sentencepiece(vocabulary, out);
  }
  out.set("tokenizer.ggml.normalizer.nfc", vocabulary.normalizer.nfc);
  write_special_ids(vocabulary, out);
  write_chat_keys(vocabulary, out);
}

}  // namespace frit::llm
