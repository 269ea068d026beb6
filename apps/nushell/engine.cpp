#include "engine.hpp"

#include <unistd.h>

#include "frit/error.hpp"

namespace frit::nu {

void Engine::write(std::string_view bytes) {
  const std::lock_guard lock(writing_);
  while (!bytes.empty()) {
    const ssize_t written = ::write(output_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return;  // Nu has gone, as the reader is about to find.
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void Engine::respond(int64_t call, Packed response) {
  std::vector<Packed> pair{call};
  pair.push_back(std::move(response));
  send(tagged("CallResponse", Packed::array(pair)));
}

void Engine::deliver(const Message& message) {
  const std::string_view kind = message.root.tag();
  const Node body = message.root.body();
  const int64_t id = body.size() > 0 ? body.at(0).integer() : body.integer();
  const std::lock_guard lock(mutex_);
  if (kind == "Signal" && body.tag() == "Interrupt") ++interrupts_;
  if (kind == "EngineCallResponse") answers_[id] = {body.at(1), message.memory};
  if (kind == "Data" && !incoming_[id].abandoned) incoming_[id].messages.push_back({body.at(1), message.memory});
  if (kind == "End") incoming_[id].ended = true;
  if (kind == "End" && incoming_[id].abandoned) incoming_.erase(id);
  if (kind == "Ack" && outgoing_.contains(id)) --outgoing_[id];
  if (kind == "Drop") outgoing_.erase(id);
  changed_.notify_all();
}

void Engine::require_uninterrupted(int since) const {
  if (interrupts_ != since) throw Error(ErrorKind::cancelled, "interrupted");
}

bool Engine::wait(std::unique_lock<std::mutex>& lock, int since, const auto& is_ready) {
  changed_.wait(lock, [&] { return interrupts_ != since || is_ready(); });
  return interrupts_ == since;
}

Message Engine::ask(int64_t call, const Packed& question, int since) {
  std::unique_lock lock(mutex_);
  const int64_t id = next_id_++;
  lock.unlock();
  send(tagged("EngineCall", Packed::map({{"context", call}, {"id", id}, {"call", question}})));
  lock.lock();
  wait(lock, since, [&] { return answers_.contains(id); });
  require_uninterrupted(since);
  return answers_.extract(id).mapped();
}

std::vector<Message> Engine::collect(int64_t stream, int since) {
  std::vector<Message> all;
  std::unique_lock lock(mutex_);
  Incoming& incoming = incoming_[stream];
  while (wait(lock, since, [&] { return incoming.ended || !incoming.messages.empty(); }) &&
         !incoming.messages.empty()) {
    std::string acknowledgements;
    for (; !incoming.messages.empty(); incoming.messages.pop_front()) {
      all.push_back(std::move(incoming.messages.front()));
      acknowledgements += tagged("Ack", stream).bytes();
    }
    lock.unlock();
    write(acknowledgements);
    lock.lock();
  }
  incoming.abandoned = true;
  if (incoming.ended) incoming_.erase(stream);
  lock.unlock();
  send(tagged("Drop", stream));
  require_uninterrupted(since);
  return all;
}

int64_t Engine::open_stream() {
  const std::lock_guard lock(mutex_);
  outgoing_[next_id_] = 0;
  return next_id_++;
}

bool Engine::send_data(int64_t stream, Packed data, int since) {
  constexpr int kMostAhead = 32;
  std::unique_lock lock(mutex_);
  const auto has_room = [&] { return !outgoing_.contains(stream) || outgoing_[stream] < kMostAhead; };
  if (!wait(lock, since, has_room) || !outgoing_.contains(stream)) return false;
  ++outgoing_[stream];
  lock.unlock();
  send(tagged("Data", Packed::array({stream, std::move(data)})));
  return true;
}

void Engine::end_stream(int64_t stream) { send(tagged("End", stream)); }

}  // namespace frit::nu
