#include "llm/text/gguf_vocabulary.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "llm/text/splitter.hpp"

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

/// A key that is not read must be off or empty, or one that changes nothing: add_sep_token is for pairs of texts, and
/// clean_spaces is tokenizer_config.json's clean_up_tokenization_spaces, which does not apply to BPE.
void refuse_unread_keys(const Json& metadata) {
  for (const auto& item : metadata.items()) {
    if (!item.key().starts_with(kGgmlPrefix) || item.key().ends_with("_token_id")) continue;
    const std::string_view name = std::string_view(item.key()).substr(kGgmlPrefix.size());
    const bool is_read =
        is_one_of(name, {"model", "pre", "tokens", "token_type", "scores", "merges", "eos_token_ids", "add_bos_token",
                         "add_eos_token", "add_space_prefix", "normalizer.nfc", "metaspace.prepend_scheme"});
    const bool is_idle = is_one_of(name, {"token_type_count", "add_sep_token", "clean_spaces"});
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

const NamedPreTokenizer& pre_tokenizer_called(std::string_view name) {
  std::string known;
  for (const NamedPreTokenizer& each : named_pre_tokenizers()) {
    if (std::ranges::count(each.names, name) > 0) return each;
    for (const std::string_view alias : each.names) known += fmt::format(" '{}'", alias);
  }
  fail(ErrorKind::value, "pre-tokenizer '{}' is not supported, only{}", name, known);
}

void read_byte_level(const Json& metadata, const NamedPreTokenizer& named, Vocabulary& vocabulary) {
  require(get<std::string>(metadata, ggml_key("metaspace.prepend_scheme"), "never") == "never",
          "tokenizer.ggml.metaspace.prepend_scheme is not supported with byte-level BPE");
  vocabulary.normalizer.nfc = named.nfc;
  vocabulary.pre_tokenizer = {
      .prepend = prepend_scheme_called(get<std::string>(metadata, "tokenizer.frit.prepend_scheme", "never")),
      .patterns = named.patterns};
  vocabulary.whole_words = get<bool>(metadata, "tokenizer.frit.ignore_merges", named.whole_words);
  vocabulary.add_merges(get_list(metadata, ggml_key("merges")));
  // Here llama.cpp adds no space, but does drop one.
  vocabulary.strips_first_space = get<bool>(metadata, ggml_key("add_space_prefix"), false);
}

void read_sentencepiece(const Json& metadata, Vocabulary& vocabulary) {
  for (const Json& score : get_list(metadata, ggml_key("scores"))) {
    vocabulary.scores.push_back(static_cast<float>(value_as<double>(score, "a token's score")));
  }
  require(vocabulary.scores.size() == vocabulary.tokens.size(), "there are {} scores for {} tokens",
          vocabulary.scores.size(), vocabulary.tokens.size());
  const bool has_prefix = get<bool>(metadata, ggml_key("add_space_prefix"), true);
  const auto scheme =
      get<std::string>(metadata, "tokenizer.frit.prepend_scheme",
                       has_prefix ? get<std::string>(metadata, ggml_key("metaspace.prepend_scheme"), "") : "");
  if (scheme.empty()) {
    vocabulary.normalizer = {.marks_spaces = true, .prepends_mark = has_prefix};
  } else {
    vocabulary.pre_tokenizer = {.prepend = prepend_scheme_called(scheme), .metaspace = true};
  }
  vocabulary.strips_first_space = get<bool>(metadata, "tokenizer.frit.strip_first_space", has_prefix);
  vocabulary.unknown = vocabulary.token_from(member(metadata, ggml_key("unknown_token_id")));
  for (Token id = 0; id < std::ssize(vocabulary.tokens) && !vocabulary.unknown; ++id) {
    if (vocabulary.tokens[id].kind == TokenKind::unknown) vocabulary.unknown = id;
  }
}

void read_special_ids(const Json& metadata, bool adds_begin, Vocabulary& vocabulary) {
  // SentencePiece has usual ids for the two.
  const auto special = [&](const char* name, Token usual) -> std::optional<Token> {
    if (metadata.contains(ggml_key(name))) return vocabulary.token_from(member(metadata, ggml_key(name)));
    const bool has_usual =
        !vocabulary.byte_level && usual < std::ssize(vocabulary.tokens) && vocabulary.tokens[usual].is_control();
    return has_usual ? std::optional(usual) : std::nullopt;
  };
  vocabulary.begin = special("bos_token_id", 1);
  if (vocabulary.begin && get<bool>(metadata, ggml_key("add_bos_token"), adds_begin))
    vocabulary.opening = {*vocabulary.begin};
  if (const std::optional<Token> end = special("eos_token_id", 2)) vocabulary.ends = {*end};
  if (get<bool>(metadata, ggml_key("add_eos_token"), false)) vocabulary.closing = vocabulary.ends;
  for (const char* name :
       {"eot_token_id", "eom_token_id", "eos_token_ids", "fim_pad_token_id", "fim_rep_token_id", "fim_sep_token_id"}) {
    vocabulary.add_ends(member(metadata, ggml_key(name)));
  }
}

bool is_spelled_as_end(const Vocabulary::Entry& token) {
  // In Qwen's vocabulary this is an ordinary piece of HTML.
  if (token.spelling == "</s>") return token.is_added();
  return is_one_of(token.spelling, {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>",
                                    "<|eot_id|>",    "<|eom_id|>",      "<|eot|>",
                                    "<|end|>",       "<end_of_turn>",   "<end_of_utterance>",
                                    "<eos>",         "<EOT>",           "_<EOT>",
                                    "[EOT]",         "[EOS]",           "<｜end▁of▁sentence｜>",
                                    "<|fim_pad|>",   "<fim_pad>",       "<fim-pad>",
                                    "<PAD>",         "[PAD]",           "<|fim_repo|>",
                                    "<|repo_name|>", "<reponame>",      "<fim-repo>",
                                    "<REPO>",        "<|file_sep|>"});
}

/// Files often name only one of their end tokens, so llama.cpp finds the rest by spelling.
void add_spelled_ends(Vocabulary& vocabulary) {
  for (Token id = 0; id < std::ssize(vocabulary.tokens); ++id) {
    if (is_spelled_as_end(vocabulary.tokens[id])) vocabulary.ends.push_back(id);
  }
}

/// What llama.cpp's converter leaves to its loader: it may mistype an end token, and has no key for Phi-3's rstrip.
void mend_converted_tokens(const std::string& model_name, Vocabulary& vocabulary) {
  const bool is_phi3 = contains(model_name, "phi-3") || contains(model_name, "phi3");
  for (Vocabulary::Entry& token : vocabulary.tokens) {
    if (!token.is_control() && is_spelled_as_end(token)) token.kind = TokenKind::control;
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

const std::vector<NamedPreTokenizer>& named_pre_tokenizers() {
  static const std::vector<NamedPreTokenizer> all{
      {.names = {"gpt-2", "phi-2"}, .patterns = {kGpt2Words}},
      {.names = {"smollm", "refact", "starcoder"}, .patterns = {kEachDigit, kGpt2Words}},
      {.names = {"llama-bpe", "llama3", "llama-v3"},
       .patterns = {kLlama3Words},
       .whole_words = true,
       .adds_begin = true},
      {.names = {"dbrx", "smaug-bpe"}, .patterns = {kLlama3Words}},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {kQwenWords}, .nfc = true},
      {.names = {"tekken"}, .patterns = {kTekkenWords}, .whole_words = true, .adds_begin = true},
      {.names = {"gpt-4o"}, .patterns = {kGpt4oWords}},
  };
  return all;
}

std::string padding_spelling(size_t id) { return fmt::format("[PAD{}]", id); }

Vocabulary read_gguf_vocabulary(const Json& metadata) {
  const auto kind = get<std::string>(metadata, ggml_key("model"), "none");
  require(kind != "none" && kind != "no_vocab", "the file has no vocabulary, so it can only be given token ids");
  require(kind == "gpt2" || kind == "llama", "tokenizer '{}' is not supported, only 'gpt2' and 'llama'", kind);
  refuse_unread_keys(metadata);
  Vocabulary vocabulary;
  read_gguf_tokens(metadata, vocabulary);
  vocabulary.byte_level = kind == "gpt2";
  if (vocabulary.byte_level) {
    const NamedPreTokenizer& named = pre_tokenizer_called(get<std::string>(metadata, ggml_key("pre")));
    read_byte_level(metadata, named, vocabulary);
    read_special_ids(metadata, named.adds_begin, vocabulary);
  } else {
    read_sentencepiece(metadata, vocabulary);
    read_special_ids(metadata, true, vocabulary);
  }
  vocabulary.normalizer.nfc = get<bool>(metadata, ggml_key("normalizer.nfc"), vocabulary.normalizer.nfc);
  add_spelled_ends(vocabulary);
  // That converter always names the model. Our own files need no mending: they have no name, or state the flags.
  if (metadata.contains("general.name") && !metadata.contains("tokenizer.frit.rstrip_token_ids")) {
    mend_converted_tokens(lower_case(get<std::string>(metadata, "general.name")), vocabulary);
  }
  read_chat_keys(metadata, vocabulary);
  return vocabulary;
}

}  // namespace frit::llm
