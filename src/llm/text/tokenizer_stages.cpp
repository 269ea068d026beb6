#include "llm/text/tokenizer_stages.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/fail.hpp"
#include "llm/text/byte_spelling.hpp"
#include "llm/text/charsmap.hpp"

namespace frit::llm {
namespace {

using io::get;
using io::get_list;
using io::Json;
using io::member;
using io::value_as;

/// One normalizer, pre-tokenizer, post-processor or decoder.
struct Stage {
  const Json& settings;
  std::string type;
  /// As in "normalizer 'NFC'".
  std::string label;

  void allow(std::initializer_list<std::string_view> keys) const { require_known_keys(settings, label, keys); }
  void allow_byte_level() const { allow({"add_prefix_space", "trim_offsets", "use_regex"}); }
  bool flag(std::string_view key, bool usual) const { return get<bool>(settings, key, usual); }

  /// Text that it puts into a text.
  std::string inserted(std::string_view key) const {
    constexpr size_t kLongestInserted = 256;
    auto text = get<std::string>(settings, key);
    require(text.size() <= kLongestInserted, "{} has a {} above the limit of {} bytes", label, key, kLongestInserted);
    return text;
  }

  Pattern pattern() const {
    const Json& given = member(settings, "pattern");
    require(given.is_object() && given.size() == 1, "{} needs a pattern, which is a String or a Regex", label);
    if (given.contains("String")) return Pattern::literal(get<std::string>(given, "String"));
    return Pattern(get<std::string>(given, "Regex"));
  }
};

/// The stages of a part of the file, with every Sequence opened.
std::vector<Stage> stages_of(const Json& part, std::string_view role, std::string_view list) {
  if (part.is_null()) return {};
  const auto type = value_as<std::string>(member(part, "type"), fmt::format("the {}'s type", role));
  const Stage whole{part, type, fmt::format("{} '{}'", role, type)};
  if (type != "Sequence") return {whole};
  whole.allow({list});
  std::vector<Stage> stages;
  for (const Json& inner : get_list(part, list)) {
    for (Stage& stage : stages_of(inner, role, list)) stages.push_back(std::move(stage));
  }
  constexpr size_t kMostStages = 16;
  require(stages.size() <= kMostStages, "there are more {}s than the limit of {}", role, kMostStages);
  return stages;
}

Normalizer normalizer_steps(const Stage& stage) {
  using enum NormalizerStep::Kind;
  static const std::map<std::string, Normalizer> plain{
      {"NFC", {{nfc}}},
      {"NFD", {{nfd}}},
      {"NFKC", {{nfkc}}},
      {"NFKD", {{nfkd}}},
      {"Lowercase", {{lowercase}}},
      {"StripAccents", {{replace, "", Pattern(R"(\p{M})")}}},
      {"Nmt",
       {{replace, "", Pattern(R"([\x01-\x08\v\x0e-\x1f\x7f\u008f\u009f])")},
        {replace, " ", Pattern(R"([\t\n\f\r\u1680\u200b-\u200f\u2028\u2029\u2581\ufeff\ufffd])")}}}};
  if (plain.contains(stage.type)) {
    stage.allow({});
    return plain.at(stage.type);
  }
  if (stage.type == "Prepend") {
    stage.allow({"prepend"});
    return {{prepend, stage.inserted("prepend")}};
  }
  if (stage.type == "Replace") {
    stage.allow({"pattern", "content"});
    return {{replace, stage.inserted("content"), stage.pattern()}};
  }
  if (stage.type == "Strip") {
    stage.allow({"strip_left", "strip_right"});
    Normalizer steps;
    if (get<bool>(stage.settings, "strip_left")) steps.push_back({strip_start});
    if (get<bool>(stage.settings, "strip_right")) steps.push_back({strip_end});
    return steps;
  }
  if (stage.type == "Precompiled") {
    stage.allow({"precompiled_charsmap"});
    const std::string bytes =
        from_base64(get<std::string>(stage.settings, "precompiled_charsmap"), "precompiled_charsmap");
    check_charsmap(bytes);
    return {{charsmap, bytes}};
  }
  require(stage.type == "BertNormalizer", "{} is not supported", stage.label);
  stage.allow({"clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
  return bert_normalizer({.clean_text = stage.flag("clean_text", true),
                          .handle_chinese_chars = stage.flag("handle_chinese_chars", true),
                          .strip_accents = stage.flag("strip_accents", stage.flag("lowercase", true)),
                          .lowercase = stage.flag("lowercase", true)});
}

/// For the pre-tokenizer and the decoder.
PrependScheme metaspace_scheme(const Stage& stage) {
  stage.allow({"replacement", "str_rep", "prepend_scheme", "add_prefix_space", "split"});
  require(get<std::string>(stage.settings, "replacement") == kSpaceMark, "{} needs the replacement '{}'", stage.label,
          kSpaceMark);
  const char* usual = stage.flag("add_prefix_space", true) ? "always" : "never";
  return prepend_scheme_called(get<std::string>(stage.settings, "prepend_scheme", usual));
}

PreTokenizerStep split_step(const Stage& stage) {
  using enum SplitBehavior;
  const auto split = [](std::string_view regex, SplitBehavior behavior) {
    return PreTokenizerStep::split(Pattern(regex), behavior);
  };
  if (stage.type == "Split") {
    stage.allow({"pattern", "behavior", "invert"});
    return PreTokenizerStep::split(stage.pattern(), split_behavior_called(get<std::string>(stage.settings, "behavior")),
                                   stage.flag("invert", false));
  }
  if (stage.type == "Digits") {
    stage.allow({"individual_digits"});
    return split(stage.flag("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)", isolated);
  }
  if (stage.type == "Punctuation") {
    stage.allow({"behavior"});
    return split(kPunctuation, split_behavior_called(get<std::string>(stage.settings, "behavior", "Isolated")));
  }
  if (stage.type == "CharDelimiterSplit") {
    stage.allow({"delimiter"});
    return PreTokenizerStep::split(Pattern::literal(get<std::string>(stage.settings, "delimiter")), removed);
  }
  require(stage.type == "Whitespace" || stage.type == "WhitespaceSplit", "{} is not supported", stage.label);
  stage.allow({});
  if (stage.type == "WhitespaceSplit") return split(R"(\s+)", removed);
  // This one comes from Rust's regex crate, in which the two joiners are word characters.
  return PreTokenizerStep::split(Pattern(R"([\w\u200c\u200d]+|[^\w\u200c\u200d\s]+)"), removed, true);
}

void read_pre_tokenizer(const std::vector<Stage>& stages, Vocabulary& vocabulary) {
  using enum PreTokenizerStep::Kind;
  PreTokenizer steps;
  std::string rewriter;
  for (const Stage& stage : stages) {
    if (stage.type == "Metaspace" || stage.type == "ByteLevel") {
      require(rewriter.empty(), "{} is not supported after {}", stage.label, rewriter);
      rewriter = stage.type;
    }
    if (stage.type == "Metaspace") {
      steps.push_back({metaspace, metaspace_scheme(stage)});
      if (stage.flag("split", true))
        steps.push_back(PreTokenizerStep::split(Pattern(kSpaceMark), SplitBehavior::merged_with_next));
    } else if (stage.type == "ByteLevel") {
      stage.allow_byte_level();
      if (stage.flag("add_prefix_space", true)) steps.push_back({prefix, PrependScheme::always});
      if (stage.flag("use_regex", true)) steps.push_back(PreTokenizerStep::split(Pattern(kByteLevelWords)));
      if (&stage != &stages.back()) steps.push_back({spell_bytes});
    } else if (stage.type == "BertPreTokenizer") {
      stage.allow({});
      for (PreTokenizerStep& step : bert_pre_tokenizer()) steps.push_back(std::move(step));
    } else {
      steps.push_back(split_step(stage));
    }
  }
  vocabulary.pre_tokenizer = std::move(steps);
  vocabulary.byte_level = rewriter == "ByteLevel";
}

void add_to_side(const Stage& stage, const Json& id, const Vocabulary& vocabulary, std::vector<Token>& side) {
  constexpr size_t kMostTokens = 256;
  const std::optional<Token> token = vocabulary.token_from(id);
  if (!token) fail(ErrorKind::value, "{} adds the id {}, which no token has", stage.label, io::to_text(id));
  require(side.size() < kMostTokens, "{} adds more tokens than the limit of {}", stage.label, kMostTokens);
  side.push_back(*token);
}

PairFormat pair_format_of(const Json& single, const Json& pair) {
  if (!single.is_array() || single.size() != 3 || !single[1].contains("Sequence")) return PairFormat::other;
  const auto second = [](int type) { return Json{{"Sequence", {{"id", "B"}, {"type_id", type}}}}; };
  const Json& separator = single[2];
  if (pair == Json::array({single[0], single[1], separator, separator, second(0), separator}))
    return PairFormat::roberta;
  const Json last{{"SpecialToken", {{"id", member(member(separator, "SpecialToken"), "id")}, {"type_id", 1}}}};
  return pair == Json::array({single[0], single[1], separator, second(1), last}) ? PairFormat::bert : PairFormat::other;
}

void read_template(const Stage& stage, Vocabulary& vocabulary) {
  stage.allow({"single", "pair", "special_tokens"});
  int texts = 0;
  for (const Json& part : get_list(stage.settings, "single")) {
    require_known_keys(part, stage.label, {"Sequence", "SpecialToken"});
    if (part.contains("Sequence")) {
      ++texts;
      continue;
    }
    const auto name = get<std::string>(member(part, "SpecialToken"), "id");
    const Json& special = member(member(stage.settings, "special_tokens"), name);
    require_known_keys(special, fmt::format("the post-processor's token '{}'", name), {"id", "ids", "tokens"});
    for (const Json& id : get_list(special, "ids"))
      add_to_side(stage, id, vocabulary, texts == 0 ? vocabulary.opening : vocabulary.closing);
  }
  require(texts == 1, "{} has the text {} times, expected once", stage.label, texts);
  if (vocabulary.closing.size() == 1)
    vocabulary.pair_format = pair_format_of(member(stage.settings, "single"), member(stage.settings, "pair"));
}

void read_cls_and_sep(const Stage& stage, Vocabulary& vocabulary) {
  stage.allow({"cls", "sep", "trim_offsets", "add_prefix_space"});  // The last two change only offsets.
  for (const auto& [key, side] : {std::pair{"cls", &vocabulary.opening}, {"sep", &vocabulary.closing}}) {
    const Json::array_t& token = get_list(stage.settings, key);
    require(token.size() == 2, "{} needs a spelling and an id as its {}", stage.label, key);
    add_to_side(stage, token[1], vocabulary, *side);
  }
  vocabulary.pair_format = stage.type == "BertProcessing" ? PairFormat::bert : PairFormat::roberta;
}

void read_sentencepiece_decoder(const std::vector<Stage>& stages, Vocabulary& vocabulary) {
  static const Json usual = Json::array({{{"type", "Replace"}, {"pattern", {{"String", kSpaceMark}}}, {"content", " "}},
                                         {{"type", "ByteFallback"}},
                                         {{"type", "Fuse"}},
                                         {{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}}});
  constexpr std::string_view kExpected = "SentencePiece's Replace and ByteFallback, and then its Fuse and Strip";
  for (size_t i = 0; i < stages.size(); ++i) {
    require(i < usual.size() && stages[i].settings == usual[i], "{} is not supported as {}, only {}", stages[i].label,
            io::to_text(stages[i].settings), kExpected);
  }
  vocabulary.decoder.kind = stages.size() > 1 ? TokenDecoder::Kind::byte_fallback : TokenDecoder::Kind::metaspace;
  vocabulary.strips_first_space = stages.size() == usual.size();
}

void read_decoder(const std::vector<Stage>& stages, Vocabulary& vocabulary) {
  using enum TokenDecoder::Kind;
  require(!stages.empty(), "the tokenizer has no decoder");
  const Stage& stage = stages.front();
  require((stage.type == "ByteLevel") == vocabulary.byte_level, "{} is not supported {} a ByteLevel pre-tokenizer",
          stage.label, vocabulary.byte_level ? "with" : "without");
  if (stage.type == "ByteLevel") {
    stage.allow_byte_level();
    vocabulary.decoder.kind = byte_level;
  } else if (stage.type == "Metaspace") {
    vocabulary.decoder.kind = metaspace;
    vocabulary.strips_first_space = metaspace_scheme(stage) != PrependScheme::never;
  } else if (stage.type == "WordPiece") {
    stage.allow({"prefix", "cleanup"});
    vocabulary.decoder.kind = word_piece;
    vocabulary.decoder.prefix = get<std::string>(stage.settings, "prefix");
    vocabulary.decoder.cleans_tokens = get<bool>(stage.settings, "cleanup");
    vocabulary.strips_first_space = true;
  } else {
    return read_sentencepiece_decoder(stages, vocabulary);
  }
  require(stages.size() == 1, "{} is not supported after {}", stages.back().label, stage.type);
}

}  // namespace

void require_known_keys(const io::Json& part, std::string_view what, std::initializer_list<std::string_view> known) {
  require(part.is_object(), "{} is missing, or is not an object", what);
  for (const auto& item : part.items()) {
    require(item.key() == "type" || std::ranges::count(known, item.key()) > 0,
            "{} has the key '{}', which is not supported", what, item.key());
  }
}

void set_stages(const io::Json& stages, Vocabulary& vocabulary) {
  const auto take = [&](const char* key) -> const Json& { return vocabulary.stages[key] = stages[key]; };
  if (stages.contains("normalizer")) {
    vocabulary.normalizer.clear();
    for (const Stage& stage : stages_of(take("normalizer"), "normalizer", "normalizers")) {
      for (NormalizerStep& step : normalizer_steps(stage)) vocabulary.normalizer.push_back(std::move(step));
    }
  }
  if (stages.contains("pre_tokenizer"))
    read_pre_tokenizer(stages_of(take("pre_tokenizer"), "pre-tokenizer", "pretokenizers"), vocabulary);
  if (stages.contains("decoder")) read_decoder(stages_of(take("decoder"), "decoder", "decoders"), vocabulary);
}

void read_post_processor(const io::Json& part, Vocabulary& vocabulary) {
  bool adds_tokens = false;
  for (const Stage& stage : stages_of(part, "post-processor", "processors")) {
    if (stage.type == "ByteLevel") {  // It changes only offsets.
      stage.allow_byte_level();
      continue;
    }
    require(!std::exchange(adds_tokens, true), "{} is not supported after another that adds tokens", stage.label);
    if (stage.type == "TemplateProcessing") {
      read_template(stage, vocabulary);
    } else {
      require(stage.type == "BertProcessing" || stage.type == "RobertaProcessing", "{} is not supported", stage.label);
      read_cls_and_sep(stage, vocabulary);
    }
  }
}

}  // namespace frit::llm
