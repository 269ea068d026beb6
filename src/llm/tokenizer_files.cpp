// Reading a tokenizer from GGUF metadata or from tokenizer.json. Whatever would change the ids, and is not
// implemented, is refused by name.
#include "core/fail.hpp"
#include "llm/source.hpp"
#include "llm/tokenizer_state.hpp"

namespace frit {
namespace {

using io::get;
using io::get_list;
using io::Json;
using io::member;
using io::value_as;
using llm::Splitter;

enum GgufTokenType : int64_t { kControl = 3, kUserDefined = 4 };

/// An id that the vocabulary lacks stands for none.
std::optional<Token> token_from(const TokenizerState& state, const Json& id) {
  const int64_t number = id.is_null() ? -1 : value_as<int64_t>(id, "a special token's id");
  return number >= 0 && number < std::ssize(state.pieces) ? std::optional(static_cast<Token>(number)) : std::nullopt;
}

void add_end(TokenizerState& state, const Json& ids) {
  for (const Json& id : ids) {  // Iterating a number gives that number.
    if (const std::optional<Token> token = token_from(state, id)) state.ends.push_back(*token);
  }
}

void read_gguf(const Json& metadata, TokenizerState& state) {
  const auto kind = get<std::string>(metadata, "tokenizer.ggml.model", "none");
  require(kind != "none" && kind != "no_vocab", "the file has no vocabulary, so it can only be given token ids");
  require(kind == "gpt2", "tokenizer '{}' is not supported, only byte-level BPE ('gpt2')", kind);
  const auto pre = get<std::string>(metadata, "tokenizer.ggml.pre");
  require(pre == "gpt-2" || pre == "smollm", "pre-tokenizer '{}' is not supported, only 'gpt-2' and 'smollm'", pre);
  if (pre == "smollm") state.splitters.push_back(Splitter::digits(true));
  state.splitters.push_back(Splitter::gpt2_words());

  const Json::array_t& tokens = get_list(metadata, "tokenizer.ggml.tokens");
  const Json::array_t& types = get_list(metadata, "tokenizer.ggml.token_type");
  require(!tokens.empty(), "tokenizer.ggml.tokens is missing");
  for (int64_t id = 0; id < std::ssize(tokens); ++id) {
    const auto text = value_as<std::string>(tokens[id], "a token");
    const int64_t type = id < std::ssize(types) ? value_as<int64_t>(types[id], "a token's type") : 0;
    if (type != kControl) state.add_spelled(text, id);
    if (type == kControl || type == kUserDefined) state.add_verbatim(text, id, type == kControl);
  }
  for (const Json& merge : get_list(metadata, "tokenizer.ggml.merges")) {
    state.pairs.add_merge(value_as<std::string>(merge, "a merge"));
  }
  state.begin = token_from(state, member(metadata, "tokenizer.ggml.bos_token_id"));
  state.wants_begin = get<bool>(metadata, "tokenizer.ggml.add_bos_token", false);
  add_end(state, member(metadata, "tokenizer.ggml.eos_token_id"));
  add_end(state, member(metadata, "tokenizer.ggml.eot_token_id"));
  state.chat_template = get<std::string>(metadata, "tokenizer.chat_template", "");
}

/// Returns whether the stage, or one inside it, spells the text as bytes.
bool read_pre_tokenizer(const Json& stage, TokenizerState& state) {
  const auto type = get<std::string>(stage, "type", "none");
  if (type == "Sequence") {
    bool spelled = false;
    for (const Json& inner : get_list(stage, "pretokenizers")) {
      require(!spelled, "a pre-tokenizer that follows ByteLevel is not supported");
      spelled = read_pre_tokenizer(inner, state);
    }
    return spelled;
  }
  if (type == "Digits") {
    state.splitters.push_back(Splitter::digits(get<bool>(stage, "individual_digits", false)));
    return false;
  }
  require(type == "ByteLevel", "pre-tokenizer '{}' is not supported, only ByteLevel and Digits", type);
  require(!get<bool>(stage, "add_prefix_space", true),
          "pre-tokenizer ByteLevel with add_prefix_space is not supported");
  if (get<bool>(stage, "use_regex", true)) state.splitters.push_back(Splitter::gpt2_words());
  return true;
}

void read_post_processor(const Json& stage, TokenizerState& state) {
  const auto type = get<std::string>(stage, "type", "ByteLevel");
  if (type == "ByteLevel") return;
  for (const Json& inner : get_list(stage, "processors")) read_post_processor(inner, state);
  if (type == "Sequence") return;
  require(type == "TemplateProcessing", "post-processor '{}' is not supported", type);
  const Json::array_t& parts = get_list(stage, "single");
  require(!parts.empty() && parts.size() <= 2 && parts.back().contains("Sequence"),
          "post-processor TemplateProcessing is supported only when it adds one token in front");
  if (parts.size() == 1) return;
  state.begin = state.find_added(get<std::string>(member(parts[0], "SpecialToken"), "id"));
  state.wants_begin = true;
}

void read_vocabulary(const Json& file, TokenizerState& state) {
  const Json& model = member(file, "model");
  const auto kind = get<std::string>(model, "type", "BPE");
  require(kind == "BPE", "tokenizer '{}' is not supported, only byte-level BPE", kind);
  require(!get<bool>(model, "byte_fallback", false), "BPE with byte_fallback is not supported, only byte-level BPE");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    require(get<std::string>(model, affix, "").empty(), "BPE with {} is not supported", affix);
  }
  require(member(model, "vocab").is_object(), "model.vocab is missing");
  state.pairs = llm::BytePairs(get<bool>(model, "ignore_merges", false));
  for (const auto& token : member(model, "vocab").items()) {
    state.add_spelled(token.key(), value_as<int64_t>(token.value(), "a token's id"));
  }
  for (const Json& merge : get_list(model, "merges")) {
    if (merge.is_array() && merge.size() == 2) {
      state.pairs.add_merge(value_as<std::string>(merge[0], "a merge"), value_as<std::string>(merge[1], "a merge"));
    } else {
      state.pairs.add_merge(value_as<std::string>(merge, "a merge"));
    }
  }
  for (const Json& token : get_list(file, "added_tokens")) {
    const auto text = get<std::string>(token, "content");
    for (const char* option : {"lstrip", "rstrip", "single_word"}) {
      require(!get<bool>(token, option, false), "added token '{}' sets {}, which is not supported", text, option);
    }
    state.add_verbatim(text, get<int64_t>(token, "id"), get<bool>(token, "special", false));
  }
}

std::string read_chat_template(llm::Source& source) {
  if (const auto path = source.find("chat_template.jinja")) return read_text(*path);
  const Json settings = source.optional_json("tokenizer_config.json");
  if (!member(settings, "chat_template").is_array()) return get<std::string>(settings, "chat_template", "");
  for (const Json& named : get_list(settings, "chat_template")) {
    if (get<std::string>(named, "name") == "default") return get<std::string>(named, "template");
  }
  return "";
}

void read_folder(llm::Source& source, TokenizerState& state) {
  const Json file = source.json("tokenizer.json");
  read_vocabulary(file, state);
  const auto normalizer = get<std::string>(member(file, "normalizer"), "type", "");
  require(normalizer.empty(), "normalizer '{}' is not supported", normalizer);
  require(read_pre_tokenizer(member(file, "pre_tokenizer"), state), "the pre-tokenizer has no ByteLevel stage");
  for (const char* name : {"config.json", "generation_config.json"}) {
    const Json settings = source.optional_json(name);
    if (!state.begin) state.begin = token_from(state, member(settings, "bos_token_id"));
    add_end(state, member(settings, "eos_token_id"));
  }
  read_post_processor(member(file, "post_processor"), state);
  state.chat_template = read_chat_template(source);
}

}  // namespace

Tokenizer read_tokenizer(llm::Source& source) {
  auto state = std::make_shared<TokenizerState>();
  with_subject(source.name(), [&] {
    source.gguf() != nullptr ? read_gguf(source.gguf()->header().metadata, *state) : read_folder(source, *state);
  });
  return Tokenizer(std::move(state));
}

Tokenizer Tokenizer::load(const std::string& source, const Progress& progress) {
  llm::Source opened(source, progress);
  return read_tokenizer(opened);
}

}  // namespace frit
