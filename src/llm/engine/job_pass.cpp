#include "llm/engine/job_pass.hpp"

#include <chrono>

#include "io/file.hpp"
#include "llm/engine/logprobs.hpp"

namespace frit::llm {
namespace {

/// A work's rows of logits. The first `scored` follow tokens of the prompt, and any others pick tokens.
struct WorkRows {
  const Work& work;
  int64_t first;
  int64_t scored;
  int64_t picking;
};

std::vector<WorkRows> rows_of(std::span<const Work> works) {
  std::vector<WorkRows> all;
  int64_t first = 0;
  for (const Work& work : works) {
    const int64_t picking = work.tokens == work.job->sequence->unread() ? 1 + std::ssize(work.drafts) : 0;
    all.push_back({work, first, work.rows() - picking, work.job->room() > 0 ? picking : 0});
    first += work.rows();
  }
  return all;
}

void for_each_job(std::span<const WorkRows> all, const auto& body) {
  for (const WorkRows& rows : all) {
    try {
      if (!rows.work.job->has_ended()) body(*rows.work.job, rows);
    } catch (const Error&) {
      rows.work.job->channel->fail(std::current_exception());
    }
  }
}

/// By row, for those that need one.
std::map<int64_t, Logprob> wanted_logprobs(const Tensor& logits, std::span<const WorkRows> all,
                                           std::span<const Token> picked) {
  std::vector<LogprobQuery> queries;
  for_each_job(all, [&](const Job& job, const WorkRows& rows) {
    for (int64_t i = 0; i < rows.scored + (job.logprobs ? rows.picking : 0); ++i) {
      const Token token = i < rows.scored ? job.sequence->tokens[job.first_wanted() + 1 + i] : picked[rows.first + i];
      if (token != Sampler::kNone) queries.push_back({rows.first + i, token, job.logprobs.value_or(0)});
    }
  });
  std::vector<Logprob> found = log_probabilities(logits, queries);
  std::map<int64_t, Logprob> by_row;
  for (size_t i = 0; i < queries.size(); ++i) by_row.emplace(queries[i].row, std::move(found[i]));
  return by_row;
}

struct Outcome {
  /// False if the row gave no token, and the cache should be widened.
  bool has_token(int64_t row) {
    if (picked[row] != Sampler::kNone) return true;
    require_fault_in_logits(logits.select(0, row));
    if (!cache.can_widen()) throw cache.not_finite();
    has_overflow = true;
    return false;
  }

  /// Each row's token is the one that the answer would have had without drafts. A draft that is that token makes the
  /// next row count too. Gives how many did.
  int64_t hand_to(Job& job, const WorkRows& rows) {
    int64_t row = rows.first;
    for (; row < rows.first + rows.scored; ++row) {
      if (!has_token(row)) return 0;
      job.add_score(logprobs.at(row));
    }
    int64_t accepted = 0;
    for (; accepted < rows.picking && has_token(row); ++row, ++accepted) {
      const bool goes_on = job.add_token(picked[row], job.logprobs ? std::optional(logprobs.at(row)) : std::nullopt);
      if (!goes_on || accepted + 1 == rows.picking || picked[row] != rows.work.drafts[accepted]) break;
    }
    return accepted;
  }

  const KvCache& cache;
  const Tensor& logits;
  const std::vector<Token>& picked;
  std::map<int64_t, Logprob> logprobs;
  bool has_overflow = false;
};

DecoderOptions decoder_options(const Runner& runner, std::span<const Work> works, const Progress& progress) {
  DecoderOptions options{.is_exact =
                             std::ranges::any_of(works, [](const Work& work) { return work.job->is_scoring(); })};
  const auto reading = std::ranges::find_if(works, [](const Work& work) { return work.job->is_in_prompt(); });
  if (reading == works.end() || !progress) return options;
  options.after_layer = [&progress, &work = *reading, layers = runner.model.info().layers](int64_t layer) {
    const Sequence& sequence = *work.job->sequence;
    const int64_t known = std::min(sequence.cached, work.job->usage.cached_tokens);
    io::report(progress, "reading the prompt", sequence.cached - known + work.tokens * (layer + 1) / layers,
               sequence.size() - known);
  };
  return options;
}

}  // namespace

int64_t Work::rows() const {
  return std::max<int64_t>(0, job->sequence->cached + tokens - job->first_wanted()) + std::ssize(drafts);
}

bool run_pass(Runner& runner, std::span<const Work> works, std::span<const Chunk> chunks, const Progress& progress,
              EngineStats& stats) {
  const auto started = std::chrono::steady_clock::now();
  const std::vector<WorkRows> all = rows_of(works);
  const Tensor logits = runner.run(chunks, decoder_options(runner, works, progress));
  // A GPU is at work while the masks are made.
  Sampler sampler(logits);
  for_each_job(all, [&](Job& job, const WorkRows& rows) {
    if (rows.picking > 0) job.prepare(sampler, rows.first + rows.scored, rows.work.drafts);
  });
  const std::vector<Token> picked = sampler.pick();
  Outcome outcome{runner.pool.cache, logits, picked, wanted_logprobs(logits, all, picked)};
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  for_each_job(all, [&](Job& job, const WorkRows& rows) {
    const int64_t generated = job.usage.generated_tokens;
    (generated == 0 ? job.usage.prompt_seconds : job.usage.decode_seconds) += seconds;
    const int64_t accepted = outcome.hand_to(job, rows);
    runner.pool.advance(*job.sequence, rows.work.tokens + accepted);
    job.draft.learn(std::ssize(rows.work.drafts), accepted);
    stats.generated_tokens += job.usage.generated_tokens - generated;
    stats.drafted_tokens += std::ssize(rows.work.drafts);
    stats.accepted_tokens += accepted;
    job.stop_at_limit();
  });
  return !outcome.has_overflow;
}

}  // namespace frit::llm
