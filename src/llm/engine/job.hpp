#pragma once

#include "llm/engine/channel.hpp"
#include "llm/engine/drafter.hpp"
#include "llm/engine/reply.hpp"
#include "llm/engine/sampler.hpp"

namespace frit::llm {

/// One answer, as the scheduler works on it. Other threads touch only its channel.
class Job {
 public:
  struct Options {
    int64_t context;
    /// As in `Reply`.
    bool parses = false;
    /// The prompt's tokens from this one on get log-probabilities.
    std::optional<int64_t> first_scored{};
  };

  /// One for each of the `n` answers. It refuses faulty options, and a prompt that is too long.
  static std::vector<std::shared_ptr<Job>> make(const Model& model, const EncodedPrompt& prompt,
                                                const GenerateOptions& options, const Options& setting);
  Job(const Model& model, const EncodedPrompt& prompt, const GenerateOptions& options, const Options& setting);

  /// Its channel may learn of it only at the next `flush`.
  bool has_ended() const { return part_.finish != Finish::not_yet || channel->has_ended(); }
  bool is_in_prompt() const { return sequence->cached < usage.prompt_tokens; }
  /// The position of the first token whose logits it still needs. Those before it may come from the cache.
  int64_t first_wanted() const { return (is_scoring() ? next_scored_ : sequence->size()) - 1; }
  bool is_scoring() const { return next_scored_ < usage.prompt_tokens; }
  /// How many more tokens it may pick.
  int64_t room() const;

  /// Sets the rows that follow its last token, and each of the drafts.
  void prepare(Sampler& sampler, int64_t first_row, std::span<const Token> drafts);
  /// The first drafts, as far as the answer may go that way.
  std::vector<Token> allowed(std::vector<Token> drafts);
  /// For the prompt's next token that has no log-probability yet.
  void add_score(Logprob logprob);
  /// Takes a token that has been picked. Unless it ends the text, it joins the sequence. False if the answer has ended.
  bool add_token(Token token, std::optional<Logprob> logprob);
  /// Ends the answer if it has no room left.
  void stop_at_limit();
  /// Sends what is new through the channel.
  void flush();
  void finish(Finish reason);

  std::shared_ptr<Channel> channel = std::make_shared<Channel>();
  std::shared_ptr<Sequence> sequence;
  /// The sequence is a session's, and keeps its pages.
  bool is_borrowed = false;
  bool has_started = false;
  /// How many alternatives each log-probability has, if the answer's are wanted.
  std::optional<int64_t> logprobs;
  Usage usage;
  DraftState draft;

 private:
  Sampling sampling_;
  Penalties penalties_;
  Reply reply_;
  int64_t context_;
  int64_t max_tokens_;
  int64_t next_scored_;
  Answer part_;
};

}  // namespace frit::llm
