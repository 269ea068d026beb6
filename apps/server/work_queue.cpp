#include "server/work_queue.hpp"

namespace frit::server {

WorkQueue::WorkQueue(const ServedModels& models, int threads) {
  while (std::ssize(threads_) < threads) {
    threads_.emplace_back([this, &models](const std::stop_token& stop) {
      while (const std::shared_ptr<Handover> next = take(stop))
        next->answer(models, [&](auto&&...) { return !next->is_abandoned(); });
    });
  }
}

std::unique_ptr<Response> WorkQueue::add(Post post) {
  const auto handover = std::make_shared<Handover>(std::move(post));
  const std::lock_guard lock(mutex_);
  waiting_.push_back(handover);
  has_work_.notify_one();
  return handover->response();
}

std::shared_ptr<Handover> WorkQueue::take(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
    std::shared_ptr<Handover> next = waiting_.front().lock();
    waiting_.pop_front();
    if (next) return next;
  }
  return nullptr;
}

}  // namespace frit::server
