#pragma once

#include <condition_variable>

#include "server/handover.hpp"

namespace frit::server {

/// Ranks that share a model must make the same calls in the same order. So before each step the first rank tells the
/// others which requests have come and gone, and every rank answers them all, though only the first is heard.
class Lockstep {
 public:
  Lockstep(const ServedModels& models, const Ranks& ranks) : models_(models), ranks_(ranks) {}

  /// Makes the engines' steps, on every rank, until the first one stops.
  void run();

  // These are for the first rank, and for any thread.
  std::unique_ptr<Response> add(Post post);
  void stop();

 private:
  /// The first rank's news, one order a line.
  std::string gather_orders(bool waits);
  /// False after the order to stop.
  bool obey(const std::string& orders);

  const ServedModels& models_;
  const Ranks& ranks_;
  std::map<uint64_t, std::shared_ptr<Handover>> open_;
  uint64_t next_id_ = 0;

  std::mutex mutex_;
  std::condition_variable has_news_;
  std::vector<std::shared_ptr<Handover>> arrivals_;
  bool is_stopping_ = false;
};

}  // namespace frit::server
