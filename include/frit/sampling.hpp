#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "frit/tokenizer.hpp"

namespace frit {

/// How the next token is picked: see the `sample` operator. The defaults pick the likeliest.
struct Sampling {
  double temperature = 0;
  int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  /// Applies to every token in the session.
  double repetition_penalty = 1;
  /// Without one, each answer is drawn afresh.
  std::optional<int64_t> seed{};
  /// These are taken off the logit of each token that the answer already has: once, and for each time that it has it.
  double presence_penalty = 0;
  double frequency_penalty = 0;
  /// Added to these tokens' logits. Minus infinity bans a token.
  std::vector<std::pair<Token, double>> logit_bias{};
};

struct GenerateOptions {
  /// Without it, generation runs until the model ends its text or the context is full.
  std::optional<int64_t> max_tokens{};
  Sampling sampling{};
  /// Generation ends before the first of these, which is not part of the text.
  std::vector<std::string> stop{};
  /// For messages, as in `ChatOptions`.
  std::string chat_format{};
  std::string chat_template{};
  std::string tools{};
  std::string template_args{};
  /// With tools: "auto", "none", "required", or the name of the one to call.
  std::string tool_choice{};
  /// The answer follows one of these: a JSON schema, a regular expression, or a grammar in GBNF.
  std::optional<std::string> json_schema{};
  std::optional<std::string> regex{};
  std::optional<std::string> grammar{};
  /// How many answers to give. They share their prompt, and the i-th has `seed + i`.
  int64_t n = 1;
  /// Asks for each token's log-probability, with this many of the likeliest alternatives.
  std::optional<int64_t> logprobs{};
  /// Asks the same for the prompt's tokens.
  bool prompt_logprobs = false;
  /// The most tokens that the prompt and the answer may have together.
  std::optional<int64_t> context{};
  /// The model's end tokens do not end the answer.
  bool ignore_end_tokens = false;
  /// An engine reuses prefixes only between requests that have the same scope.
  std::string cache_scope{};

  ChatOptions chat() const { return {chat_format, chat_template, tools, template_args}; }
};

/// What generation_config.json or GGUF's `general.sampling` keys ask for.
struct GenerationDefaults {
  GenerateOptions options{};
  /// The settings among them that frit cannot follow, such as "num_beams = 4".
  std::vector<std::string> unsupported{};
};

}  // namespace frit
