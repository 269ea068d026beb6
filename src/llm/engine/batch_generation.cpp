// Model::generate for a list of prompts.
#include <numeric>

#include "core/fail.hpp"
#include "frit/batch.hpp"
#include "io/file.hpp"
#include "llm/engine/decoder.hpp"
#include "llm/engine/reply.hpp"
#include "llm/engine/sampler.hpp"

namespace frit {
namespace {

constexpr int64_t kMostTogether = 64;
constexpr int64_t kMostOnRanks = 16;

struct Job {
  llm::Reply reply;
  std::vector<Token> tokens{};
  std::string text{};
  int64_t sequence = 0;

  /// It then ends if it may pick no more.
  void check_limit(int64_t context) {
    const Finish limit = reply.limit(std::ssize(tokens), context);
    if (!reply.has_ended() && limit != Finish::not_yet) text += reply.finish(limit);
  }
};

/// All are checked before any is run.
std::vector<Job> read_prompts(const Model& model, std::span<const Prompt> prompts, const GenerateOptions& options,
                              int64_t context) {
  std::vector<Job> jobs;
  for (const Prompt& prompt : prompts) {
    Job& job = jobs.emplace_back(Job{llm::Reply(model, options)});
    with_subject(fmt::format("prompt {}", jobs.size() - 1), [&] {
      const auto* text = std::get_if<std::string>(&prompt);
      job.tokens = text != nullptr ? job.reply.read(*text, true) : job.reply.read(std::get<1>(prompt));
      llm::require_known_tokens(model.state(), job.tokens);
      require(std::ssize(job.tokens) <= context, "it makes {} tokens, but the context holds {}", job.tokens.size(),
              context);
    });
    job.check_limit(context);
  }
  return jobs;
}

/// Their caches take at most a quarter of the memory that is left. Ranks must agree, so theirs do not go by it.
int64_t most_together(const Model& model, int64_t context) {
  if (model.state().ranks.is_split()) return kMostOnRanks;
  const size_t each = llm::KvCache::bytes_for(model.state(), context);
  const MemoryUse use = model.device().memory();
  return std::clamp(static_cast<int64_t>((use.limit - std::min(use.limit, use.in_use)) / 4 / each), int64_t{1},
                    kMostTogether);
}

/// Other programs may hold memory too, and a device may limit the size of one allocation.
Batch largest_batch(const Model& model, int64_t& sequences, int64_t context) {
  for (;; sequences /= 2) {
    try {
      return {model, sequences, {.context = context}};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::memory || sequences == 1 || model.state().ranks.is_split()) throw;
    }
  }
}

void take_tokens(std::span<Job* const> jobs, const Tensor& logits, int64_t context) {
  std::vector<llm::SampledRow> rows;
  for (const Job* job : jobs) rows.push_back({job->tokens, job->reply.sampling()});
  // A batch gives only finite logits.
  const std::vector<Token> picked = llm::pick_tokens(logits, rows).value();
  for (size_t i = 0; i < jobs.size(); ++i) {
    jobs[i]->text += jobs[i]->reply.accept(picked[i], jobs[i]->tokens);
    jobs[i]->check_limit(context);
  }
}

}  // namespace

std::vector<std::string> Model::generate(std::span<const Prompt> prompts, const GenerateOptions& options,
                                         const Progress& progress) const {
  if (prompts.empty()) return {};
  const int64_t context = llm::checked_context(*state_, std::nullopt);
  std::vector<Job> jobs = read_prompts(*this, prompts, options, context);
  // The batch's context is no longer than it has to be, but it must choose the rotary frequencies that a session would.
  int64_t longest = state_->architecture.short_context + 1;
  for (const Job& job : jobs) longest = std::max(longest, std::ssize(job.tokens));
  const int64_t needed = std::min(context, longest + std::min(context, options.max_tokens.value_or(context)));
  const StreamScope scope{Stream(device())};
  int64_t together = std::min(std::ssize(jobs), most_together(*this, needed));
  Batch batch = largest_batch(*this, together, needed);
  std::vector<int64_t> idle(together);
  std::iota(idle.rbegin(), idle.rend(), 0);
  std::vector<Job*> running;
  for (auto next = jobs.begin(); next != jobs.end() || !running.empty();) {
    io::report(progress, "generating", next - jobs.begin() - std::ssize(running), std::ssize(jobs));
    if (next != jobs.end() && !idle.empty()) {
      Job& job = *running.emplace_back(&*next++);
      job.sequence = idle.back();
      idle.pop_back();
      if (!job.reply.has_ended())
        take_tokens(std::span(running).last(1), batch.append(job.sequence, job.tokens, progress).expand_dims(0),
                    context);
    } else {
      std::vector<int64_t> sequences;
      std::vector<Token> ids;
      for (const Job* job : running) {
        sequences.push_back(job->sequence);
        ids.push_back(job->tokens.back());
      }
      take_tokens(running, batch.step(sequences, ids), context);
    }
    std::erase_if(running, [&](const Job* job) {
      if (job->reply.has_ended()) batch.rewind(idle.emplace_back(job->sequence), batch.length(job->sequence));
      return job->reply.has_ended();
    });
  }
  std::vector<std::string> texts;
  texts.reserve(jobs.size());
  for (Job& job : jobs) texts.push_back(std::move(job.text));
  return texts;
}

}  // namespace frit
