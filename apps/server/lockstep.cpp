#include "server/lockstep.hpp"

#include <fmt/core.h>

#include <sstream>
#include <utility>

namespace frit::server {
namespace {

std::string post_order(uint64_t id, const Post& post) {
  return fmt::format("post {} {} {} {} {}\n", id, post.route->path, post.key, post.body.size(), post.body);
}

/// What follows the id in such an order.
Post read_post(std::istream& orders) {
  Post post;
  std::string path;
  std::streamsize size = 0;
  orders >> path >> post.key >> size;
  post.route = find_route(path);
  post.body.resize(size);
  orders.ignore().read(post.body.data(), size);
  return post;
}

}  // namespace

void Lockstep::run() {
  bool is_busy = false;
  while (obey(ranks_.broadcast(ranks_.is_first ? gather_orders(!is_busy) : ""))) {
    is_busy = false;
    for (const ServedModel& served : models_.all()) {
      if (served.engine && served.engine->step()) is_busy = true;
    }
  }
}

std::unique_ptr<Response> Lockstep::add(Post post) {
  const std::lock_guard lock(mutex_);
  has_news_.notify_one();
  return arrivals_.emplace_back(std::make_shared<Handover>(std::move(post)))->response();
}

void Lockstep::stop() {
  const std::lock_guard lock(mutex_);
  has_news_.notify_one();
  is_stopping_ = true;
}

std::string Lockstep::gather_orders(bool waits) {
  std::unique_lock lock(mutex_);
  has_news_.wait(lock, [&] { return !waits || is_stopping_ || !arrivals_.empty(); });
  if (is_stopping_) return "stop 0\n";
  const std::vector<std::shared_ptr<Handover>> arrived = std::exchange(arrivals_, {});
  lock.unlock();
  std::string orders;
  for (const auto& [id, handover] : open_) {
    if (handover->is_abandoned()) orders += fmt::format("drop {}\n", id);
  }
  for (const auto& handover : arrived) {
    if (handover->is_abandoned()) continue;
    open_[++next_id_] = handover;
    orders += post_order(next_id_, handover->post());
  }
  return orders;
}

bool Lockstep::obey(const std::string& orders) {
  std::istringstream stream(orders);
  std::string verb;
  for (uint64_t id = 0; stream >> verb >> id;) {
    if (verb == "stop") return false;
    if (verb == "drop") {
      open_.extract(id).mapped()->cancel();
    } else {
      // The first rank has it already.
      const auto place = open_.try_emplace(id, std::make_shared<Handover>(read_post(stream))).first;
      place->second->answer(models_, {});
    }
  }
  return true;
}

}  // namespace frit::server
