#pragma once

#include "frit/model.hpp"

namespace frit {

/// Tokens that are guessed, and then checked in one step. An answer is the same with them as without.
struct Draft {
  /// It guesses that the text repeats something that is already in the context.
  static Draft lookup() { return {}; }
  /// If given, this smaller model with the same tokenizer makes the guesses.
  std::optional<Model> model{};
};

struct EngineOptions {
  /// The most tokens in a request. The default is the model's own, as far as memory allows.
  std::optional<int64_t> context{};
  /// The size of the KV cache. By default it grows as it is needed.
  std::optional<int64_t> cache_bytes{};
  /// The default is f32 for an f32 model. Otherwise it is f16, and turns into bf16 if the model's values overflow that.
  /// f8_e4m3 takes half of that, and is less exact.
  std::optional<DType> cache_dtype{};
  std::optional<Draft> draft{};
  /// On a GPU and with AMX, gives a token the same logits whatever else the engine does. Other CPUs always do.
  bool reproducible = false;
  /// The most tokens in a step. Half as many answers may be under way, and the others wait.
  int64_t step_tokens = 1024;
  /// Without a thread of its own, the engine works only in `step` and in calls that wait for it. Ranks that share a
  /// model must make the same steps, so their engines never have one.
  bool background = true;
};

enum class Finish : uint8_t { not_yet, end_of_text, max_tokens, stop_string, context_full, cancelled };

/// Such as "end_of_text".
FRIT_API std::string_view name(Finish finish);

/// By the model's own logits, before penalties, temperature and constraints.
struct Logprob {
  Token token = 0;
  double logprob = 0;
  /// The likeliest tokens in its place, best first.
  std::vector<std::pair<Token, double>> alternatives{};
};

struct Usage {
  int64_t prompt_tokens = 0;
  /// Those of the prompt that were in the cache already.
  int64_t cached_tokens = 0;
  /// An end token counts.
  int64_t generated_tokens = 0;
  /// The time of its steps: until the first token was known, and for the others.
  double prompt_seconds = 0;
  double decode_seconds = 0;
};

/// An answer, or the part of it that is new.
struct Answer {
  /// Valid UTF-8. In an answer to messages, it has neither the reasoning nor the calls.
  std::string text{};
  std::string reasoning{};
  std::vector<ToolCall> tool_calls{};
  /// Without the end token.
  std::vector<Token> tokens{};
  /// If they were asked for: one for each of `tokens`, and one for each of the prompt's tokens but its first.
  std::vector<Logprob> logprobs{};
  std::vector<Logprob> prompt_logprobs{};
  Finish finish = Finish::not_yet;
  /// The stop string that ended it, if one did.
  std::string stop{};
  Usage usage{};
};

struct EngineStats {
  /// Answers, now.
  int64_t running = 0;
  int64_t waiting = 0;
  /// The cache's pages: how many it has, may have, and has given to running answers.
  int64_t pages = 0;
  int64_t most_pages = 0;
  int64_t used_pages = 0;
  int64_t cache_bytes = 0;
  // The others are totals.
  int64_t steps = 0;
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
  /// How often an answer was set aside for lack of pages.
  int64_t preemptions = 0;
};

class Engine;
struct EngineState;
struct RequestState;

/// An answer that an engine is working on. Copies share it, and it is cancelled when the last of them has gone.
class FRIT_API Request {
 public:
  /// Waits for more of the answer, and gives what is new. The last part has a `finish`, and after it there is none.
  /// `progress` is called now and then meanwhile. If the request has failed, this throws its error.
  std::optional<Answer> next(const Progress& progress = {}) const;
  /// Waits for the end, and gives the whole answer.
  Answer result(const Progress& progress = {}) const;
  /// Whether `next` would return at once.
  bool is_ready() const;
  /// Calls `callback` once, as soon as that is so, on whichever thread makes it so. It must not wait or throw.
  void when_ready(std::function<void()> callback) const;
  /// Ends all of its answers, which keep what they have.
  void cancel() const;
  /// Each of the `n` answers. The request that `submit` gives stands for the first.
  std::vector<Request> choices() const;
  const std::vector<Token>& prompt_tokens() const;
  Engine engine() const;

 private:
  friend class Engine;
  Request(std::shared_ptr<RequestState> state, size_t choice) : state_(std::move(state)), choice_(choice) {}
  std::shared_ptr<RequestState> state_;
  size_t choice_;
};

/// Generates any number of answers together, from one KV cache. Copies and threads share it.
class FRIT_API Engine {
 public:
  explicit Engine(const Model& model, const EngineOptions& options = {});

  /// Checks the prompt and the options, and returns without waiting for the model.
  Request submit(const Prompt& prompt, const GenerateOptions& options = {}) const;
  /// For an engine without a thread: makes one step. False if there is nothing to do.
  bool step(const Progress& progress = {}) const;

  const Model& model() const;
  int64_t context() const;
  bool has_thread() const;
  EngineStats stats() const;

 private:
  friend class Request;
  explicit Engine(std::shared_ptr<EngineState> state) : state_(std::move(state)) {}
  std::shared_ptr<EngineState> state_;
};

}  // namespace frit
