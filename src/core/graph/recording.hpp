// What a capture records: each call, and the memory that was allocated meanwhile.
//
// A call is planned at once, so that it raises its own errors. But it is planned on stand-ins for that memory, which do
// not keep it alive. So the caller frees its intermediates just as it would without a capture, and those that are gone
// by the end are the graph's temporaries. Steps ask for addresses only when they run, so a stand-in can move.
#pragma once

#include <map>
#include <unordered_map>

#include "core/runtime/stream_state.hpp"

namespace frit {

struct Node {
  const Schema* schema;
  std::shared_ptr<void> arguments;
  /// Its part of the captured steps.
  size_t first_step;
  size_t step_count;
  size_t workspace_bytes;
};

/// Memory that the steps know only by a stand-in.
struct Buffer {
  std::shared_ptr<Storage> stand_in;
  size_t bytes = 0;
};

using Temporaries = std::unordered_map<const Storage*, Buffer>;

/// Memory from before the capture, which a function reached other than through its arguments.
struct Found {
  std::shared_ptr<Storage> storage;
  std::shared_ptr<Storage> stand_in;
};

/// A capture that has ended.
struct Captured {
  std::vector<Node> nodes;
  Program program;
  /// By their stand-ins.
  Temporaries temporaries{};
  /// The memory behind the other stand-ins.
  std::vector<std::shared_ptr<Storage>> kept{};
};

/// A capture under way. It belongs to the thread that began it.
class Recording {
 public:
  /// A function's graph must be all that the function does, as nothing else is repeated.
  enum class Kind : uint8_t { graph, function };

  static Recording& begin(StreamState& stream, Kind kind);
  /// Null unless this thread is capturing on the stream.
  static Recording* of(const StreamState& stream);
  /// The same for the device's current stream.
  static Recording* of(Device device);
  /// Whether this thread is capturing a function, on any stream.
  static bool is_in_function();
  /// Both destroy the recording.
  Captured end();
  void cancel() noexcept;

  /// The recording that a call on the stream joins, or null if it is to run. In a function, it must join that one.
  static Recording* joined_by(const Schema& schema, const StreamState& stream);
  /// `stood_in` is what `plan` gave, or null for a call that was planned on its own `arguments`.
  void add(const Schema& schema, void* arguments, std::shared_ptr<void> stood_in, Program program);
  /// Calls `planner` while the arguments have stand-ins, and gives a copy of them as they were then.
  std::shared_ptr<void> plan(const Schema& schema, void* arguments, const std::function<void()>& planner);

  /// From here on, calls get a stand-in for this memory.
  void track(const std::shared_ptr<Storage>& storage, size_t bytes);
  /// Leaves it to the caller to give this memory's stand-in an address. There is none if it is not tracked.
  Buffer release(const std::shared_ptr<Storage>& storage);
  /// The stand-in for memory that a function has found.
  const std::shared_ptr<Storage>& find(const std::shared_ptr<Storage>& storage);
  const std::unordered_map<const Storage*, Found>& found() const { return found_; }

  Recording(StreamState& stream, Kind kind) : stream_(stream.weak_from_this()), device_(stream.device), kind_(kind) {}

 private:
  const std::shared_ptr<Storage>& stand_in(Buffer& buffer, const std::shared_ptr<Storage>& storage);

  std::weak_ptr<StreamState> stream_;
  Device device_;
  Kind kind_;
  std::vector<Node> nodes_;
  std::map<std::weak_ptr<Storage>, Buffer, std::owner_less<>> buffers_;
  std::vector<std::shared_ptr<Storage>> constants_;
  std::unordered_map<const Storage*, Found> found_;
};

}  // namespace frit
