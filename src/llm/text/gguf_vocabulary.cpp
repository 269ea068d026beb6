#include "llm/text/gguf_vocabulary.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "llm/text/byte_spelling.hpp"
#include "llm/text/charsmap.hpp"
#include "llm/text/pre_tokenizer_names.hpp"
#include "llm/text/tokenizer_stages.hpp"

namespace frit::llm {
namespace {

using io::get;
using io::get_list;
using io::Json;
using io::member;
using io::value_as;

constexpr std::string_view kGgmlPrefix = "tokenizer.ggml.";

std::string ggml_key(std::string_view name) { return std::string(kGgmlPrefix).append(name); }

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

bool ggml_flag(const Json& metadata, std::string_view name, bool usual) {
  return get<bool>(metadata, ggml_key(name), usual);
}

/// A key that is not read must be off or empty, or one that changes nothing.
void refuse_unread_keys(const Json& metadata, std::string_view kind) {
  for (const auto& item : metadata.items()) {
    if (!item.key().starts_with(kGgmlPrefix) || item.key().ends_with("_token_id")) continue;
    const std::string_view name = std::string_view(item.key()).substr(kGgmlPrefix.size());
    const bool is_read = is_one_of(name, {"model", "pre", "tokens", "token_type", "scores", "merges", "eos_token_ids",
                                          "add_bos_token", "add_eos_token", "add_space_prefix", "normalizer.nfc",
                                          "metaspace.prepend_scheme", "clean_spaces", "add_sep_token"}) ||
                         (kind == "bert" && is_one_of(name, {"normalizer.lowercase", "normalizer.strip_accents"})) ||
                         (kind == "t5" && is_one_of(name, {"precompiled_charsmap", "remove_extra_whitespaces"}));
    // The second is among the defaults for generating.
    const bool is_idle = name == "token_type_count" || name == "suppress_tokens";
    require(is_read || is_idle || item.value() == false || item.value().empty(), "{} is not supported", item.key());
  }
}

void read_gguf_tokens(const Json& metadata, Vocabulary& vocabulary) {
  const Json::array_t& types = get_list(metadata, ggml_key("token_type"));
  for (const Json& token : get_list(metadata, ggml_key("tokens"))) {
    const size_t id = vocabulary.tokens.size();
    auto spelling = value_as<std::string>(token, "a token");
    const int64_t type = id < types.size() ? value_as<int64_t>(types[id], "a token's type") : 1;
    const bool is_known = type >= 1 && type <= static_cast<int64_t>(TokenKind::byte);
    TokenKind kind = is_known ? static_cast<TokenKind>(type) : TokenKind::normal;
    // Older converters gave padding other types.
    if (spelling.starts_with("[PAD") && spelling == padding_spelling(id)) kind = TokenKind::unused;
    vocabulary.tokens.push_back({std::move(spelling), kind});
  }
  require(!vocabulary.tokens.empty(), "tokenizer.ggml.tokens is missing");
  for (const auto& [key, flag] : kTokenFlagKeys) {
    for (const Json& id : get_list(metadata, key)) {
      if (const std::optional<Token> token = vocabulary.token_from(id)) vocabulary.tokens[*token].*flag = true;
    }
  }
}

/// What llama.cpp takes for granted where a file has no key.
struct UsualSettings {
  std::optional<Token> begin{};
  std::optional<Token> end{};
  bool adds_begin = false;
  bool adds_end = false;
  bool nfc = false;
};

void read_unknown(const Json& metadata, Vocabulary& vocabulary) {
  vocabulary.unknown = vocabulary.token_from(member(metadata, ggml_key("unknown_token_id")));
  for (Token id = 0; id < std::ssize(vocabulary.tokens) && !vocabulary.unknown; ++id) {
    if (vocabulary.tokens[id].kind == TokenKind::unknown) vocabulary.unknown = id;
  }
}

void read_scores(const Json& metadata, Vocabulary& vocabulary) {
  const char* key = metadata.contains("tokenizer.frit.scores") ? "tokenizer.frit.scores" : "tokenizer.ggml.scores";
  for (const Json& score : get_list(metadata, key))
    vocabulary.scores.push_back(value_as<double>(score, "a token's score"));
  require(vocabulary.scores.size() == vocabulary.tokens.size(), "there are {} scores for {} tokens",
          vocabulary.scores.size(), vocabulary.tokens.size());
}

void read_space_marks(const Json& metadata, bool has_prefix, Vocabulary& vocabulary) {
  const auto scheme =
      get<std::string>(metadata, "tokenizer.frit.prepend_scheme",
                       has_prefix ? get<std::string>(metadata, ggml_key("metaspace.prepend_scheme"), "") : "");
  if (scheme.empty()) {
    if (has_prefix) vocabulary.normalizer.push_back(NormalizerStep::prepend_mark());
    vocabulary.normalizer.push_back(NormalizerStep::mark_spaces());
  } else {
    vocabulary.pre_tokenizer = {{PreTokenizerStep::Kind::metaspace, prepend_scheme_called(scheme)}};
  }
  vocabulary.decoder.kind = TokenDecoder::Kind::byte_fallback;
  vocabulary.strips_first_space = get<bool>(metadata, "tokenizer.frit.strip_first_space", has_prefix);
  read_unknown(metadata, vocabulary);
}

void read_byte_level(const Json& metadata, const NamedPreTokenizer& named, Vocabulary& vocabulary) {
  require(get<std::string>(metadata, ggml_key("metaspace.prepend_scheme"), "never") == "never",
          "tokenizer.ggml.metaspace.prepend_scheme is not supported with byte-level BPE");
  const PrependScheme scheme =
      prepend_scheme_called(get<std::string>(metadata, "tokenizer.frit.prepend_scheme", "never"));
  if (scheme != PrependScheme::never) vocabulary.pre_tokenizer = {{PreTokenizerStep::Kind::prefix, scheme}};
  for (const std::string& pattern : named.patterns)
    vocabulary.pre_tokenizer.push_back(PreTokenizerStep::split(Pattern(pattern)));
  // Here llama.cpp adds no space, but does drop one.
  vocabulary.strips_first_space = ggml_flag(metadata, "add_space_prefix", false);
}

UsualSettings read_listed_merges(const Json& metadata, const std::string& name, Vocabulary& vocabulary) {
  using enum NamedPreTokenizer::Trait;
  const bool is_unnamed = name == kUnnamedPreTokenizer && metadata.contains(kStagesKey);
  const NamedPreTokenizer named = is_unnamed ? NamedPreTokenizer{} : pre_tokenizer_called(name);
  vocabulary.byte_level = !named.has(marks_spaces);
  if (vocabulary.byte_level) {
    read_byte_level(metadata, named, vocabulary);
  } else {
    read_space_marks(metadata, named.has(cuts_at_marks) || ggml_flag(metadata, "add_space_prefix", false), vocabulary);
  }
  if (named.has(cuts_at_marks)) {
    vocabulary.normalizer = {NormalizerStep::mark_spaces()};
    vocabulary.pre_tokenizer = {{PreTokenizerStep::Kind::metaspace, PrependScheme::always},
                                PreTokenizerStep::split(Pattern(kSpaceMark), SplitBehavior::merged_with_next)};
  }
  if (named.has(drops_non_joiner))
    vocabulary.normalizer = {{NormalizerStep::Kind::replace, "", Pattern(R"((?<=[\[<])\u200c)")}};
  for (Vocabulary::Entry& token : vocabulary.tokens) {
    if (named.has(mask_strips_left) && token.spelling == "<mask>") token.strips_left = true;
    // With a pre-tokenizer's name, the converter does not mark the tokens for bytes.
    if (!vocabulary.byte_level && token.kind == TokenKind::normal && spelled_byte(token.spelling))
      token.kind = TokenKind::byte;
  }
  vocabulary.whole_words = get<bool>(metadata, "tokenizer.frit.ignore_merges", named.has(whole_words));
  vocabulary.add_merges(get_list(metadata, ggml_key("merges")));
  return {.adds_begin = named.has(adds_begin), .nfc = named.has(nfc)};
}

UsualSettings read_scored_merges(const Json& metadata, Vocabulary& vocabulary) {
  read_scores(metadata, vocabulary);
  read_space_marks(metadata, ggml_flag(metadata, "add_space_prefix", true), vocabulary);
  return {.begin = 1, .end = 2, .adds_begin = true};
}

UsualSettings read_gguf_unigram(const Json& metadata, Vocabulary& vocabulary) {
  using enum NormalizerStep::Kind;
  vocabulary.model = TokenizerModel::unigram;
  read_scores(metadata, vocabulary);
  std::string bytes;
  for (const Json& byte : get_list(metadata, ggml_key("precompiled_charsmap")))
    bytes += static_cast<char>(value_as<int64_t>(byte, "a byte of the charsmap"));
  if (!bytes.empty()) {
    check_charsmap(bytes);
    vocabulary.normalizer = {{charsmap, bytes}};
  }
  if (ggml_flag(metadata, "remove_extra_whitespaces", false)) {
    vocabulary.normalizer.push_back({replace, " ", Pattern(" {2,}")});
    vocabulary.normalizer.push_back({replace, "", Pattern(R"(\A | \z)")});
  }
  read_space_marks(metadata, ggml_flag(metadata, "add_space_prefix", false), vocabulary);
  return {.end = 1, .adds_end = true};
}

/// GGUF marks the tokens that start a word, and not those that continue one.
UsualSettings read_gguf_word_pieces(const Json& metadata, Vocabulary& vocabulary) {
  vocabulary.model = TokenizerModel::word_pieces;
  read_unknown(metadata, vocabulary);
  if (!vocabulary.unknown) vocabulary.unknown = vocabulary.token_from(100);
  for (Vocabulary::Entry& token : vocabulary.tokens) {
    if (token.spelling.starts_with(kSpaceMark)) {
      token.spelling.erase(0, kSpaceMark.size());
    } else if (!token.is_control()) {
      token.spelling.insert(0, vocabulary.subword_prefix);
    }
  }
  const bool lowercase = ggml_flag(metadata, "normalizer.lowercase", true);
  vocabulary.normalizer = bert_normalizer(
      {.strip_accents = ggml_flag(metadata, "normalizer.strip_accents", lowercase), .lowercase = lowercase});
  vocabulary.pre_tokenizer = bert_pre_tokenizer();
  vocabulary.decoder.kind = TokenDecoder::Kind::word_piece;
  vocabulary.strips_first_space = true;
  return {.begin = 101, .end = 102, .adds_begin = true, .adds_end = true};
}

UsualSettings read_gguf_model(const Json& metadata, const std::string& kind, Vocabulary& vocabulary) {
  vocabulary.byte_level = false;
  if (kind == "llama") return read_scored_merges(metadata, vocabulary);
  if (kind == "bert") return read_gguf_word_pieces(metadata, vocabulary);
  if (kind == "t5") return read_gguf_unigram(metadata, vocabulary);
  return read_listed_merges(metadata, kind == "gpt2" ? get<std::string>(metadata, ggml_key("pre")) : kind, vocabulary);
}

void read_special_ids(const Json& metadata, const UsualSettings& usual, Vocabulary& vocabulary) {
  const auto special = [&](std::initializer_list<const char*> names, std::optional<Token> id) -> std::optional<Token> {
    for (const char* name : names) {
      if (metadata.contains(ggml_key(name))) return vocabulary.token_from(member(metadata, ggml_key(name)));
    }
    return id && *id < std::ssize(vocabulary.tokens) && vocabulary.tokens[*id].is_control() ? id : std::nullopt;
  };
  std::optional<Token> end = special({"eos_token_id"}, usual.end);
  vocabulary.begin = special({"bos_token_id"}, usual.begin);
  // The first files of Gemma 4 wrongly say that it has none.
  bool adds_begin =
      ggml_flag(metadata, "add_bos_token", usual.adds_begin) || member(metadata, ggml_key("model")) == "gemma4";
  bool adds_end = ggml_flag(metadata, "add_eos_token", usual.adds_end);
  if (vocabulary.model == TokenizerModel::word_pieces) {  // llama.cpp always puts it between [CLS] and [SEP].
    vocabulary.begin = special({"bos_token_id", "cls_token_id"}, usual.begin);
    end = special({"seperator_token_id", "eos_token_id"}, usual.end);
    adds_begin = adds_end = true;
  }
  if (vocabulary.begin && adds_begin) vocabulary.opening = {*vocabulary.begin};
  if (end) vocabulary.ends = {*end};
  if (adds_end) vocabulary.closing = vocabulary.ends;
  if (!vocabulary.opening.empty() && !vocabulary.closing.empty()) {
    const bool doubles_separator =
        ggml_flag(metadata, "add_sep_token", vocabulary.model != TokenizerModel::word_pieces);
    vocabulary.pair_format = doubles_separator ? PairFormat::roberta : PairFormat::bert;
  }
  for (const char* name :
       {"eot_token_id", "eom_token_id", "eos_token_ids", "fim_pad_token_id", "fim_rep_token_id", "fim_sep_token_id"}) {
    vocabulary.add_ends(member(metadata, ggml_key(name)));
  }
}

bool has_spelling(const Vocabulary& vocabulary, std::string_view spelling) {
  return std::ranges::any_of(vocabulary.tokens,
                             [&](const auto& token) { return token.is_added() && token.spelling == spelling; });
}

bool is_spelled_as_end(const Vocabulary& vocabulary, const Vocabulary::Entry& token) {
  // In Qwen's and Gemma's vocabularies this is a piece of HTML.
  if (token.spelling == "</s>") return token.is_added() && !has_spelling(vocabulary, "<end_of_turn>");
  // In Harmony, this ends one message of a reply.
  if (token.spelling == "<|end|>") return !has_spelling(vocabulary, "<|return|>");
  return is_one_of(token.spelling, {"<|endoftext|>",   "<|end_of_text|>",
                                    "<|im_end|>",      "<|eot_id|>",
                                    "<|eom_id|>",      "<|eot|>",
                                    "<end_of_turn>",   "<end_of_utterance>",
                                    "<eos>",           "<EOT>",
                                    "_<EOT>",          "[EOT]",
                                    "[EOS]",           "<｜end▁of▁sentence｜>",
                                    "<|fim_pad|>",     "<fim_pad>",
                                    "<fim-pad>",       "<PAD>",
                                    "[PAD]",           "<|fim_repo|>",
                                    "<|repo_name|>",   "<reponame>",
                                    "<fim-repo>",      "<REPO>",
                                    "<|file_sep|>",    "<turn|>",
                                    "<|call|>",        "<|return|>",
                                    "<|tool_response>"});
}

/// Files often name only one of their end tokens, so llama.cpp finds the rest by spelling.
void add_spelled_ends(Vocabulary& vocabulary) {
  for (Token id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    if (is_spelled_as_end(vocabulary, vocabulary.tokens[id])) vocabulary.ends.push_back(id);
  }
}

/// What llama.cpp's converter leaves to its loader: it may mistype an end token, and has no key for Phi-3's rstrip.
void mend_converted_tokens(const std::string& model_name, Vocabulary& vocabulary) {
  const bool is_phi3 = contains(model_name, "phi-3") || contains(model_name, "phi3");
  for (Vocabulary::Entry& token : vocabulary.tokens) {
    if (!token.is_control() && is_spelled_as_end(vocabulary, token)) token.kind = TokenKind::control;
    if (is_phi3 && token.is_added()) token.strips_right = !is_one_of(token.spelling, {"<unk>", "<s>", "<|endoftext|>"});
  }
}

void read_chat_keys(const Json& metadata, Vocabulary& vocabulary) {
  vocabulary.name_begin_and_end();
  for (const auto& [name, key] : {std::pair{"unk_token", "unknown_token_id"}, {"pad_token", "padding_token_id"}}) {
    if (const std::optional<Token> id = vocabulary.token_from(member(metadata, ggml_key(key))))
      vocabulary.named_tokens[name] = vocabulary.tokens[*id].spelling;
  }
  for (const auto& item : metadata.items()) {
    const std::string& key = item.key();
    if (key.starts_with(kNamedTokenPrefix))
      vocabulary.named_tokens[key.substr(kNamedTokenPrefix.size())] = get<std::string>(metadata, key);
    if (key.starts_with(kNamedTemplatePrefix))
      vocabulary.chat_templates[key.substr(kNamedTemplatePrefix.size())] = get<std::string>(metadata, key);
  }
  std::erase_if(vocabulary.named_tokens, [](const auto& named) { return named.second.empty(); });
  if (const auto text = get<std::string>(metadata, "tokenizer.chat_template", ""); !text.empty())
    vocabulary.chat_templates["default"] = text;
}

}  // namespace

std::string padding_spelling(size_t id) { return fmt::format("[PAD{}]", id); }

Vocabulary read_gguf_vocabulary(const Json& metadata) {
  const auto kind = get<std::string>(metadata, ggml_key("model"), "none");
  require(kind != "none" && kind != "no_vocab", "the file has no vocabulary, so it can only be given token ids");
  require(is_one_of(kind, {"gpt2", "llama", "gemma4", "bert", "t5"}),
          "tokenizer '{}' is not supported, only 'gpt2', 'llama', 'gemma4', 'bert' and 't5'", kind);
  refuse_unread_keys(metadata, kind);
  Vocabulary vocabulary;
  read_gguf_tokens(metadata, vocabulary);
  const UsualSettings usual = read_gguf_model(metadata, kind, vocabulary);
  read_special_ids(metadata, usual, vocabulary);
  if (ggml_flag(metadata, "normalizer.nfc", usual.nfc))
    vocabulary.normalizer.insert(vocabulary.normalizer.begin(), {NormalizerStep::Kind::nfc});
  // This is tokenizer_config.json's clean_up_tokenization_spaces, which does not apply to BPE.
  vocabulary.decoder.cleans_text =
      vocabulary.model != TokenizerModel::byte_pairs && ggml_flag(metadata, "clean_spaces", false);
  if (metadata.contains(kStagesKey)) {
    const bool was_byte_level = vocabulary.byte_level;
    set_stages(io::parse_json(get<std::string>(metadata, kStagesKey)), vocabulary);
    require(vocabulary.byte_level == was_byte_level, "{} does not fit the tokenizer '{}'", kStagesKey, kind);
  }
  add_spelled_ends(vocabulary);
  // That converter always names the model. Our own files need no mending: they have no name, or state the flags.
  if (metadata.contains("general.name") && !metadata.contains("tokenizer.frit.rstrip_token_ids")) {
    mend_converted_tokens(lower_case(get<std::string>(metadata, "general.name")), vocabulary);
  }
  read_chat_keys(metadata, vocabulary);
  return vocabulary;
}

}  // namespace frit::llm
