#include "llm/engine/scheduler.hpp"

#include "core/fail.hpp"
#include "core/independent_rows.hpp"

namespace frit::llm {
namespace {

/// A CPU is slow enough that longer chunks would stall the answers that are under way, and gains little by them.
constexpr int64_t kCpuChunkTokens = 128;
/// More gains a CPU nothing, and would be too much padding for a reproducible prompt.
constexpr int64_t kShortStepTokens = 512;

int64_t checked_step_tokens(int64_t tokens, Device device) {
  constexpr int64_t kMostTokens = 8192;
  require(tokens >= 2 && tokens <= kMostTokens, "step_tokens is {}, expected 2 to {}", tokens, kMostTokens);
  return device.is_cpu() ? std::min(tokens, kShortStepTokens) : tokens;
}

/// Only GPUs and AMX choose their arithmetic by the number of tokens.
int64_t fixed_prompt_tokens(Device device, const EngineOptions& options) {
  if (!options.reproducible) return 0;
  if (!device.is_cpu()) return std::clamp(options.step_tokens, int64_t{4} * kIndependentRows, kShortStepTokens);
  return device.features().find("AMX") != std::string::npos ? kCpuChunkTokens : 0;
}

/// Whether the work is about to cache enough of the job's prompt that the job should wait a step for it.
bool is_worth_waiting_for(const Work& work, const Job& job) {
  constexpr int64_t kLeastGain = 16;
  const Sequence& other = *work.job->sequence;
  const int64_t end = other.cached + kLeastGain;
  return work.tokens >= kLeastGain && end <= job.first_wanted() && other.scope == job.sequence->scope &&
         std::equal(other.tokens.begin(), other.tokens.begin() + end, job.sequence->tokens.begin());
}

}  // namespace

Scheduler::Scheduler(const Model& model, const EngineOptions& options, CacheOptions cache)
    : step_tokens_(checked_step_tokens(options.step_tokens, model.device())),
      fixed_prompt_tokens_(fixed_prompt_tokens(model.device(), options)),
      most_running_(step_tokens_ / 2) {
  const StreamScope scope{Stream(model.device())};
  cache.step_tokens = step_tokens_;
  runner_.emplace(model, cache, fixed_prompt_tokens_);
  if (options.draft) drafter_.emplace(model, *options.draft, runner_->pool.context());
}

void Scheduler::add(std::shared_ptr<Job> job) {
  job->stop_at_limit();
  job->flush();
  if (!job->has_ended()) waiting_.push_back(std::move(job));
}

EngineStats Scheduler::stats() const {
  EngineStats now = stats_;
  now.running = std::ssize(running_);
  now.waiting = std::ssize(waiting_);
  runner_->pool.count_pages(now);
  return now;
}

void Scheduler::publish(Job& job) {
  // With fixed shapes, a token that was generated has other bits than the same token in a prompt.
  const int64_t shared = fixed_prompt_tokens_ > 0 ? job.usage.prompt_tokens : job.sequence->size();
  if (!job.is_borrowed) runner_->pool.publish(*job.sequence, std::min(shared, job.sequence->cached));
}

void Scheduler::release(Job& job) {
  publish(job);
  if (!job.is_borrowed) runner_->pool.release(*job.sequence);
  if (drafter_) drafter_->release(job.draft);
}

void Scheduler::drop_ended() {
  std::erase_if(running_, [&](const auto& job) {
    const bool has_ended = job->has_ended();
    if (has_ended) release(*job);
    return has_ended;
  });
  if (is_idle()) most_running_ = step_tokens_ / 2;
}

void Scheduler::sweep() {
  std::erase_if(waiting_, [](const auto& job) { return job->has_ended(); });
  drop_ended();
}

void Scheduler::fail_all(const std::exception_ptr& error) {
  for (const auto& job : running_) job->channel->fail(error);
  for (const auto& job : std::exchange(waiting_, {})) job->channel->fail(error);
}

/// Its pages stay in the index for as long as they can, so it seldom starts from nothing again.
void Scheduler::set_aside_newest() {
  release(*waiting_.emplace_front(std::move(running_.back())));
  running_.pop_back();
  ++stats_.preemptions;
}

bool Scheduler::reserve_pages() {
  const size_t before = running_.size();
  for (size_t i = 0; i < running_.size();) {
    Sequence& sequence = *running_[i]->sequence;
    if (runner_->pool.reserve(sequence)) {
      ++i;
    } else if (running_.size() > 1) {
      set_aside_newest();
    } else {
      throw runner_->pool.exhausted(sequence.size());
    }
  }
  return running_.size() == before;
}

bool Scheduler::admit_next(std::span<const Work> works) {
  while (!waiting_.empty() && waiting_.front()->has_ended()) waiting_.pop_front();
  if (waiting_.empty() || std::ssize(running_) >= most_running_) return false;
  Job& job = *waiting_.front();
  Sequence& sequence = *job.sequence;
  if (std::ranges::any_of(works, [&](const Work& work) { return is_worth_waiting_for(work, job); })) return false;
  const int64_t reusable =
      fixed_prompt_tokens_ > 0 ? std::min(job.first_wanted(), job.usage.prompt_tokens - 1) : job.first_wanted();
  if (job.is_borrowed) runner_->pool.rewind(sequence, reusable);
  // The running answers grow, and one that is set aside wastes its work.
  const int64_t spare = (std::ssize(running_) + 1) / 2;
  PagePool& pool = runner_->pool;
  const bool has_pages = job.is_borrowed ? pool.reserve(sequence) : pool.admit(sequence, reusable, spare);
  if (!has_pages && !running_.empty()) return false;
  running_.push_back(std::move(waiting_.front()));
  waiting_.pop_front();
  if (!has_pages) throw pool.exhausted(sequence.size());
  if (!std::exchange(job.has_started, true)) {
    stats_.prompt_tokens += job.usage.prompt_tokens;
    stats_.cached_tokens += job.usage.cached_tokens = sequence.cached;
  }
  return true;
}

int64_t Scheduler::chunk_tokens(const Job& job, int64_t budget) const {
  const Sequence& sequence = *job.sequence;
  const int64_t tokens = std::min(budget, sequence.unread());
  if (fixed_prompt_tokens_ == 0) return tokens;
  if (!job.is_in_prompt()) return std::min<int64_t>(tokens, kIndependentRows);
  return std::min({tokens, fixed_prompt_tokens_, job.usage.prompt_tokens - sequence.cached,
                   job.first_wanted() + kIndependentRows - sequence.cached});
}

/// First a token for each answer that is under way, and then prompts, the oldest first.
std::vector<Work> Scheduler::schedule() {
  const bool has_room = reserve_pages();
  const auto is_decoding = [](const Job& job) { return job.sequence->unread() == 1 && !job.is_in_prompt(); };
  std::vector<Work> works;
  for (const auto& job : running_) {
    if (is_decoding(*job)) works.push_back({job.get(), 1});
  }
  int64_t budget = step_tokens_ - std::ssize(works);
  if (!works.empty() && runner_->model.device().is_cpu()) budget = std::min(budget, kCpuChunkTokens);
  const size_t admitted_before = running_.size();
  for (size_t i = 0; budget > 0 && (i < running_.size() || (has_room && admit_next(works))); ++i) {
    Job& job = *running_[i];
    if (i < admitted_before && is_decoding(job)) continue;
    budget -= works.emplace_back(Work{&job, chunk_tokens(job, budget)}).tokens;
  }
  return works;
}

/// Drafts take the rows that a decode step has nearly for free.
void Scheduler::add_drafts(std::span<Work> works, const Progress& progress) {
  const auto is_reading = [](const Work& work) { return work.job->sequence->unread() > 1 || work.job->is_in_prompt(); };
  if (!drafter_ || std::ranges::any_of(works, is_reading)) return;
  std::vector<Drafter::Wish> wishes;
  for (const Work& work : works)
    wishes.push_back(
        {*work.job->sequence, work.job->draft, std::min(kIndependentRows / std::ssize(works), work.job->room()) - 1});
  drafter_->guess(wishes, progress);
  for (size_t i = 0; i < works.size(); ++i) {
    Sequence& sequence = *works[i].job->sequence;
    if (runner_->pool.reserve(sequence, std::ssize(wishes[i].drafts)))
      works[i].drafts = works[i].job->allowed(wishes[i].drafts);
  }
}

/// In one pass. With fixed shapes, prompts and generated tokens go apart, in as many passes as their limits ask for.
bool Scheduler::run(std::span<const Work> works, const Progress& progress) {
  std::vector<Chunk> chunks;
  int64_t tokens = 0;
  int64_t rows = 0;
  for (const Work& work : works) {
    Chunk chunk = runner_->chunk(*work.job->sequence, work.tokens, work.rows(), work.drafts);
    tokens += chunk.size();
    rows += chunk.logits;
    if (fixed_prompt_tokens_ > 0) {
      chunk.is_single = !work.job->is_in_prompt();
      const bool fits =
          tokens <= (chunk.is_single ? kIndependentRows : fixed_prompt_tokens_) && rows <= kIndependentRows;
      const bool is_alike = chunks.empty() || (chunk.is_single == chunks[0].is_single &&
                                               work.job->is_scoring() == works[0].job->is_scoring());
      if (!fits || !is_alike) break;
    }
    chunks.push_back(chunk);
  }
  return run_pass(*runner_, works.first(chunks.size()), chunks, progress, stats_) &&
         (chunks.size() == works.size() || run(works.subspan(chunks.size()), progress));
}

/// Fewer jobs may fit in memory. Ranks cannot know of each other's memory, and other errors are the device's.
void Scheduler::recover(const Error& error) {
  if (error.kind() == ErrorKind::memory && running_.size() > 1 && !runner_->model.state().ranks.is_split()) {
    most_running_ = std::ssize(running_) / 2;
    while (std::ssize(running_) > most_running_) set_aside_newest();
    return;
  }
  if (running_.empty() && !waiting_.empty()) waiting_.front()->channel->fail(std::make_exception_ptr(error));
  for (const auto& job : running_) job->channel->fail(std::make_exception_ptr(error));
}

void Scheduler::advance(std::span<Work> works, const Progress& progress) {
  if (works.empty()) return;
  add_drafts(works, progress);
  ++stats_.steps;
  if (!run(works, progress)) {
    drop_ended();
    for (; !running_.empty(); set_aside_newest()) runner_->pool.release(*running_.back()->sequence);
    runner_->pool.widen();
  }
  for (const auto& job : running_) {
    const Sequence& sequence = *job->sequence;
    if (sequence.published < job->usage.prompt_tokens || sequence.cached / kPageSize > sequence.published / kPageSize)
      publish(*job);
  }
}

void Scheduler::step(const Progress& progress, const std::function<void()>& before_sending) {
  const StreamScope scope(runner_->stream);
  drop_ended();
  std::vector<std::shared_ptr<Job>> served;
  // Before an error, an earlier pass of the step may have given tokens.
  const auto send = [&] {
    if (before_sending) before_sending();
    std::ranges::for_each(served, &Job::flush);
  };
  try {
    std::vector<Work> works = schedule();
    served = running_;
    advance(works, progress);
    drop_ended();
    send();
  } catch (const Error& error) {
    send();
    if (error.kind() == ErrorKind::cancelled) throw;
    recover(error);
    drop_ended();
  } catch (...) {
    send();
    throw;
  }
}

}  // namespace frit::llm
