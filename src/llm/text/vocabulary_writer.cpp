#include "llm/text/vocabulary_writer.hpp"

#include <unordered_map>

#include "core/fail.hpp"

namespace frit::llm {
namespace {

void write_merges(const Vocabulary& vocabulary, io::GgufWriter& out) {
  const auto& named = named_word_rules();
  const auto rules =
      std::find_if(named.begin(), named.end(), [&](const auto& each) { return each.second == vocabulary.words; });
  require(rules != named.end(), "GGUF has no name for this pre-tokenizer");
  std::vector<std::string> merges;
  for (const auto& [left, right] : vocabulary.merges) merges.push_back(fmt::format("{} {}", left, right));
  out.set("tokenizer.ggml.pre", std::string(rules->first));
  out.set("tokenizer.ggml.merges", merges);
}

/// GGUF orders SentencePiece's merges by the score of what they make, so the first merge to make a token sets that.
void write_scores(const Vocabulary& vocabulary, const std::vector<std::string>& spellings, io::GgufWriter& out) {
  require(vocabulary.words == WordRules(), "GGUF cannot express this SentencePiece tokenizer's splitting");
  std::unordered_map<std::string, size_t> ranks;
  for (const auto& [left, right] : vocabulary.merges) ranks.try_emplace(left + right, ranks.size());
  std::vector<float> scores;
  scores.reserve(spellings.size());
  for (const std::string& spelling : spellings) {
    scores.push_back(-static_cast<float>(ranks.contains(spelling) ? ranks[spelling] : ranks.size()));
  }
  const SpacePrefix prefix = vocabulary.space_prefix;
  out.set("tokenizer.ggml.scores", scores);
  out.set("tokenizer.ggml.add_space_prefix", prefix != SpacePrefix::never);
  if (prefix == SpacePrefix::never || prefix == SpacePrefix::always) return;
  out.set("tokenizer.frit.prepend_scheme", std::string(prefix == SpacePrefix::unless_spaced ? "always" : "first"));
}

}  // namespace

void write_vocabulary(Vocabulary vocabulary, int64_t rows, io::GgufWriter& out) {
  require(std::ssize(vocabulary.tokens) <= rows, "the tokenizer has {} tokens, but the model only {}",
          vocabulary.tokens.size(), rows);
  vocabulary.tokens.resize(rows);
  std::vector<std::string> spellings;
  std::vector<int32_t> kinds;
  for (const Vocabulary::Entry& token : vocabulary.tokens) {
    require(!token.strips_left && !token.strips_right, "GGUF cannot express that '{}' strips white space",
            token.spelling);
    spellings.push_back(token.spelling.empty() ? fmt::format("[PAD{}]", spellings.size()) : token.spelling);
    kinds.push_back(static_cast<int32_t>(token.kind));
  }
  out.set("tokenizer.ggml.model", std::string(vocabulary.byte_level ? "gpt2" : "llama"));
  out.set("tokenizer.ggml.tokens", spellings);
  out.set("tokenizer.ggml.token_type", kinds);
  vocabulary.byte_level ? write_merges(vocabulary, out) : write_scores(vocabulary, spellings, out);
  if (vocabulary.begin) out.set("tokenizer.ggml.bos_token_id", static_cast<uint32_t>(*vocabulary.begin));
  out.set("tokenizer.ggml.add_bos_token", vocabulary.wants_begin);
  for (const char* key :
       {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"}) {
    if (vocabulary.ends.empty()) break;
    const Token end = vocabulary.ends[0];
    out.set(key, static_cast<uint32_t>(end));
    std::erase(vocabulary.ends, end);
  }
  if (!vocabulary.chat_template.empty()) out.set("tokenizer.chat_template", vocabulary.chat_template);
}

}  // namespace frit::llm
