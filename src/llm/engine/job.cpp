#include "llm/engine/job.hpp"

#include "core/fail.hpp"
#include "llm/text/tokenizer_state.hpp"

namespace frit::llm {
namespace {

/// The next turn of a chat goes on from the start of the answer's header, and another chat from the end of the system
/// message. Those are at the prompt's last control token, and at the first that comes after a message of some length.
std::vector<int64_t> ends_of_messages(const ModelState& model, std::span<const Token> prompt) {
  constexpr int64_t kShortestWorthKeeping = 64;
  if (!model.tokenizer) return {};
  const auto& entries = model.tokenizer->state().vocabulary.tokens;
  std::vector<int64_t> ends;
  for (int64_t i = 1; i < std::ssize(prompt); ++i) {
    if (prompt[i] >= std::ssize(entries) || !entries[prompt[i]].is_control()) continue;
    if (ends.size() == 2 || (ends.size() == 1 && ends[0] < kShortestWorthKeeping)) ends.pop_back();
    ends.push_back(i);
  }
  return ends;
}

}  // namespace

std::vector<std::shared_ptr<Job>> Job::make(const Model& model, const EncodedPrompt& prompt,
                                            const GenerateOptions& options, const Options& setting) {
  constexpr int64_t kMostAnswers = 1024;
  require(options.n >= 1 && options.n <= kMostAnswers, "n is {}, expected 1 to {}", options.n, kMostAnswers);
  std::vector jobs{std::make_shared<Job>(model, prompt, options, setting)};
  while (std::ssize(jobs) < options.n) {
    Job& next = *jobs.emplace_back(std::make_shared<Job>(*jobs.back()));
    next.channel = std::make_shared<Channel>();
    next.sequence = std::make_shared<Sequence>(*next.sequence);
    next.sampling_.seed = static_cast<int64_t>(static_cast<uint64_t>(next.sampling_.seed.value_or(0)) + 1);
  }
  return jobs;
}

Job::Job(const Model& model, const EncodedPrompt& prompt, const GenerateOptions& options, const Options& setting)
    : sequence(std::make_shared<Sequence>(Sequence{prompt.tokens, options.cache_scope})),
      logprobs(options.logprobs),
      usage{.prompt_tokens = sequence->size()},
      sampling_(seeded(model.state(), options.sampling)),
      penalties_(sampling_, prompt.tokens),
      reply_(model, prompt, options, setting.parses),
      context_(options.context.value_or(setting.context)),
      max_tokens_(options.max_tokens.value_or(INT64_MAX)),
      next_scored_(setting.first_scored.value_or(options.prompt_logprobs ? 1 : sequence->size())) {
  constexpr int64_t kMostAlternatives = 100;
  require(max_tokens_ >= 0, "max_tokens is {}, expected 0 or more", max_tokens_);
  require(logprobs.value_or(0) >= 0 && logprobs.value_or(0) <= kMostAlternatives, "logprobs is {}, expected 0 to {}",
          logprobs.value_or(0), kMostAlternatives);
  require(context_ >= 1 && context_ <= setting.context, "the context is {} tokens, expected 1 to the cache's {}",
          context_, setting.context);
  require(sequence->size() > 0, "the prompt has no tokens");
  require_known_tokens(model.state(), prompt.tokens);
  require(sequence->size() <= context_, "the prompt makes {} tokens, but the context holds {}", sequence->size(),
          context_);
  sequence->marks = ends_of_messages(model.state(), prompt.tokens);
  sequence->marks.push_back(first_wanted());
}

int64_t Job::room() const { return std::min(max_tokens_ - usage.generated_tokens, context_ - sequence->size()); }

void Job::prepare(Sampler& sampler, int64_t first_row, std::span<const Token> drafts) {
  std::optional<Constraint>& constraint = reply_.constraint;
  const auto set = [&](int64_t ahead, const Penalties& penalties) {
    sampler.set(first_row + ahead, sampling_, sequence->size() + ahead, penalties);
    if (constraint) constraint->fill_mask(sampler.mask(first_row + ahead));
  };
  set(0, penalties_);
  if (drafts.empty()) return;
  Penalties later = penalties_;
  for (int64_t i = 0; i < std::ssize(drafts); ++i) {
    later.count(drafts[i]);
    if (constraint) constraint->accept(drafts[i]);
    set(i + 1, later);
  }
  if (constraint) constraint->rewind(std::ssize(drafts));
}

std::vector<Token> Job::allowed(std::vector<Token> drafts) {
  std::optional<Constraint>& constraint = reply_.constraint;
  const auto may_follow = [&](Token token) {
    return !reply_.is_end(token) && (!constraint || constraint->accept(token));
  };
  drafts.erase(std::ranges::find_if_not(drafts, may_follow), drafts.end());
  if (constraint) constraint->rewind(std::ssize(drafts));
  return drafts;
}

void Job::add_score(Logprob logprob) {
  part_.prompt_logprobs.push_back(std::move(logprob));
  ++next_scored_;
}

bool Job::add_token(Token token, std::optional<Logprob> logprob) {
  ++usage.generated_tokens;
  if (reply_.is_end(token)) {
    reply_.finish(Finish::end_of_text, part_);
    return false;
  }
  if (reply_.constraint && !reply_.constraint->accept(token))
    fail(ErrorKind::runtime, "the constraint refuses token {}, which its mask allowed", token);
  sequence->tokens.push_back(token);
  penalties_.count(token);
  part_.tokens.push_back(token);
  if (logprob) part_.logprobs.push_back(*std::move(logprob));
  reply_.add(token, part_);
  return part_.finish == Finish::not_yet && room() > 0;
}

void Job::stop_at_limit() {
  if (part_.finish == Finish::not_yet && !is_scoring() && room() == 0)
    reply_.finish(usage.generated_tokens == max_tokens_ ? Finish::max_tokens : Finish::context_full, part_);
}

void Job::flush() {
  if (part_.finish == Finish::not_yet && part_.tokens.empty() && part_.prompt_logprobs.empty()) return;
  part_.usage = usage;
  channel->push(std::exchange(part_, {}));
}

void Job::finish(Finish reason) {
  if (has_ended()) return;
  reply_.finish(reason, part_);
  flush();
}

}  // namespace frit::llm
