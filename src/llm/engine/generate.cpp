// Model::generate and Model::score, each of which runs a scheduler of its own to the end.
#include "core/fail.hpp"
#include "io/file.hpp"
#include "llm/engine/scheduler.hpp"

namespace frit {
namespace {

using Channels = std::vector<std::shared_ptr<llm::Channel>>;

void add_jobs(llm::Scheduler& scheduler, const std::vector<std::shared_ptr<llm::Job>>& jobs, Channels& channels) {
  for (const auto& job : jobs) {
    channels.push_back(job->channel);
    scheduler.add(job);
  }
}

/// It gives up as soon as it comes to an error.
std::vector<Answer> run_to_the_end(llm::Scheduler& scheduler, const Channels& channels, std::string_view task,
                                   const Progress& progress) {
  std::vector<Answer> answers;
  for (const auto& channel : channels) {
    while (!channel->has_ended()) {
      const EngineStats now = scheduler.stats();
      io::report(progress, task, std::ssize(channels) - now.running - now.waiting, std::ssize(channels));
      scheduler.step(progress);
    }
    answers.push_back(channel->whole());
  }
  return answers;
}

std::string generate_one(const Model& model, const Prompt& prompt, const GenerateOptions& options) {
  require(options.n == 1, "n is {}: pass a list of prompts to get a list of answers", options.n);
  return model.generate({&prompt, 1}, options)[0];
}

std::vector<Token> continued(const Model& model, const Prompt& context, std::vector<Token> tokens, const Prompt& more) {
  require(!std::holds_alternative<std::vector<Message>>(more), "a continuation is a text or tokens, and not messages");
  const auto* start = std::get_if<std::string>(&context);
  const auto* end = std::get_if<std::string>(&more);
  if (start != nullptr && end != nullptr && !start->empty()) return llm::encode_prompt(model, *start + *end, {}).tokens;
  const std::vector<Token> added = llm::encode_prompt(model, more, {}, /*is_first=*/false).tokens;
  tokens.insert(tokens.end(), added.begin(), added.end());
  return tokens;
}

}  // namespace

std::vector<std::string> Model::generate(std::span<const Prompt> prompts, const GenerateOptions& options,
                                         const Progress& progress) const {
  llm::Scheduler scheduler(*this, {}, {.context = options.context});
  Channels channels;
  for (const Prompt& prompt : prompts) {
    const auto add = [&] {
      const llm::Job::Options setting{scheduler.runner().pool.context()};
      add_jobs(scheduler, llm::Job::make(*this, llm::encode_prompt(*this, prompt, options), options, setting),
               channels);
    };
    if (prompts.size() == 1) {
      add();
    } else {
      with_subject(fmt::format("prompt {}", &prompt - prompts.data()), add);
    }
  }
  std::vector<std::string> texts;
  for (Answer& answer : run_to_the_end(scheduler, channels, "generating", progress))
    texts.push_back(std::move(answer.text));
  return texts;
}

std::string Model::generate(std::string_view prompt, const GenerateOptions& options) const {
  return generate_one(*this, std::string(prompt), options);
}

std::string Model::generate(std::span<const Message> messages, const GenerateOptions& options) const {
  return generate_one(*this, std::vector(messages.begin(), messages.end()), options);
}

std::vector<double> Model::score(const Prompt& context, std::span<const Prompt> continuations,
                                 const Progress& progress) const {
  llm::Scheduler scheduler(*this, {}, {});
  const std::vector<Token> before = llm::encode_prompt(*this, context, {}).tokens;
  require(!before.empty(), "the context has no tokens");
  Channels channels;
  for (const Prompt& continuation : continuations) {
    with_subject(fmt::format("continuation {}", channels.size()), [&] {
      const llm::EncodedPrompt whole{continued(*this, context, before, continuation)};
      const int64_t common = std::ranges::mismatch(before, whole.tokens).in1 - before.begin();
      require(common > 0, "it joins the context's first token, which nothing predicts");
      const llm::Job::Options setting{.context = scheduler.runner().pool.context(), .first_scored = common};
      add_jobs(scheduler, llm::Job::make(*this, whole, {.max_tokens = 0}, setting), channels);
    });
  }
  std::vector<double> sums;
  for (const Answer& answer : run_to_the_end(scheduler, channels, "scoring", progress)) {
    double& sum = sums.emplace_back();
    for (const Logprob& each : answer.prompt_logprobs) sum += each.logprob;
  }
  return sums;
}

}  // namespace frit
