#include "llm/engine/channel.hpp"

#include <utility>

namespace frit::llm {
namespace {

void append_part(Answer& answer, const Answer& part) {
  const auto append = [&](auto Answer::*list) {
    (answer.*list).insert((answer.*list).end(), (part.*list).begin(), (part.*list).end());
  };
  append(&Answer::text);
  append(&Answer::reasoning);
  append(&Answer::tool_calls);
  append(&Answer::tokens);
  append(&Answer::logprobs);
  append(&Answer::prompt_logprobs);
  answer.finish = part.finish;
  answer.stop = part.stop;
  answer.usage = part.usage;
}

}  // namespace

void Channel::announce(std::unique_lock<std::mutex>& lock) {
  const std::vector<std::function<void()>> callbacks = std::exchange(callbacks_, {});
  changed_.notify_all();
  lock.unlock();
  for (const auto& callback : callbacks) callback();
}

void Channel::push(const Answer& part) {
  std::unique_lock lock(mutex_);
  if (has_ended_) return;
  append_part(whole_, part);
  append_part(new_part_, part);
  has_new_part_ = true;
  has_ended_ = part.finish != Finish::not_yet;
  announce(lock);
}

void Channel::fail(std::exception_ptr error) {
  std::unique_lock lock(mutex_);
  if (has_ended_.exchange(true)) return;
  error_ = std::move(error);
  announce(lock);
}

void Channel::cancel() {
  std::unique_lock lock(mutex_);
  if (has_ended_.exchange(true)) return;
  whole_.finish = new_part_.finish = Finish::cancelled;
  new_part_.usage = whole_.usage;
  has_new_part_ = true;
  announce(lock);
}

bool Channel::is_ready() const {
  const std::lock_guard lock(mutex_);
  return has_new_part_ || has_ended_;
}

bool Channel::wait(bool for_end, std::chrono::milliseconds time) const {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, time, [&] { return has_ended_ || (has_new_part_ && !for_end); });
}

void Channel::when_ready(std::function<void()> callback) {
  std::unique_lock lock(mutex_);
  callbacks_.push_back(std::move(callback));
  if (has_new_part_ || has_ended_) announce(lock);
}

std::optional<Answer> Channel::take() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_new_part_, false)) return std::exchange(new_part_, {});
  if (error_) std::rethrow_exception(error_);
  return std::nullopt;
}

Answer Channel::whole() const {
  const std::lock_guard lock(mutex_);
  if (error_) std::rethrow_exception(error_);
  return whole_;
}

Finish Channel::finish() const {
  const std::lock_guard lock(mutex_);
  return whole_.finish;
}

}  // namespace frit::llm
