#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "frit/tensor.hpp"

namespace frit {

struct GraphState;
struct StreamState;

/// Captured operators, replayed as one unit. It keeps every tensor that they use alive.
class FRIT_API Graph {
 public:
  /// Enqueues the operators on the stream that captured them. Replays from several threads take turns.
  void replay() const;

 private:
  friend class Stream;
  friend struct GraphState;
  explicit Graph(std::shared_ptr<GraphState> state) : state_(std::move(state)) {}
  std::shared_ptr<GraphState> state_;
};

/// An ordered queue of work on one device, which threads may share. Copies refer to the same queue.
class FRIT_API Stream {
 public:
  /// A new stream or, given its `handle`, a CUDA stream that the caller owns and keeps alive.
  explicit Stream(Device device = {}, std::optional<uintptr_t> handle = {});
  explicit Stream(std::shared_ptr<StreamState> state) : state_(std::move(state)) {}
  /// The stream that this thread's operators on `device` go to.
  static Stream current(Device device = {});

  Device device() const;
  /// The `cudaStream_t` of a CUDA stream, else 0.
  uintptr_t handle() const;
  /// Waits for all enqueued work, then reports and clears any fault that a GPU's kernel met.
  void synchronize() const;
  /// Whether a kernel has met a fault that has yet to be reported. It does not wait.
  bool has_fault() const;
  /// Makes later work on this stream wait for the work now enqueued on `other`.
  void wait_for(const Stream& other) const;
  /// Tells the pool that work which frit does not see will use `tensor`. Its memory is then reused only after a wait
  /// for the whole device.
  void lend(const Tensor& tensor) const;

  /// Runs `body` with this stream current, and records its operators instead of running them. What other threads
  /// enqueue meanwhile runs as usual.
  Graph capture(const std::function<void()>& body) const;
  void begin_capture() const;
  /// Whether this thread is.
  bool is_capturing() const;
  Graph end_capture() const;
  /// Stops capturing, and drops what was recorded.
  void cancel_capture() const noexcept;

  StreamState& state() const { return *state_; }

 private:
  std::shared_ptr<StreamState> state_;
};

/// Makes a stream current for its device, on this thread, until the scope ends.
class FRIT_API StreamScope {
 public:
  explicit StreamScope(const Stream& stream);
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

  const Stream& stream() const { return stream_; }

 private:
  Stream stream_;
  /// Its thread's list of open scopes, which a scope held by another thread-local object may outlive.
  std::shared_ptr<std::vector<Stream>> open_;
};

}  // namespace frit
