// From an engine's answers to a response, whole or as server-sent events.
#pragma once

#include "server/api/api_error.hpp"
#include "server/api/task.hpp"

namespace frit::server {

/// Writes answers in one API's form.
class AnswerWriter {
 public:
  explicit AnswerWriter(const Task& task) : streams_(task.streams) {}
  virtual ~AnswerWriter() = default;

  /// Takes what is new of one answer. They are numbered by prompt, and then within the prompt's `n`.
  virtual void add(size_t index, const Request& request, const Answer& part) = 0;
  /// Once all have ended: sends the last events, and gives what a client that does not stream gets.
  virtual Json finish(const Usage& usage) = 0;
  /// Ends a stream that has begun.
  virtual void fail(const ApiError& error) = 0;

  bool streams() const { return streams_; }
  std::string take_events() { return std::exchange(events_, {}); }

 protected:
  /// These do nothing unless the client streams. An event is named after its `type`.
  void send_data(std::string_view data);
  void send_event(const Json& event);

 private:
  bool streams_;
  std::string events_;
};

/// Refuses any parameter that has not been read, and submits the task.
std::unique_ptr<Response> generate(const Task& task, std::unique_ptr<AnswerWriter> writer);

/// The prefix, and 32 random hexadecimal digits.
std::string new_id(std::string_view prefix);

inline bool is_cut_short(Finish finish) { return finish == Finish::max_tokens || finish == Finish::context_full; }

}  // namespace frit::server
