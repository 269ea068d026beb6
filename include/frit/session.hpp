#pragma once

#include "frit/engine.hpp"

namespace frit {

/// As in `EngineOptions`. The cache of a given `context` is allocated at once.
struct SessionOptions {
  std::optional<int64_t> context{};
  std::optional<DType> cache_dtype{};
  std::optional<Draft> draft{};
};

struct GenerationReport {
  Finish finish = Finish::not_yet;
  int64_t prompt_tokens = 0;  ///< those that were not in the cache already
  int64_t generated_tokens = 0;
  double prompt_seconds = 0;  ///< until the first token was known
  double decode_seconds = 0;  ///< for the others
};

struct GenerationState;
struct SessionState;

/// Text that is generated as it is asked for.
class FRIT_API Generation {
 public:
  /// The next piece of valid UTF-8, or none at the end. `progress` hears of the prompt.
  std::optional<std::string> next(const Progress& progress = {});
  GenerationReport report() const;

 private:
  friend class Session;
  explicit Generation(std::shared_ptr<GenerationState> state) : state_(std::move(state)) {}
  std::shared_ptr<GenerationState> state_;
};

/// A sequence of tokens, and the KV cache that a model keeps of it.
class FRIT_API Session {
 public:
  explicit Session(const Model& model, const SessionOptions& options = {});

  /// Runs the model on more tokens. If that fails or is cancelled, none of them is kept.
  void append(std::span<const Token> ids, const Progress& progress = {});
  /// Takes back the last `count` tokens.
  void rewind(int64_t count);
  /// f32 [vocabulary], for the token that comes next.
  Tensor logits();
  /// Picks the next token. It is not appended.
  Token sample(const Sampling& sampling = {});

  std::vector<Token> tokens() const;
  int64_t context() const;
  size_t cache_bytes() const;

  /// Adds `prompt` to the session's text and continues it. Starting another generation ends this one.
  Generation start(std::string_view prompt, const GenerateOptions& options = {});
  /// Answers `messages`, which are the whole conversation. What the cache already holds of it is reused.
  Generation start(std::span<const Message> messages, const GenerateOptions& options = {});

  /// Receives each piece of text, and an empty one now and then during a long prompt. Returning false stops.
  using OnText = std::function<bool(std::string_view text)>;
  GenerationReport generate(std::string_view prompt, const OnText& on_text, const GenerateOptions& options = {});
  GenerationReport generate(std::span<const Message> messages, const OnText& on_text,
                            const GenerateOptions& options = {});

 private:
  std::shared_ptr<SessionState> state_;
};

}  // namespace frit
