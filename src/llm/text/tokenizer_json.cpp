#include "llm/text/tokenizer_json.hpp"

#include "core/fail.hpp"
#include "llm/text/byte_spelling.hpp"
#include "llm/text/tokenizer_stages.hpp"

namespace frit::llm {
namespace {

using io::get;
using io::get_list;
using io::Json;
using io::member;
using io::value_as;

/// Older files do not state it.
std::string model_type_of(const Json& model) {
  const char* usual = model.contains("max_input_chars_per_word") ? "WordPiece" : "BPE";
  return get<std::string>(model, "type", member(model, "vocab").is_array() ? "Unigram" : usual);
}

TokenKind model_token_kind(const std::string& spelling, bool has_bytes) {
  return has_bytes && spelled_byte(spelling) ? TokenKind::byte : TokenKind::normal;
}

}  // namespace

// Truncation and padding are not read. They are left over from training, and transformers turns them off too.
TokenizerJson::TokenizerJson(Json file) {
  require_known_keys(file, "tokenizer.json",
                     {"version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer", "model",
                      "post_processor", "decoder"});
  const auto version = get<std::string>(file, "version", "1.0");
  require(version == "1.0", "version '{}' of tokenizer.json is not supported, only '1.0'", version);

  for (const char* key : {"normalizer", "pre_tokenizer", "decoder"}) file.emplace(key, nullptr);
  set_stages(file, vocabulary);

  const Json& model = member(file, "model");
  const std::string type = model_type_of(model);
  require(type == "BPE" || !vocabulary.byte_level, "tokenizer '{}' is not supported with ByteLevel, only BPE", type);
  if (type == "BPE") {
    read_byte_pairs(model);
  } else if (type == "WordPiece") {
    read_word_pieces(model);
  } else {
    require(type == "Unigram", "tokenizer '{}' is not supported, only BPE, Unigram and WordPiece", type);
    read_unigram(model);
  }
  for (const Json& token : get_list(file, "added_tokens")) add(token);
  read_post_processor(member(file, "post_processor"), vocabulary);
}

void TokenizerJson::read_byte_pairs(const Json& model) {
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

void TokenizerJson::read_word_pieces(const Json& model) {
  require_known_keys(model, "the WordPiece model",
                     {"vocab", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word"});
  vocabulary.model = TokenizerModel::word_pieces;
  read_tokens(model);
  vocabulary.unknown = find(get<std::string>(model, "unk_token"));
  vocabulary.subword_prefix = get<std::string>(model, "continuing_subword_prefix");
  vocabulary.longest_word = get<int64_t>(model, "max_input_chars_per_word");
}

void TokenizerJson::read_unigram(const Json& model) {
  require_known_keys(model, "the Unigram model", {"vocab", "unk_id", "byte_fallback"});
  vocabulary.model = TokenizerModel::unigram;
  const bool has_bytes = get<bool>(model, "byte_fallback", false);
  for (const Json& entry : get_list(model, "vocab")) {
    require(entry.is_array() && entry.size() == 2, "an entry of model.vocab is not a token and its score");
    const auto spelling = value_as<std::string>(entry[0], "a token");
    ids_[spelling] = static_cast<Token>(vocabulary.tokens.size());
    vocabulary.tokens.push_back({spelling, model_token_kind(spelling, has_bytes)});
    vocabulary.scores.push_back(value_as<double>(entry[1], "a token's score"));
  }
  require(!vocabulary.tokens.empty(), "model.vocab is missing");
  next_id_ = static_cast<Token>(vocabulary.tokens.size());
  const Json& unknown = member(model, "unk_id");
  vocabulary.unknown = vocabulary.token_from(unknown);
  require(vocabulary.unknown || unknown.is_null(), "unk_id is {}, which no token has", io::to_text(unknown));
}

void TokenizerJson::read_tokens(const Json& model) {
  const Json& ids = member(model, "vocab");
  require(ids.is_object(), "model.vocab is missing");
  const bool has_bytes = get<bool>(model, "byte_fallback", false);
  ids_.reserve(ids.size());
  next_id_ = static_cast<Token>(ids.size());
  // Ids may have gaps, but a small file must not ask for a huge table.
  constexpr int64_t kMostGaps = 1 << 16;
  const int64_t limit = std::ssize(ids) + kMostGaps;
  for (const auto& item : ids.items()) {
    const auto id = value_as<int64_t>(item.value(), "a token's id");
    require(id >= 0 && id < limit, "a token has id {}, expected 0 to {}", id, limit - 1);
    if (id >= std::ssize(vocabulary.tokens)) vocabulary.tokens.resize(id + 1);
    Vocabulary::Entry& token = vocabulary.tokens[id];
    require(token.kind == TokenKind::unused, "'{}' and '{}' both have id {}", token.spelling, item.key(), id);
    token = {item.key(), model_token_kind(item.key(), has_bytes)};
    ids_[item.key()] = static_cast<Token>(id);
    require(!vocabulary.byte_level || token.kind == TokenKind::normal,
            "BPE with both byte_fallback and ByteLevel is not supported");
  }
}

std::optional<Token> TokenizerJson::find(const std::string& spelling) const {
  const auto known = ids_.find(spelling);
  return known != ids_.end() ? std::optional(known->second) : std::nullopt;
}

Token TokenizerJson::add(const Json& token) {
  const auto spelling = get<std::string>(token, "content");
  const std::string label = fmt::format("added token '{}'", spelling);
  require_known_keys(token, label,
                     {"__type", "id", "content", "special", "lstrip", "rstrip", "normalized", "single_word"});
  require(!spelling.empty(), "an added token is empty");
  require(!get<bool>(token, "single_word", false), "{} sets single_word, which is not supported", label);
  const std::optional<Token> known = find(spelling);
  const Token id = known ? *known : next_id_++;
  if (id == std::ssize(vocabulary.tokens)) vocabulary.tokens.emplace_back();
  Vocabulary::Entry& entry = vocabulary.tokens[id];
  if (!known) {
    require(entry.kind == TokenKind::unused, "{} would get id {}, which is that of '{}'", label, id, entry.spelling);
    ids_[spelling] = id;
  }
  const bool is_special = get<bool>(token, "special", false);
  const TokenKind special =
      id == vocabulary.unknown && !vocabulary.byte_level ? TokenKind::unknown : TokenKind::control;
  entry = {.spelling = spelling,
           .kind = is_special ? special : TokenKind::user_defined,
           .strips_left = get<bool>(token, "lstrip", false),
           .strips_right = get<bool>(token, "rstrip", false),
           .is_normalized = get<bool>(token, "normalized", !is_special),
           .is_in_model = known && entry.is_in_model};
  return id;
}

}  // namespace frit::llm
