#include "llm/loading/family.hpp"

#include "core/fail.hpp"
#include "families.inc"
#include "llm/embedding/model_files.hpp"

namespace frit::llm {
namespace {

std::pair<Family, Family::Names> find_family(const std::string& name, bool is_gguf) {
  std::string known;
  for (const auto& make : families::kAll) {
    const Family family = make();
    for (const Family::Names& names : family.names) {
      if ((is_gguf ? names.gguf : names.model_type) == name) return {family, names};
      known += fmt::format(" '{}'", names.model_type);
    }
  }
  fail(ErrorKind::value, "architecture '{}' is not supported, only{}", name, known);
}

/// The text model's part of config.json. The wrapper decides whether the output matrix is tied.
Json text_config(const Json& wrapper, const std::string& usual_type) {
  Json config = io::member(wrapper, "text_config");
  require(config.is_object(), "config.json has no text_config");
  config["model_type"] = io::get<std::string>(config, "model_type", usual_type);
  config["tie_word_embeddings"] = io::member(wrapper, "tie_word_embeddings") != false;
  return config;
}

/// transformers and llama.cpp act on these whatever the family is.
void check_general_settings(Settings& settings, const Architecture& model) {
  if (!model.encoder) settings.assume({"is_causal", "attention.causal"}, {true});
  settings.assume({"per_layer_config"}, {Json::object()});
  settings.ignore({"vocab_size", "tensor_data_layout"});
}

}  // namespace

Family::TokenizerClass tokenizer_class_of(const std::string& model_type) {
  for (const auto& make : families::kAll) {
    for (const Family::Names& names : make().names) {
      if (names.model_type == model_type) return names.tokenizer;
    }
  }
  return {.has_regex_fix = model_type.empty()};
}

Description::Description(Source& source, bool shared) : checkpoint(source, shared) {
  source.choose_weights();
  const bool is_gguf = checkpoint.is_gguf();
  if (!is_gguf) config = source.json("config.json");
  const Json& values = is_gguf ? source.gguf()->header().metadata : config;
  name = io::get<std::string>(values, is_gguf ? "general.architecture" : "model_type");
  auto [family, names] = find_family(name, is_gguf);
  checkpoint.follow_quantization(io::member(config, "quantization_config"));
  if (!names.text_model_type.empty() && !is_gguf) {
    config = text_config(config, names.text_model_type);
    std::tie(family, names) = find_family(io::get<std::string>(config, "model_type"), false);
  }
  family.describe(settings.emplace(values, names.model_type, names.gguf, checkpoint), architecture);
  check_general_settings(*settings, architecture);
  embedding = describe_embedding(source, *settings, architecture);
  settings->refuse_unread();
}

}  // namespace frit::llm
