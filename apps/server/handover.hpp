#pragma once

#include <atomic>
#include <mutex>

#include "server/routes.hpp"

namespace frit::server {

/// Takes a request from its connection to another thread, and the response back.
class Handover : public std::enable_shared_from_this<Handover> {
 public:
  explicit Handover(Post post) : post_(std::move(post)) {}

  /// For the connection. It has nothing to send until `answer` has run.
  std::unique_ptr<Response> response();

  // The rest is for the other thread.
  const Post& post() const { return post_; }
  void answer(const ServedModels& models, const Progress& progress);
  /// Whether the connection has let go of its response.
  bool is_abandoned() const { return is_abandoned_; }
  /// Once it has, stops the work here and now, and not on whichever thread is the last to hold this.
  void cancel() { made_.reset(); }

 private:
  class Pending;

  Post post_;
  std::atomic<bool> is_abandoned_ = false;
  std::mutex mutex_;
  Wake wake_;
  std::unique_ptr<Response> made_;
  std::exception_ptr error_;
};

}  // namespace frit::server
