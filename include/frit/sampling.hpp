#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "frit/chat.hpp"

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

  ChatOptions chat() const { return {chat_format, chat_template, tools, template_args}; }
};

/// What generation_config.json or GGUF's `general.sampling` keys ask for.
struct GenerationDefaults {
  GenerateOptions options{};
  /// The settings among them that frit cannot follow, such as "num_beams = 4".
  std::vector<std::string> unsupported{};
};

}  // namespace frit
