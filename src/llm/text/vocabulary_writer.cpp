#include "llm/text/vocabulary_writer.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/fail.hpp"
#include "llm/text/byte_pairs.hpp"
#include "llm/text/gguf_vocabulary.hpp"
#include "llm/text/pre_tokenizer_names.hpp"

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

void write_prepend_scheme(PrependScheme scheme, io::GgufWriter& out) {
  out.set("tokenizer.frit.prepend_scheme", std::string(name_of(scheme)));
}

void write_unknown(const Vocabulary& vocabulary, io::GgufWriter& out) {
  if (vocabulary.unknown) out.set("tokenizer.ggml.unknown_token_id", static_cast<uint32_t>(*vocabulary.unknown));
}

/// Removes the first step if it is `step`.
template <class Step>
bool take_step(std::vector<Step>& steps, const Step& step) {
  if (steps.empty() || steps.front() != step) return false;
  steps.erase(steps.begin());
  return true;
}

void write_byte_level(const Vocabulary& vocabulary, io::GgufWriter& out) {
  PreTokenizer steps = vocabulary.pre_tokenizer;
  if (take_step(steps, {PreTokenizerStep::Kind::prefix, PrependScheme::always}))
    write_prepend_scheme(PrependScheme::always, out);
  const NamedPreTokenizer* named =
      vocabulary.normalizer.empty() ? find_pre_tokenizer_name(steps, vocabulary.whole_words) : nullptr;
  if (named == nullptr) out.set(kStagesKey, io::to_text(vocabulary.stages));
  std::vector<std::string> merges;
  for (const auto& [left, right] : vocabulary.merges) merges.push_back(fmt::format("{} {}", left, right));
  out.set("tokenizer.ggml.model", std::string("gpt2"));
  out.set("tokenizer.ggml.pre", std::string(named != nullptr ? named->first_name() : kUnnamedPreTokenizer));
  out.set("tokenizer.ggml.merges", merges);
  if ((named != nullptr && named->has(NamedPreTokenizer::whole_words)) != vocabulary.whole_words)
    out.set("tokenizer.frit.ignore_merges", vocabulary.whole_words);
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
  Normalizer normalizer = vocabulary.normalizer;
  bool prepends_mark = take_step(normalizer, NormalizerStep::prepend_mark());
  const bool marks_spaces = take_step(normalizer, NormalizerStep::mark_spaces());
  prepends_mark = prepends_mark || take_step(normalizer, NormalizerStep::prepend_mark());
  PreTokenizer steps = vocabulary.pre_tokenizer;
  const PrependScheme scheme = prepend_scheme_of(steps);
  const bool has_metaspace = take_step(steps, {PreTokenizerStep::Kind::metaspace, scheme});
  if (marks_spaces)  // No space is left to cut at.
    take_step(steps, PreTokenizerStep::split(Pattern(" "), SplitBehavior::merged_with_previous));
  require(normalizer.empty() && (marks_spaces || has_metaspace),
          "GGUF cannot express this SentencePiece tokenizer's normalizer");
  require(steps.empty() && !vocabulary.whole_words, "GGUF cannot express this SentencePiece tokenizer's splitting");
  require(vocabulary.decoder.kind == TokenDecoder::Kind::byte_fallback,
          "GGUF cannot express this SentencePiece tokenizer's decoder");
  // With both, the order shows only round a token that is matched between them.
  const bool marks_twice = has_metaspace && (marks_spaces || prepends_mark);
  require(!marks_twice || std::ranges::none_of(vocabulary.tokens, &Vocabulary::Entry::is_normalized),
          "GGUF cannot express normalized added tokens with both a normalizer and Metaspace");
  const bool has_prefix = prepends_mark || scheme != PrependScheme::never;
  out.set("tokenizer.ggml.model", std::string("llama"));
  out.set("tokenizer.ggml.scores", scores_from_merges(vocabulary));
  out.set("tokenizer.ggml.add_space_prefix", has_prefix);
  if (has_metaspace && !prepends_mark) write_prepend_scheme(scheme, out);
  if (vocabulary.strips_first_space != has_prefix) out.set("tokenizer.frit.strip_first_space", !has_prefix);
  write_unknown(vocabulary, out);
}

void write_word_pieces(Vocabulary& vocabulary, io::GgufWriter& out) {
  using enum NormalizerStep::Kind;
  const BertOptions options{
      .strip_accents = std::ranges::count(vocabulary.normalizer, nfd, &NormalizerStep::kind) > 0,
      .lowercase = std::ranges::count(vocabulary.normalizer, lowercase, &NormalizerStep::kind) > 0};
  require(vocabulary.normalizer == bert_normalizer(options) && vocabulary.pre_tokenizer == bert_pre_tokenizer(),
          "GGUF cannot express WordPiece without the usual BertNormalizer and BertPreTokenizer");
  const Vocabulary usual;
  require(vocabulary.subword_prefix == usual.subword_prefix && vocabulary.longest_word == usual.longest_word,
          "GGUF cannot express this continuing_subword_prefix or max_input_chars_per_word");
  require(vocabulary.opening.size() == 1 && vocabulary.closing.size() == 1,
          "GGUF cannot express WordPiece without one token before a text and one after it");
  vocabulary.begin = vocabulary.opening[0];
  vocabulary.ends.insert(vocabulary.ends.begin(), vocabulary.closing[0]);
  for (Vocabulary::Entry& token : vocabulary.tokens) {
    if (token.is_control() || token.kind == TokenKind::unused) continue;
    const bool continues = token.spelling.starts_with(usual.subword_prefix);
    token.spelling.replace(0, continues ? usual.subword_prefix.size() : 0, continues ? "" : kSpaceMark);
    require(!continues || !(token.spelling.empty() || token.spelling.starts_with(kSpaceMark)),
            "GGUF cannot express the token '{}{}'", usual.subword_prefix, token.spelling);
  }
  out.set("tokenizer.ggml.model", std::string("bert"));
  out.set("tokenizer.ggml.normalizer.lowercase", options.lowercase);
  out.set("tokenizer.ggml.normalizer.strip_accents", options.strip_accents);
  out.set("tokenizer.ggml.seperator_token_id", static_cast<uint32_t>(vocabulary.closing[0]));
}

/// llama.cpp's keys are SentencePiece's settings, which tokenizer.json renders in several ways that differ in white
/// space.
void write_unigram(const Vocabulary& vocabulary, io::GgufWriter& out) {
  using enum NormalizerStep::Kind;
  const auto has_cut = [&](auto wanted, auto field) {
    return std::ranges::count(vocabulary.pre_tokenizer, wanted, field) > 0;
  };
  require(has_cut(PreTokenizerStep::Kind::metaspace, &PreTokenizerStep::kind),
          "GGUF cannot express Unigram without Metaspace");
  bool merges_spaces = has_cut(SplitBehavior::removed, &PreTokenizerStep::behavior);
  for (const NormalizerStep& step : vocabulary.normalizer) {
    if (step.kind == charsmap && &step == vocabulary.normalizer.data()) {
      out.set("tokenizer.ggml.precompiled_charsmap", std::vector<uint8_t>(step.content.begin(), step.content.end()));
      continue;
    }
    require(step.kind == strip_start || step.kind == strip_end || step.pattern == Pattern(" {2,}"),
            "GGUF cannot express this Unigram tokenizer's normalizer");
    merges_spaces = true;
  }
  std::vector<double> scores = vocabulary.scores;
  scores.resize(vocabulary.tokens.size());
  const std::vector<float> rounded(scores.begin(), scores.end());
  out.set("tokenizer.ggml.model", std::string("t5"));
  out.set("tokenizer.ggml.scores", rounded);
  if (!std::ranges::equal(scores, rounded)) out.set("tokenizer.frit.scores", scores);
  out.set("tokenizer.ggml.add_space_prefix", prepend_scheme_of(vocabulary.pre_tokenizer) != PrependScheme::never);
  out.set("tokenizer.ggml.remove_extra_whitespaces", merges_spaces);
}

void write_byte_pairs(const Vocabulary& vocabulary, io::GgufWriter& out) {
  const bool keeps_unknown = !vocabulary.unknown || (!vocabulary.byte_level && vocabulary.fuses_unknown);
  require(keeps_unknown || BytePairs(vocabulary).has_every_byte(), "GGUF cannot express this tokenizer's unk_token");
  if (vocabulary.byte_level) return write_byte_level(vocabulary, out);
  write_sentencepiece(vocabulary, out);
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
  // A text model may lack the added tokens for images that its tokenizer ends with.
  const auto is_spare = [&](Token id) {
    return vocabulary.tokens[id].is_added() && id != vocabulary.begin && std::ranges::count(vocabulary.ends, id) == 0;
  };
  while (std::ssize(vocabulary.tokens) > rows && is_spare(static_cast<Token>(vocabulary.tokens.size() - 1)))
    vocabulary.tokens.pop_back();
  require(std::ssize(vocabulary.tokens) <= rows, "the tokenizer has {} tokens, but the model only {}",
          vocabulary.tokens.size(), rows);
  vocabulary.tokens.resize(rows);
  // The rest of the normalizer is left for the kind of model to express.
  out.set("tokenizer.ggml.normalizer.nfc", take_step(vocabulary.normalizer, {NormalizerStep::Kind::nfc}));
  if (vocabulary.model == TokenizerModel::byte_pairs) {
    write_byte_pairs(vocabulary, out);
  } else {
    if (vocabulary.model == TokenizerModel::word_pieces) write_word_pieces(vocabulary, out);
    if (vocabulary.model == TokenizerModel::unigram) write_unigram(vocabulary, out);
    write_unknown(vocabulary, out);
    out.set("tokenizer.ggml.clean_spaces", vocabulary.decoder.cleans_text);
    out.set(kStagesKey, io::to_text(vocabulary.stages));
  }
  write_tokens(vocabulary, out);
  write_special_ids(vocabulary, out);
  write_chat_keys(vocabulary, out);
}

}  // namespace frit::llm
