// What OpenAI's completions and chat completions share.
#pragma once

#include "server/api/generation.hpp"

namespace frit::server {

/// The most alternatives to a token whose log-probabilities a request may ask for.
inline constexpr int64_t kMostAlternatives = 20;

/// Streams a chunk for each part of a choice. A whole choice is the sum of its chunks.
class ChoiceWriter : public AnswerWriter {
 public:
  struct Names {
    const char* id_prefix;
    const char* whole;
    const char* chunk;
  };

  /// Reads `stream_options`.
  ChoiceWriter(const Task& task, const Names& names);

  void add(size_t index, const Request& request, const Answer& part) final;
  Json finish(const Usage& usage) final;
  void fail(const ApiError& error) final;

 protected:
  /// A choice as a chunk has it, or null if the part has nothing to show.
  virtual Json chunk_choice(size_t index, const Request& request, const Answer& part) = 0;
  /// From the sum of its chunks.
  virtual Json whole_choice(Json sum) const { return sum; }

 private:
  void send_chunk(Json choices, const Json& usage);

  /// The members that all chunks have.
  Json envelope_;
  bool sends_usage_;
  std::vector<Json> sums_;
};

/// Reads `n` and `stop`.
void read_choice_options(Task& task);

/// "stop" or "length", or null while it goes on.
Json finish_reason(Finish finish);

/// A token's text. One that is not whole characters is spelt as OpenAI does, such as "bytes:\xe2\x80".
std::string token_text(const Tokenizer& tokenizer, Token token);

/// JSON has no minus infinity, and this is what OpenAI gives in its place.
inline double finite_logprob(double logprob) { return std::max(-9999.0, logprob); }

}  // namespace frit::server
