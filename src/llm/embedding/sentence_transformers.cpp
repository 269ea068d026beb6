#include "llm/embedding/sentence_transformers.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "frit/files.hpp"

namespace frit::llm {
namespace {

using io::get;
using io::get_list;
using io::member;
using io::value_as;

std::string after_last_dot(const std::string& name) { return name.substr(name.rfind('.') + 1); }

Json members_called(const Json& object, std::initializer_list<const char*> keys) {
  Json kept = Json::object();
  for (const char* key : keys) kept[key] = member(object, key);
  return kept;
}

/// An entry of modules.json, with the configuration that its folder holds.
Json gather_module(Source& source, const Json& entry) {
  const auto type = get<std::string>(entry, "type");
  const auto path = get<std::string>(entry, "path", "");
  require(type.starts_with("sentence_transformers."), "the module {} is not supported", type);
  require(!contains(path, "..") && !path.starts_with('/'), "'{}' is not within the model's folder", path);
  const std::string name = after_last_dot(type);
  Json config;
  if (name == "Transformer") {
    require(path.empty(), "a Transformer in the folder '{}' is not supported", path);
    for (const char* kind : {"bert", "roberta", "xlm-roberta"}) {
      if (config.is_null()) config = source.optional_json(fmt::format("sentence_{}_config.json", kind));
    }
  } else if (name == "Pooling" || name == "LogitScore") {
    config = source.json(path + "/config.json");
  } else if (name == "Normalize" && !path.empty()) {
    config = source.optional_json(path + "/config.json");
  }
  return {{"type", name}, {"config", config}};
}

/// A key that is not read must be off or empty.
void refuse_other_keys(const Json& config, std::initializer_list<std::string_view> read) {
  for (const auto& item : config.items()) {
    require(std::ranges::count(read, item.key()) > 0 || item.value().empty() || item.value() == false,
            "{} = {} is not supported", item.key(), io::to_text(item.value()));
  }
}

void require_usual_text(const Json& config, const char* key, const std::string& usual) {
  const auto value = get<std::string>(config, key, usual);
  require(value == usual, "{} = \"{}\" is not supported, only \"{}\"", key, value, usual);
}

void read_length_limit(const Json& config, const char* key, EmbeddingSettings& settings) {
  // transformers writes 1e30 for no limit.
  const auto limit = get<double>(config, key, static_cast<double>(settings.max_tokens));
  require(limit >= 1, "{} is {}, expected 1 or more", key, limit);
  settings.max_tokens = static_cast<int64_t>(std::min<double>(limit, INT32_MAX));
}

void read_transformer_module(const Json& config, EmbeddingSettings& settings) {
  refuse_other_keys(config, {"max_seq_length", "do_lower_case", "transformer_task", "modality_config",
                             "module_output_name", "processing_kwargs", "unpad_inputs"});
  read_length_limit(config, "max_seq_length", settings);
  settings.lowercases = get<bool>(config, "do_lower_case", false);
  const Json& modalities = member(config, "modality_config");
  for (const Json& modality : modalities) {
    const auto output = get<std::string>(modality, "method_output_name", "");
    require(output == "last_hidden_state" || output == "logits", "method_output_name = \"{}\" is not supported",
            output);
  }
  const Json& processing = member(config, "processing_kwargs");
  refuse_other_keys(processing, {"chat_template"});
  if (!modalities.contains("message")) return;
  require_usual_text(modalities["message"], "format", "flat");
  Json variables{{"add_generation_prompt", false}};
  for (const auto& item : member(processing, "chat_template").items()) variables[item.key()] = item.value();
  for (const char* key : {"max_length", "truncation", "restore_suffix", "chat_template", "continue_final_message"})
    require(!variables.contains(key), "processing_kwargs.chat_template.{} is not supported", key);
  settings.template_args = io::to_text(variables);
}

void read_pooling_module(const Json& config, EmbeddingSettings& settings) {
  constexpr std::array kOlderFlags{"cls_token",           "max_tokens", "mean_tokens", "mean_sqrt_len_tokens",
                                   "weightedmean_tokens", "lasttoken"};  // In the order of `Pooling`.
  Json others = config;
  for (size_t i = 0; i < kOlderFlags.size(); ++i) {
    const std::string key = fmt::format("pooling_mode_{}", kOlderFlags[i]);
    if (get<bool>(config, key, false) && !config.contains("pooling_mode"))
      settings.pooling.push_back(static_cast<Pooling>(i));
    if (config.contains(key)) others.erase(key);
  }
  refuse_other_keys(others, {"pooling_mode", "include_prompt", "embedding_dimension", "word_embedding_dimension"});
  for (const Json& mode : member(config, "pooling_mode")) {  // Iterating a string gives that string.
    settings.pooling.push_back(pooling_called(value_as<std::string>(mode, "pooling_mode")));
  }
  if (settings.pooling.empty()) settings.pooling = {Pooling::mean};
  settings.pools_prompt = get<bool>(config, "include_prompt", true);
}

void read_logit_score_module(const Json& config, EmbeddingSettings& settings) {
  refuse_other_keys(config, {"true_token_id", "false_token_id", "module_input_name"});
  const auto add = [&](const char* key) {
    const auto id = get<int64_t>(config, key);
    require(id >= 0 && id <= INT32_MAX, "{} is {}, which no token has", key, id);
    settings.answers.push_back(static_cast<Token>(id));
  };
  add("true_token_id");
  if (!member(config, "false_token_id").is_null()) add("false_token_id");
}

void read_modules(const Json::array_t& modules, EmbeddingSettings& settings) {
  std::string previous;
  for (const Json& each : modules) {
    const auto type = get<std::string>(each, "type");
    const Json& config = member(each, "config");
    with_subject(fmt::format("its {} module", type), [&] {
      if (type == "Transformer" && previous.empty()) return read_transformer_module(config, settings);
      if (type == "Pooling" && previous == "Transformer") return read_pooling_module(config, settings);
      if (type == "LogitScore" && previous == "Transformer") return read_logit_score_module(config, settings);
      require(type == "Normalize" && previous == "Pooling",
              "it is not supported, only a Transformer and then Pooling and Normalize, or LogitScore");
      for (const char* key : {"module_input_name", "module_output_name"})
        require_usual_text(config, key, "sentence_embedding");
      settings.normalizes = true;
    });
    previous = type;
  }
}

void read_named_prompts(const Json& model, EmbeddingSettings& settings) {
  const Json& prompts = member(model, "prompts");
  for (const auto& item : prompts.items()) settings.prompts[item.key()] = get<std::string>(prompts, item.key(), "");
  if (member(model, "default_prompt_name").is_null()) return;
  const auto name = get<std::string>(model, "default_prompt_name");
  require(settings.prompts.contains(name), "default_prompt_name is '{}', which is not among its prompts", name);
  settings.default_prompt_name = name;
}

/// Each version of sentence-transformers has kept a score's activation in another place.
bool asks_for_sigmoid(const Json& model, const Json& config) {
  auto name = get<std::string>(config, "sbert_ce_default_activation_function", "Sigmoid");
  name = get<std::string>(member(config, "sentence_transformers"), "activation_fn", name);
  name = after_last_dot(get<std::string>(model, "activation_fn", name));
  require(name == "Sigmoid" || name == "Identity", "the activation_fn {} is not supported, only Sigmoid and Identity",
          name);
  return name == "Sigmoid";
}

}  // namespace

Json gather_sentence_transformers(Source& source, bool has_classifier) {
  const std::optional<io::fs::path> list = source.find_extra("modules.json");
  if (!list && !has_classifier) return {};
  Json files{{"config", members_called(source.json("config.json"),
                                       {"sentence_transformers", "sbert_ce_default_activation_function"})},
             {"tokenizer",
              members_called(source.optional_json("tokenizer_config.json"), {"model_max_length", "truncation_side"})}};
  if (!list) return files;
  files["model"] = source.optional_json("config_sentence_transformers.json");
  with_subject("modules.json", [&] {
    const Json entries = io::parse_ordered_json(read_text(*list));
    require(entries.is_array(), "it is not a list");
    for (const Json& entry : entries) files["modules"].push_back(gather_module(source, entry));
  });
  return files;
}

EmbeddingSettings read_sentence_transformers(const Json& files) {
  const Json& model = member(files, "model");
  const Json& tokenizer = member(files, "tokenizer");
  require(member(model, "truncate_dim").is_null(),
          "truncate_dim in config_sentence_transformers.json is not supported: remove it, and pass dimensions");
  EmbeddingSettings settings{.has_sigmoid = asks_for_sigmoid(model, member(files, "config")),
                             .cuts_start = member(tokenizer, "truncation_side") == "left",
                             .files = io::to_text(files)};
  read_length_limit(tokenizer, "model_max_length", settings);
  read_named_prompts(model, settings);
  read_modules(get_list(files, "modules"), settings);
  return settings;
}

}  // namespace frit::llm
