#include "llm/text/tokenizer_classes.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "llm/loading/family.hpp"
#include "llm/text/tokenizer_stages.hpp"

namespace frit::llm {
namespace {

using io::get;
using io::get_list;
using io::Json;
using io::member;

/// The class that AutoTokenizer picks, in lower case and without "Tokenizer" and "Fast".
std::string tokenizer_class(const Json& settings, const Json& config, TokenizerModel model) {
  const auto model_type = get<std::string>(config, "model_type", "");
  const Family::TokenizerClass own = tokenizer_class_of(model_type);
  std::string name = own.name;
  if (!own.is_forced)
    name = get<std::string>(settings, "tokenizer_class", get<std::string>(config, "tokenizer_class", name));
  // The classes of encoders are named after their model types.
  if (name.empty() && (model != TokenizerModel::byte_pairs || model_type == "roberta"))
    name = replace_all(model_type, "-", "");
  return lower_case(replace_all(replace_all(name, "Fast", ""), "Tokenizer", ""));
}

bool has_prefix_space(const Vocabulary& vocabulary) {
  return std::ranges::count(vocabulary.normalizer, NormalizerStep::prepend_mark()) > 0 ||
         prepend_scheme_of(vocabulary.pre_tokenizer) != PrependScheme::never;
}

Json metaspace_stage(PrependScheme scheme, bool splits) {
  return {{"type", "Metaspace"}, {"replacement", kSpaceMark}, {"prepend_scheme", name_of(scheme)}, {"split", splits}};
}

void rebuild_sentencepiece(const Json& settings, Vocabulary& vocabulary) {
  const bool wants_prefix = get<bool>(settings, "add_prefix_space", has_prefix_space(vocabulary));
  const PrependScheme scheme = get<bool>(settings, "legacy", false) ? PrependScheme::always : PrependScheme::first;
  set_stages({{"normalizer", nullptr},
              {"pre_tokenizer", metaspace_stage(wants_prefix ? scheme : PrependScheme::never, false)}},
             vocabulary);
  vocabulary.strips_first_space = wants_prefix;
}

void rebuild_byte_level(const Json& settings, Vocabulary& vocabulary) {
  const bool has_prefix = has_prefix_space(vocabulary);
  if (get<bool>(settings, "add_prefix_space", has_prefix) == has_prefix) return;
  const PreTokenizer& steps = vocabulary.pre_tokenizer;
  require(steps.size() == (has_prefix ? 2 : 1) && steps.back().pattern == Pattern(kByteLevelWords),
          "add_prefix_space is supported only with a pre-tokenizer that is ByteLevel alone");
  set_stages({{"pre_tokenizer", {{"type", "ByteLevel"}, {"add_prefix_space", !has_prefix}}}}, vocabulary);
}

void rebuild_word_pieces(const Json& settings, Vocabulary& vocabulary) {
  Json normalizer = vocabulary.stages["normalizer"];
  if (member(normalizer, "type") != "BertNormalizer") normalizer = {{"type", "BertNormalizer"}};
  for (const auto& [setting, key] : {std::pair{"do_lower_case", "lowercase"},
                                     {"strip_accents", "strip_accents"},
                                     {"tokenize_chinese_chars", "handle_chinese_chars"}}) {
    if (settings.contains(setting)) normalizer[key] = settings[setting];
  }
  set_stages({{"normalizer", normalizer}, {"pre_tokenizer", {{"type", "BertPreTokenizer"}}}}, vocabulary);
}

/// Of the file's normalizers, only the charsmap is kept.
void rebuild_unigram(bool wants_prefix, Vocabulary& vocabulary) {
  const Json& given = vocabulary.stages["normalizer"];
  Json::array_t normalizers = get_list(given, "normalizers");
  normalizers.push_back(given);
  const auto charsmap =
      std::ranges::find_if(normalizers, [](const Json& stage) { return member(stage, "type") == "Precompiled"; });
  const Json metaspace = metaspace_stage(wants_prefix ? PrependScheme::always : PrependScheme::never, true);
  const Json cuts = Json::array({{{"type", "WhitespaceSplit"}}, metaspace});
  set_stages({{"normalizer", charsmap != normalizers.end() ? *charsmap : Json()},
              {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", cuts}}},
              {"decoder", metaspace}},
             vocabulary);
}

/// transformers would add the sentinels that tokenizer.json lacks.
void require_sentinels(const Json& settings, const Vocabulary& vocabulary) {
  const auto wanted = get<int64_t>(settings, "extra_ids", 0);
  const auto present = std::ranges::count_if(vocabulary.tokens, [](const Vocabulary::Entry& token) {
    return token.is_added() && token.spelling.starts_with("<extra_id_");
  });
  require(wanted <= present, "extra_ids is {}, but only {} of them are added tokens", wanted, present);
}

}  // namespace

void apply_tokenizer_class(const io::Json& settings, const io::Json& config, Vocabulary& vocabulary) {
  const std::string name = tokenizer_class(settings, config, vocabulary.model);
  const auto is_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  switch (vocabulary.model) {
    case TokenizerModel::byte_pairs:
      if (name == "llama" && !vocabulary.byte_level) rebuild_sentencepiece(settings, vocabulary);
      if (is_any({"gpt2", "qwen2", "qwen3_5", "roberta"}) && vocabulary.byte_level)
        rebuild_byte_level(settings, vocabulary);
      break;
    case TokenizerModel::word_pieces:
      if (is_any({"bert", "distilbert", "electra", "mpnet"})) rebuild_word_pieces(settings, vocabulary);
      break;
    case TokenizerModel::unigram:
      if (name == "t5") {
        require_sentinels(settings, vocabulary);
        rebuild_unigram(true, vocabulary);
      }
      if (name == "xlmroberta") rebuild_unigram(get<bool>(settings, "add_prefix_space", true), vocabulary);
      break;
  }
}

}  // namespace frit::llm
