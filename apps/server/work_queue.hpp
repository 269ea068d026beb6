#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "server/handover.hpp"

namespace frit::server {

/// Threads that answer requests in the order of their arrival.
class WorkQueue {
 public:
  WorkQueue(const ServedModels& models, int threads);

  std::unique_ptr<Response> add(Post post);

 private:
  /// Null once the queue is being destroyed.
  std::shared_ptr<Handover> take(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any has_work_;
  /// Its connection owns each, so a request whose client has left takes no memory here.
  std::deque<std::weak_ptr<Handover>> waiting_;
  std::vector<std::jthread> threads_;
};

}  // namespace frit::server
