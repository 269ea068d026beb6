#include "llm/text/tokenizer_json.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "llm/text/byte_pairs.hpp"
#include "llm/text/splitter.hpp"

namespace frit::llm {
namespace {

using io::get;
using io::get_list;
using io::Json;
using io::member;
using io::value_as;

void require_known_keys(const Json& part, std::string_view what, std::initializer_list<std::string_view> known) {
  require(part.is_object(), "{} is missing, or is not an object", what);
  for (const auto& item : part.items()) {
    require(item.key() == "type" || std::ranges::count(known, item.key()) > 0,
            "{} has the key '{}', which is not supported", what, item.key());
  }
}

/// One normalizer, pre-tokenizer, post-processor or decoder.
struct Stage {
  const Json& settings;
  std::string type;
  /// As in "normalizer 'NFC'".
  std::string label;

  void allow(std::initializer_list<std::string_view> keys) const { require_known_keys(settings, label, keys); }
  void allow_byte_level() const { allow({"add_prefix_space", "trim_offsets", "use_regex"}); }

  bool replaces(std::string_view from, std::string_view to) const {
    if (type != "Replace") return false;
    allow({"pattern", "content"});
    return member(settings, "pattern") == Json{{"String", from}} && get<std::string>(settings, "content") == to;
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
  return stages;
}

Normalizer read_normalizer(const std::vector<Stage>& stages) {
  Normalizer normalizer;
  for (const Stage& stage : stages) {
    if (stage.type == "NFC") {
      stage.allow({});
      normalizer.nfc = true;
    } else if (stage.type == "Prepend" && !normalizer.prepends_mark &&
               get<std::string>(stage.settings, "prepend") == kSpaceMark) {
      stage.allow({"prepend"});
      normalizer.prepends_mark = true;
    } else {
      require(stage.replaces(" ", kSpaceMark), "{} is not supported, only NFC and SentencePiece's Prepend and Replace",
              stage.label);
      normalizer.marks_spaces = true;
    }
  }
  return normalizer;
}

void set_prepend(const Stage& stage, PrependScheme scheme, PreTokenizer& pre_tokenizer) {
  require(scheme == PrependScheme::never || pre_tokenizer.patterns.empty(),
          "{} with add_prefix_space or a prepend_scheme is not supported after a split", stage.label);
  pre_tokenizer.prepend = scheme;
}

void read_metaspace(const Stage& stage, PreTokenizer& pre_tokenizer) {
  stage.allow({"replacement", "str_rep", "prepend_scheme", "add_prefix_space", "split"});
  require(get<std::string>(stage.settings, "replacement") == kSpaceMark, "{} needs the replacement '{}'", stage.label,
          kSpaceMark);
  const char* usual = get<bool>(stage.settings, "add_prefix_space", true) ? "always" : "never";
  set_prepend(stage, prepend_scheme_called(get<std::string>(stage.settings, "prepend_scheme", usual)), pre_tokenizer);
  require(!pre_tokenizer.metaspace && pre_tokenizer.patterns.empty(), "{} is supported only as the first", stage.label);
  pre_tokenizer.metaspace = true;
  if (get<bool>(stage.settings, "split", true)) pre_tokenizer.patterns.push_back(kSpaceMarkWords);
}

std::string_view read_split(const Stage& stage) {
  stage.allow({"pattern", "behavior", "invert"});
  const auto behavior = get<std::string>(stage.settings, "behavior");
  // The known patterns leave no text between their matches, so keeping only the matches is to isolate them.
  const bool keeps_matches = behavior == "Removed" && get<bool>(stage.settings, "invert", false);
  require(behavior == "Isolated" || keeps_matches, "{} with the behavior '{}' is not supported", stage.label, behavior);
  const Json& pattern = member(stage.settings, "pattern");
  for (const std::string_view known : {kGpt2Words, kLlama3Words, kQwenWords, kTekkenWords, kGpt4oWords}) {
    if (pattern == Json{{"Regex", known}}) return known;
  }
  fail(ErrorKind::value, "{} is not supported with the pattern {}", stage.label, io::to_text(pattern));
}

PreTokenizer read_pre_tokenizer(const std::vector<Stage>& stages) {
  constexpr size_t kMostStages = 8;
  require(stages.size() <= kMostStages, "there are more pre-tokenizers than the limit of {}", kMostStages);
  PreTokenizer pre_tokenizer;
  for (const Stage& stage : stages) {
    if (stage.type == "Metaspace") {
      read_metaspace(stage, pre_tokenizer);
    } else if (stage.type == "Digits") {
      stage.allow({"individual_digits"});
      pre_tokenizer.patterns.push_back(get<bool>(stage.settings, "individual_digits", false) ? kEachDigit : kDigitRuns);
    } else if (stage.type == "ByteLevel") {
      stage.allow_byte_level();
      require(&stage == &stages.back(), "{} is supported only as the last", stage.label);
      if (get<bool>(stage.settings, "add_prefix_space", true)) set_prepend(stage, PrependScheme::always, pre_tokenizer);
      if (get<bool>(stage.settings, "use_regex", true)) pre_tokenizer.patterns.push_back(kGpt2Words);
    } else {
      require(stage.type == "Split", "{} is not supported, only ByteLevel, Digits, Metaspace and Split", stage.label);
      pre_tokenizer.patterns.push_back(read_split(stage));
    }
  }
  return pre_tokenizer;
}

/// The template for a pair of texts is never used.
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
    for (const Json& id : get_list(special, "ids")) {
      constexpr size_t kMostTokens = 256;
      std::vector<Token>& side = texts == 0 ? vocabulary.opening : vocabulary.closing;
      const std::optional<Token> token = vocabulary.token_from(id);
      if (!token) fail(ErrorKind::value, "{} adds the id {}, which no token has", stage.label, io::to_text(id));
      require(side.size() < kMostTokens, "{} adds more tokens than the limit of {}", stage.label, kMostTokens);
      side.push_back(*token);
    }
  }
  require(texts == 1, "{} has the text {} times, expected once", stage.label, texts);
}

void read_post_processor(const std::vector<Stage>& stages, Vocabulary& vocabulary) {
  bool has_template = false;
  for (const Stage& stage : stages) {
    if (stage.type == "ByteLevel") {  // It changes only offsets.
      stage.allow_byte_level();
      continue;
    }
    require(stage.type == "TemplateProcessing" && !has_template,
            "{} is not supported, only ByteLevel and one TemplateProcessing", stage.label);
    read_template(stage, vocabulary);
    has_template = true;
  }
}

void require_byte_level_decoder(const std::vector<Stage>& stages) {
  require(!stages.empty(), "the tokenizer has no decoder, expected ByteLevel");
  for (const Stage& stage : stages) {
    require(stage.type == "ByteLevel" && &stage == stages.data(), "{} is not supported, only one ByteLevel",
            stage.label);
    stage.allow_byte_level();
  }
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
  require(stages.size() >= 2, "the tokenizer lacks a decoder, expected {}", kExpected);
  vocabulary.strips_first_space = stages.size() == usual.size();
}

}  // namespace

// Truncation and padding are not read. They are left over from training, and transformers turns them off too.
TokenizerJson::TokenizerJson(Json file) : file_(std::move(file)) {
  require_known_keys(file_, "tokenizer.json",
                     {"version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer", "model",
                      "post_processor", "decoder"});
  const auto version = get<std::string>(file_, "version", "1.0");
  require(version == "1.0", "version '{}' of tokenizer.json is not supported, only '1.0'", version);

  const std::vector<Stage> cuts = stages_of(member(file_, "pre_tokenizer"), "pre-tokenizer", "pretokenizers");
  vocabulary.byte_level = !cuts.empty() && cuts.back().type == "ByteLevel";
  const Json& model = member(file_, "model");
  const auto type = get<std::string>(model, "type", "BPE");
  require(type == "BPE", "tokenizer '{}' is not supported, only BPE", type);
  vocabulary.normalizer = read_normalizer(stages_of(member(file_, "normalizer"), "normalizer", "normalizers"));
  vocabulary.pre_tokenizer = read_pre_tokenizer(cuts);
  const bool marks_spaces = vocabulary.normalizer.marks_spaces || vocabulary.pre_tokenizer.metaspace;
  require(vocabulary.byte_level != marks_spaces,
          "the tokenizer needs either a ByteLevel stage or spaces marked with '{}'", kSpaceMark);
  require(marks_spaces || !vocabulary.normalizer.prepends_mark, "normalizer 'Prepend' needs marked spaces");

  read_model(model);
  for (const Json& token : get_list(file_, "added_tokens")) add(token);
  read_post_processor(stages_of(member(file_, "post_processor"), "post-processor", "processors"), vocabulary);
  const std::vector<Stage> decoders = stages_of(member(file_, "decoder"), "decoder", "decoders");
  if (vocabulary.byte_level) {
    require_byte_level_decoder(decoders);
  } else {
    read_sentencepiece_decoder(decoders, vocabulary);
  }
}

void TokenizerJson::read_model(const Json& model) {
  require_known_keys(model, "the BPE model",
                     {"vocab", "merges", "dropout", "unk_token", "fuse_unk", "byte_fallback", "ignore_merges",
                      "continuing_subword_prefix", "end_of_word_suffix"});
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    require(get<std::string>(model, affix, "").empty(), "BPE with {} is not supported", affix);
  }
  require(get<double>(model, "dropout", 0) == 0, "BPE with dropout is not supported");
  read_tokens(model);
  vocabulary.add_merges(get_list(model, "merges"));
  vocabulary.whole_words = get<bool>(model, "ignore_merges", false);
  vocabulary.fuses_unknown = get<bool>(model, "fuse_unk", false);
  if (!member(model, "unk_token").is_null()) vocabulary.unknown = find(get<std::string>(model, "unk_token"));
}

void TokenizerJson::read_tokens(const Json& model) {
  const Json& ids = member(model, "vocab");
  require(ids.is_object(), "model.vocab is missing");
  const bool has_bytes = get<bool>(model, "byte_fallback", false);
  require(vocabulary.byte_level || has_bytes, "BPE without byte_fallback or ByteLevel is not supported");
  // Ids may have gaps, but a small file must not ask for a huge table.
  constexpr int64_t kMostGaps = 1 << 16;
  const int64_t limit = std::ssize(ids) + kMostGaps;
  for (const auto& item : ids.items()) {
    const auto id = value_as<int64_t>(item.value(), "a token's id");
    require(id >= 0 && id < limit, "a token has id {}, expected 0 to {}", id, limit - 1);
    if (id >= std::ssize(vocabulary.tokens)) vocabulary.tokens.resize(id + 1);
    Vocabulary::Entry& token = vocabulary.tokens[id];
    require(token.kind == TokenKind::unused, "'{}' and '{}' both have id {}", token.spelling, item.key(), id);
    token = {item.key(), TokenKind::byte};
    if (!has_bytes || !fallback_byte(token)) token.kind = TokenKind::normal;
    require(!vocabulary.byte_level || token.kind == TokenKind::normal,
            "BPE with both byte_fallback and ByteLevel is not supported");
  }
}

std::optional<Token> TokenizerJson::find(const std::string& spelling) const {
  if (const auto added = appended_.find(spelling); added != appended_.end()) return added->second;
  return vocabulary.token_from(member(member(member(file_, "model"), "vocab"), spelling));
}

Token TokenizerJson::add(const Json& token) {
  const auto spelling = get<std::string>(token, "content");
  const std::string label = fmt::format("added token '{}'", spelling);
  require_known_keys(token, label,
                     {"__type", "id", "content", "special", "lstrip", "rstrip", "normalized", "single_word"});
  require(!spelling.empty(), "an added token is empty");
  require(!get<bool>(token, "single_word", false), "{} sets single_word, which is not supported", label);
  const std::optional<Token> known = find(spelling);
  const Token id = known.value_or(member(member(file_, "model"), "vocab").size() + appended_.size());
  if (id == std::ssize(vocabulary.tokens)) vocabulary.tokens.emplace_back();
  Vocabulary::Entry& entry = vocabulary.tokens[id];
  if (!known) {
    require(entry.kind == TokenKind::unused, "{} would get id {}, which is that of '{}'", label, id, entry.spelling);
    appended_[spelling] = id;
  }
  const bool is_special = get<bool>(token, "special", false);
  const TokenKind special =
      id == vocabulary.unknown && !vocabulary.byte_level ? TokenKind::unknown : TokenKind::control;
  entry = {.spelling = spelling,
           .kind = is_special ? special : TokenKind::user_defined,
           .strips_left = get<bool>(token, "lstrip", false),
           .strips_right = get<bool>(token, "rstrip", false),
           .is_normalized = get<bool>(token, "normalized", !is_special),
           .is_in_model = !appended_.contains(spelling)};
  return id;
}

}  // namespace frit::llm
