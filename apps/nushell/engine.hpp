// The connection to Nu. One thread reads it and hands out what arrives, and any thread may write.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "message.hpp"

namespace frit::nu {

class Engine {
 public:
  explicit Engine(int output) : output_(output) {}

  void send(const Packed& message) { write(message.bytes()); }
  void write(std::string_view bytes);
  void respond(int64_t call, Packed response);

  /// Takes a message that is not a call.
  void deliver(const Message& message);

  /// How often Ctrl-C has been pressed. A call compares that with the count at its start.
  int interrupts() const { return interrupts_; }
  void require_uninterrupted(int since) const;

  /// Asks Nu something on behalf of a running call, and waits for the answer.
  Message ask(int64_t call, const Packed& question, int since);
  /// The `Data` messages of one of Nu's streams, to its end.
  std::vector<Message> collect(int64_t stream, int since);

  /// A stream of ours, which lasts until `end_stream`.
  int64_t open_stream();
  /// Waits while Nu is far behind. False once it wants no more.
  bool send_data(int64_t stream, Packed data, int since);
  void end_stream(int64_t stream);

 private:
  struct Incoming {
    std::deque<Message> messages;
    bool ended = false;
    bool abandoned = false;
  };

  /// False if Ctrl-C came first.
  bool wait(std::unique_lock<std::mutex>& lock, int since, const auto& is_ready);

  int output_;
  std::mutex writing_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int> interrupts_ = 0;
  int64_t next_id_ = 0;
  std::map<int64_t, Message> answers_;
  std::map<int64_t, Incoming> incoming_;
  /// How many messages Nu has yet to acknowledge, for each stream that it has not dropped.
  std::map<int64_t, int> outgoing_;
};

}  // namespace frit::nu
