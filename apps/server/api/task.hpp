// What the endpoints that generate have in common: their parameters.
#pragma once

#include "server/api/endpoints.hpp"

namespace frit::server {

/// The most answers to one request: its prompts times `n`.
inline constexpr int64_t kMostAnswers = 256;

struct Task {
  /// Reads the model, `stream`, the sampling settings and the constraints, which have one spelling in all the APIs.
  /// What is left out follows the model's files.
  explicit Task(const Call& call);

  void read_max_tokens(std::string_view key);
  void read_stop(std::string_view key);

  Fields body;
  const ServedModel& served;
  bool streams;
  std::vector<Prompt> prompts;
  GenerateOptions options;
  /// If not, an answer ends with its first tool call.
  bool allows_several_calls = true;
};

/// A list of token ids, or nothing if `value` is anything else.
std::optional<std::vector<Token>> as_tokens(const Json& value);

using TextOrTokens = std::variant<std::string, std::vector<Token>>;
/// A text, a list of token ids, or a list of up to `most` of those.
std::vector<TextOrTokens> read_inputs(const Fields& body, std::string_view key, int64_t most);

}  // namespace frit::server
