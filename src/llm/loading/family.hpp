#pragma once

#include "llm/architecture.hpp"
#include "llm/embedding/settings.hpp"
#include "llm/loading/settings.hpp"

namespace frit::llm {

/// Each file `families/<name>.cpp` defines `Family families::<name>()`, and the build lists them.
struct Family {
  /// Which tokenizer class transformers takes for it. An empty name stands for tokenizer.json as it is.
  struct TokenizerClass {
    std::string name{};
    /// Whatever class the model's files name.
    bool is_forced = false;
    /// transformers replaces its pattern if tokenizer_config.json has `fix_mistral_regex`.
    bool has_regex_fix = false;
  };
  struct Names {
    std::string model_type;  ///< in config.json
    std::string gguf;        ///< GGUF's `general.architecture`. Where several share one, the first stands for it.
    TokenizerClass tokenizer{};
    /// It wraps a text model, which is of this type unless its `text_config` names another.
    std::string text_model_type{};
  };

  std::vector<Names> names;
  void (*describe)(Settings& settings, Architecture& model);
};

Family::TokenizerClass tokenizer_class_of(const std::string& model_type);

/// What a model's files say that it is. No weight has been read.
struct Description {
  /// With `shared`, tensors will be views of the mapped files.
  Description(Source& source, bool shared);

  /// As the file calls its architecture.
  std::string name;
  Json config;
  Checkpoint checkpoint;
  std::optional<Settings> settings;
  Architecture architecture;
  EmbeddingSettings embedding;
};

}  // namespace frit::llm
