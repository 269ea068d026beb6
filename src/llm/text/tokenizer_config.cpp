#include "llm/text/tokenizer_config.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <unordered_set>

#include "core/fail.hpp"
#include "frit/files.hpp"
#include "llm/loading/family.hpp"
#include "llm/loading/source.hpp"
#include "llm/text/tokenizer_classes.hpp"

namespace frit::llm {
namespace {

using io::get;
using io::get_list;
using io::member;
using io::value_as;

/// A special token is given as its spelling, or as an object with flags.
std::string spelling_of(const Json& token) {
  return value_as<std::string>(token.is_object() ? member(token, "content") : token, "a special token");
}

/// The values of `bos_token` and the like, in the order in which transformers gives them ids.
std::vector<Json> named_tokens(const Json& settings) {
  std::vector<Json> tokens;
  const auto take = [&](const Json& token) {
    if ((token.is_string() || token.is_object()) && !spelling_of(token).empty()) tokens.push_back(token);
  };
  for (const char* role : {"bos", "eos", "unk", "sep", "pad", "cls", "mask"})
    take(member(settings, fmt::format("{}_token", role)));
  for (const auto& item : settings.items()) {
    if (item.key().ends_with("_token")) take(item.value());
  }
  const Json& extra = member(settings, "extra_special_tokens");
  for (const Json& token : extra) take(token);
  if (extra.empty()) std::ranges::for_each(get_list(settings, "additional_special_tokens"), take);
  return tokens;
}

/// added_tokens_decoder outranks the flags of tokenizer.json.
void add_listed_tokens(const Json& listed, TokenizerJson& tokenizer) {
  std::map<int64_t, const Json*> by_id;
  for (const auto& item : listed.items()) {
    const std::string& key = item.key();
    int64_t id = 0;
    require(std::from_chars(key.data(), key.data() + key.size(), id).ptr == key.data() + key.size(),
            "added_tokens_decoder has the key '{}', expected an id", key);
    by_id[id] = &item.value();
  }
  for (const auto& [id, token] : by_id) tokenizer.add(*token);
}

bool is_added_token(const TokenizerJson& tokenizer, const std::string& spelling) {
  const std::optional<Token> id = tokenizer.find(spelling);
  return id && tokenizer.vocabulary.tokens[*id].is_added();
}

/// The two files that added_tokens_decoder replaced, and that count only without it.
void read_older_token_files(Source& source, Json& settings, const TokenizerJson& tokenizer) {
  if (const Json roles = source.optional_json("special_tokens_map.json"); !roles.is_null()) settings.update(roles);
  std::unordered_set<std::string> special;
  for (const Json& token : named_tokens(settings)) special.insert(spelling_of(token));
  const Json ids = source.optional_json("added_tokens.json");
  for (const auto& item : ids.items()) {
    if (is_added_token(tokenizer, item.key())) continue;
    const auto id = value_as<int64_t>(item.value(), "an id in added_tokens.json");
    settings["added_tokens_decoder"][std::to_string(id)] = {{"content", item.key()},
                                                            {"special", special.contains(item.key())}};
  }
}

void add_named_tokens(const Json& settings, TokenizerJson& tokenizer) {
  for (Json token : named_tokens(settings)) {
    if (is_added_token(tokenizer, spelling_of(token))) continue;
    if (token.is_string()) token = {{"content", token}};
    token["special"] = true;
    tokenizer.add(token);
  }
}

// Keys that transformers 5 passes over when there is a tokenizer.json are passed over here too: add_bos_token,
// add_eos_token and, for BPE, clean_up_tokenization_spaces alone.
void refuse_unsupported_settings(const Json& settings, const Json& config) {
  const auto refuse = [&](const char* key) {
    const Json& value = member(settings, key);
    require(value.empty() || value == false, "tokenizer_config.json sets {}, which is not supported", key);
  };
  for (const char* key : {"split_special_tokens", "fast_tokenizer_files", "init_inputs"}) refuse(key);
  if (get<bool>(settings, "clean_up_tokenization_spaces", false)) {
    refuse("clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output");
  }
  if (tokenizer_class_of(get<std::string>(config, "model_type", "")).has_regex_fix) refuse("fix_mistral_regex");
}

void read_begin_and_ends(const Json& settings, std::span<const Json> configs, TokenizerJson& tokenizer) {
  Vocabulary& vocabulary = tokenizer.vocabulary;
  const auto named = [&](const char* key) {
    const Json& token = member(settings, key);
    return token.is_null() ? std::nullopt : tokenizer.find(spelling_of(token));
  };
  vocabulary.begin = named("bos_token");
  if (!vocabulary.begin && !vocabulary.opening.empty()) vocabulary.begin = vocabulary.opening.front();
  if (const std::optional<Token> end = named("eos_token")) vocabulary.ends.push_back(*end);
  for (const Json& config : configs) {
    if (!vocabulary.begin) vocabulary.begin = vocabulary.token_from(member(config, "bos_token_id"));
    vocabulary.add_ends(member(config, "eos_token_id"));
  }
  if (vocabulary.ends.empty() && !vocabulary.closing.empty()) vocabulary.ends = {vocabulary.closing.back()};
}

void read_named_tokens(const Json& settings, Vocabulary& vocabulary) {
  vocabulary.name_begin_and_end();
  for (const Json* group : {&settings, &member(settings, "extra_special_tokens")}) {
    for (const auto& item : group->items()) {
      if (!item.key().ends_with("_token")) continue;
      vocabulary.named_tokens.erase(item.key());
      if (item.value().is_string() || item.value().is_object())
        vocabulary.named_tokens[item.key()] = spelling_of(item.value());
    }
  }
}

/// Files of their own win over tokenizer_config.json. Of the additional ones, only that for tools is ever chosen.
void read_chat_templates(Source& source, const Json& settings, Vocabulary& vocabulary) {
  std::map<std::string, std::string>& templates = vocabulary.chat_templates;
  if (const auto path = source.find_extra("chat_template.jinja")) {
    templates["default"] = read_text(*path);
    if (const auto other = source.find_extra("additional_chat_templates/tool_use.jinja"))
      templates["tool_use"] = read_text(*other);
    return;
  }
  const Json& given = member(settings, "chat_template");
  if (given.is_array()) {
    for (const Json& each : given) templates[get<std::string>(each, "name")] = get<std::string>(each, "template");
  } else if (given.is_object()) {
    for (const auto& item : given.items())
      templates[item.key()] = value_as<std::string>(item.value(), "a chat template");
  } else if (const auto text = get<std::string>(settings, "chat_template", ""); !text.empty()) {
    templates["default"] = text;
  }
}

}  // namespace

void apply_tokenizer_config(Source& source, Json settings, TokenizerJson& tokenizer) {
  if (const Json given = source.optional_json("tokenizer_config.json"); !given.is_null()) settings.update(given);
  const Json config = source.optional_json("config.json");
  const std::array configs{config, member(config, "text_config"), source.optional_json("generation_config.json")};
  refuse_unsupported_settings(settings, configs[0]);
  if (!settings.contains("added_tokens_decoder")) read_older_token_files(source, settings, tokenizer);
  add_listed_tokens(member(settings, "added_tokens_decoder"), tokenizer);
  add_named_tokens(settings, tokenizer);
  apply_tokenizer_class(settings, configs[0], tokenizer.vocabulary);
  tokenizer.vocabulary.decoder.cleans_text = tokenizer.vocabulary.model != TokenizerModel::byte_pairs &&
                                             get<bool>(settings, "clean_up_tokenization_spaces", false);
  read_begin_and_ends(settings, configs, tokenizer);
  read_named_tokens(settings, tokenizer.vocabulary);
  read_chat_templates(source, settings, tokenizer.vocabulary);
}

}  // namespace frit::llm
