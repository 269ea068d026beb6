#include "llm/text/vocabulary.hpp"

#include "core/fail.hpp"
#include "llm/loading/source.hpp"
#include "llm/text/normalize.hpp"
#include "llm/text/splitter.hpp"

namespace frit::llm {
namespace {

using io::get;
using io::get_list;
using io::member;
using io::value_as;

/// An id that the vocabulary lacks stands for none.
std::optional<Token> token_from(const Vocabulary& vocabulary, const Json& id) {
  const int64_t number = id.is_null() ? -1 : value_as<int64_t>(id, "a special token's id");
  return number >= 0 && number < std::ssize(vocabulary.tokens) ? std::optional(static_cast<Token>(number))
                                                               : std::nullopt;
}

void add_ends(Vocabulary& vocabulary, const Json& ids) {
  for (const Json& id : ids) {  // Iterating a number gives that number.
    if (const std::optional<Token> token = token_from(vocabulary, id)) vocabulary.ends.push_back(*token);
  }
}

void add_merges(Vocabulary& vocabulary, const Json::array_t& merges) {
  for (const Json& merge : merges) {
    if (merge.is_array() && merge.size() == 2) {
      vocabulary.merges.emplace_back(value_as<std::string>(merge[0], "a merge"),
                                     value_as<std::string>(merge[1], "a merge"));
      continue;
    }
    const auto pair = value_as<std::string>(merge, "a merge");
    const size_t space = pair.find(' ');
    require(space != std::string::npos, "the merge '{}' is not two tokens", pair);
    vocabulary.merges.emplace_back(pair.substr(0, space), pair.substr(space + 1));
  }
}

WordRules rules_called(const std::string& name) {
  std::string known;
  for (const auto& [each, rules] : named_word_rules()) {
    if (each == name) return rules;
    known += fmt::format(" '{}'", each);
  }
  fail(ErrorKind::value, "pre-tokenizer '{}' is not supported, only{}", name, known);
}

void read_gguf(const Json& metadata, Vocabulary& vocabulary) {
  const auto key = [](const char* name) { return std::string("tokenizer.ggml.") + name; };
  const auto kind = get<std::string>(metadata, key("model"), "none");
  require(kind != "none" && kind != "no_vocab", "the file has no vocabulary, so it can only be given token ids");
  require(kind == "gpt2" || kind == "llama", "tokenizer '{}' is not supported, only 'gpt2' and 'llama'", kind);
  const Json::array_t& types = get_list(metadata, key("token_type"));
  for (const Json& token : get_list(metadata, key("tokens"))) {
    const size_t id = vocabulary.tokens.size();
    const int64_t type = id < types.size() ? value_as<int64_t>(types[id], "a token's type") : 1;
    const bool known = type >= 1 && type <= static_cast<int64_t>(TokenKind::byte);
    vocabulary.tokens.push_back({value_as<std::string>(token, "a token"), static_cast<TokenKind>(known ? type : 1)});
  }
  require(!vocabulary.tokens.empty(), "tokenizer.ggml.tokens is missing");
  vocabulary.byte_level = kind == "gpt2";
  const auto pre = vocabulary.byte_level ? get<std::string>(metadata, key("pre")) : "";
  if (vocabulary.byte_level) {
    vocabulary.words = rules_called(pre);
    add_merges(vocabulary, get_list(metadata, key("merges")));
  } else {
    for (const Json& score : get_list(metadata, key("scores"))) {
      vocabulary.scores.push_back(static_cast<float>(value_as<double>(score, "a token's score")));
    }
    require(vocabulary.scores.size() == vocabulary.tokens.size(), "there are {} scores for {} tokens",
            vocabulary.scores.size(), vocabulary.tokens.size());
    if (get<bool>(metadata, key("add_space_prefix"), true)) vocabulary.space_prefix = SpacePrefix::always;
    // The format has no key for the other two rules, so this one is frit's own.
    const auto rule = get<std::string>(metadata, "tokenizer.frit.prepend_scheme", "");
    if (!rule.empty())
      vocabulary.space_prefix = rule == "first" ? SpacePrefix::at_start_unless_spaced : SpacePrefix::unless_spaced;
  }
  vocabulary.begin = token_from(vocabulary, member(metadata, key("bos_token_id")));
  vocabulary.wants_begin = get<bool>(metadata, key("add_bos_token"), !vocabulary.byte_level || pre == "llama-bpe");
  for (const char* name : {"eos_token_id", "eot_token_id", "eom_token_id"})
    add_ends(vocabulary, member(metadata, key(name)));
  vocabulary.chat_template = get<std::string>(metadata, "tokenizer.chat_template", "");
}

class JsonReader {
 public:
  explicit JsonReader(Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  void read(Source& source) {
    const Json file = source.json("tokenizer.json");
    read_tokens(member(file, "model"), get_list(file, "added_tokens"));
    for_each_stage(member(file, "normalizer"), "normalizers", &JsonReader::read_normalizer);
    for_each_stage(member(file, "pre_tokenizer"), "pretokenizers", &JsonReader::read_pre_tokenizer);
    require(spells_bytes_ != marks_spaces_, "the tokenizer needs either a ByteLevel stage or spaces marked with '{}'",
            kSpaceMark);
    require(marks_spaces_ || vocabulary_.space_prefix == SpacePrefix::never, "normalizer Prepend needs marked spaces");
    require(spells_bytes_ || get<bool>(member(file, "model"), "byte_fallback", false),
            "BPE without byte_fallback or ByteLevel is not supported");
    vocabulary_.byte_level = spells_bytes_;
    read_settings(source);
    for_each_stage(member(file, "post_processor"), "processors", &JsonReader::read_post_processor);
  }

 private:
  using StageReader = void (JsonReader::*)(const std::string& type, const Json& stage);

  void for_each_stage(const Json& stage, const char* list, StageReader reader) {
    if (stage.is_null()) return;
    const auto type = get<std::string>(stage, "type");
    if (type != "Sequence") return (this->*reader)(type, stage);
    for (const Json& inner : get_list(stage, list)) for_each_stage(inner, list, reader);
  }

  std::optional<Token> find(const Json& token) const {
    const Json& spelling = token.is_object() ? member(token, "content") : token;
    const auto& tokens = vocabulary_.tokens;
    const auto wanted = spelling.is_string() ? spelling.get<std::string>() : "";
    const auto found =
        std::find_if(tokens.begin(), tokens.end(), [&](const auto& each) { return each.spelling == wanted; });
    return wanted.empty() || found == tokens.end() ? std::nullopt
                                                   : std::optional(static_cast<Token>(found - tokens.begin()));
  }

  void read_tokens(const Json& model, const Json::array_t& added) {
    const auto kind = get<std::string>(model, "type", "BPE");
    require(kind == "BPE", "tokenizer '{}' is not supported, only BPE", kind);
    for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      require(get<std::string>(model, affix, "").empty(), "BPE with {} is not supported", affix);
    }
    require(member(model, "vocab").is_object(), "model.vocab is missing");
    // Ids may have gaps, but a small file must not ask for a huge table.
    constexpr int64_t kMostGaps = 1 << 16;
    const int64_t limit = std::ssize(member(model, "vocab")) + std::ssize(added) + kMostGaps;
    const auto place = [&](const Json& id, Vocabulary::Entry entry) {
      const auto number = value_as<int64_t>(id, "a token's id");
      require(number >= 0 && number < limit, "a token has id {}, expected 0 to {}", number, limit - 1);
      if (number >= std::ssize(vocabulary_.tokens)) vocabulary_.tokens.resize(number + 1);
      vocabulary_.tokens[number] = std::move(entry);
    };
    const bool has_bytes = get<bool>(model, "byte_fallback", false);
    for (const auto& token : member(model, "vocab").items()) {
      const bool is_byte = has_bytes && token.key().size() == 6 && token.key().starts_with("<0x");
      place(token.value(), {token.key(), is_byte ? TokenKind::byte : TokenKind::normal});
    }
    for (const Json& token : added) {
      const auto text = get<std::string>(token, "content");
      require(!get<bool>(token, "single_word", false), "added token '{}' sets single_word, which is not supported",
              text);
      place(member(token, "id"),
            {text, get<bool>(token, "special", false) ? TokenKind::control : TokenKind::user_defined,
             get<bool>(token, "lstrip", false), get<bool>(token, "rstrip", false)});
    }
    if (const auto unknown = find(member(model, "unk_token")); unknown && has_bytes) {
      vocabulary_.tokens[*unknown].kind = TokenKind::unknown;
    }
    add_merges(vocabulary_, get_list(model, "merges"));
    vocabulary_.words.whole_words = get<bool>(model, "ignore_merges", false);
  }

  void read_normalizer(const std::string& type, const Json& stage) {
    if (type == "NFC") {
      vocabulary_.words.nfc = true;
    } else if (type == "Prepend" && get<std::string>(stage, "prepend") == kSpaceMark) {
      vocabulary_.space_prefix = SpacePrefix::always;
    } else {
      marks_spaces_ = type == "Replace" && member(member(stage, "pattern"), "String") == " " &&
                      get<std::string>(stage, "content") == kSpaceMark;
      require(marks_spaces_, "normalizer '{}' is not supported, only NFC and SentencePiece's Prepend and Replace",
              type);
    }
  }

  void read_metaspace(const Json& stage) {
    require(get<std::string>(stage, "replacement") == kSpaceMark, "pre-tokenizer 'Metaspace' needs '{}'", kSpaceMark);
    marks_spaces_ = true;
    const auto scheme =
        get<std::string>(stage, "prepend_scheme", get<bool>(stage, "add_prefix_space", true) ? "always" : "never");
    if (scheme != "never" && vocabulary_.space_prefix == SpacePrefix::never) {
      vocabulary_.space_prefix = scheme == "first" ? SpacePrefix::at_start_unless_spaced : SpacePrefix::unless_spaced;
    }
    if (get<bool>(stage, "split", true)) vocabulary_.words.patterns.push_back(kSpaceMarkWords);
  }

  void read_pre_tokenizer(const std::string& type, const Json& stage) {
    constexpr size_t kMostStages = 8;
    std::vector<std::string_view>& patterns = vocabulary_.words.patterns;
    require(!spells_bytes_ && patterns.size() < kMostStages, "pre-tokenizer '{}' is not supported at this place", type);
    if (type == "Metaspace") return read_metaspace(stage);
    if (type == "Digits")
      return patterns.push_back(get<bool>(stage, "individual_digits", false) ? kEachDigit : kDigitRuns);
    if (type == "ByteLevel") {
      require(!get<bool>(stage, "add_prefix_space", true),
              "pre-tokenizer ByteLevel with add_prefix_space is not supported");
      if (get<bool>(stage, "use_regex", true)) patterns.push_back(kGpt2Words);
      spells_bytes_ = true;
      return;
    }
    require(type == "Split", "pre-tokenizer '{}' is not supported, only ByteLevel, Digits, Metaspace and Split", type);
    const auto pattern = get<std::string>(member(stage, "pattern"), "Regex", "");
    const bool isolates = get<std::string>(stage, "behavior") == "Isolated" && !get<bool>(stage, "invert", false);
    for (const std::string_view known : {kGpt2Words, kLlama3Words, kQwenWords}) {
      if (isolates && pattern == known) return patterns.push_back(known);
    }
    fail(ErrorKind::value, "pre-tokenizer Split is supported only as Llama 3 and Qwen use it, not on {}",
         io::to_text(member(stage, "pattern")));
  }

  void read_post_processor(const std::string& type, const Json& stage) {
    if (type == "ByteLevel") return;
    require(type == "TemplateProcessing", "post-processor '{}' is not supported", type);
    const Json::array_t& parts = get_list(stage, "single");
    require(!parts.empty() && parts.size() <= 2 && parts.back().contains("Sequence"),
            "post-processor TemplateProcessing is supported only when it adds one token in front");
    if (parts.size() == 1) return;
    vocabulary_.begin = find(member(member(parts[0], "SpecialToken"), "id"));
    vocabulary_.wants_begin = true;
  }

  void read_settings(Source& source) {
    const Json settings = source.optional_json("tokenizer_config.json");
    vocabulary_.begin = find(member(settings, "bos_token"));
    if (const auto end = find(member(settings, "eos_token"))) vocabulary_.ends.push_back(*end);
    for (const char* name : {"config.json", "generation_config.json"}) {
      const Json config = source.optional_json(name);
      if (!vocabulary_.begin) vocabulary_.begin = token_from(vocabulary_, member(config, "bos_token_id"));
      add_ends(vocabulary_, member(config, "eos_token_id"));
    }
    const Json& templates = member(settings, "chat_template");
    if (templates.is_string()) vocabulary_.chat_template = templates.get<std::string>();
    for (const Json& named : templates) {
      if (member(named, "name") == "default") vocabulary_.chat_template = get<std::string>(named, "template");
    }
    if (!vocabulary_.chat_template.empty()) return;
    if (const auto path = source.find_extra("chat_template.jinja")) vocabulary_.chat_template = read_text(*path);
  }

  Vocabulary& vocabulary_;
  bool spells_bytes_ = false;
  bool marks_spaces_ = false;
};

}  // namespace

const std::vector<std::pair<std::string_view, WordRules>>& named_word_rules() {
  static const std::vector<std::pair<std::string_view, WordRules>> all{
      {"gpt-2", {.patterns = {kGpt2Words}}},
      {"smollm", {.patterns = {kEachDigit, kGpt2Words}}},
      {"llama-bpe", {.patterns = {kLlama3Words}, .whole_words = true}},
      {"qwen2", {.patterns = {kQwenWords}, .nfc = true}},
  };
  return all;
}

Vocabulary Vocabulary::read(Source& source) {
  Vocabulary vocabulary;
  source.gguf() != nullptr ? read_gguf(source.gguf()->header().metadata, vocabulary)
                           : JsonReader(vocabulary).read(source);
  return vocabulary;
}

}  // namespace frit::llm
