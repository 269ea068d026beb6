// What a transport provides: messages between pairs of processes. Every collective is built from those above it, so
// that sums are in f32 and in the order of the ranks, whichever library moves the bytes.
#pragma once

#include <functional>

#include "core/runtime/backend.hpp"

namespace frit {

struct PeerMessage {
  int peer;
  std::byte* data;
  size_t bytes;
};

/// Those between one pair of processes are matched in order.
struct Messages {
  std::vector<PeerMessage> sends;
  std::vector<PeerMessage> receives;
};

/// Messages in host memory that are under way. One that has not ended is never destroyed, nor is its memory.
class FRIT_API Transfer {
 public:
  virtual ~Transfer() = default;

  /// Moves them on, without waiting.
  virtual bool has_ended() = 0;
  /// A process that it waits for, if that is known.
  virtual std::optional<int> awaited() const { return std::nullopt; }
};

/// Connected processes, numbered from 0.
class FRIT_API Transport {
 public:
  virtual ~Transport() = default;

  virtual std::string_view name() const = 0;
  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Messages of different channels may be kept apart.
  virtual std::unique_ptr<Transfer> post(const Messages& messages, uint64_t channel, double timeout) = 0;
  /// A transfer has been given up.
  virtual void note_failure() noexcept = 0;

  // A transport that reaches a device's memory works in the order of its streams, and a graph can hold its work.

  virtual bool reaches(Device /*device*/) const { return false; }
  /// The messages leave once the queue's earlier work is done, and its later work runs beside them.
  virtual void start(const Messages& /*messages*/, const Run& /*run*/, double /*timeout*/) {}
  /// The queue's later work waits for all that was started.
  virtual void finish(Queue& /*queue*/) {}
};

/// The ways to connect that one library has. The others are null.
struct Connector {
  using Connected = std::shared_ptr<Transport>;

  /// Throws if the library is not there.
  void (*require_library)() = nullptr;
  Connected (*launched)(double timeout) = nullptr;
  Connected (*adopt)(uintptr_t handle, double timeout) = nullptr;
  std::string (*new_id)() = nullptr;
  Connected (*join)(std::string_view id, int rank, int size, Device device, double timeout) = nullptr;
};

/// A static object of this type announces a transport, when its module is loaded.
struct FRIT_API TransportRegistration {
  TransportRegistration(const char* name, const Connector& connector);
};

/// It loads the transport's module.
Connector find_connector(std::string_view name);
/// That of the launcher that started this process, if one did.
std::optional<Connector> find_launcher();

/// Asks until the answer is true or `seconds` have passed, and gives way to other processes ever more.
FRIT_API bool wait_until(double seconds, const std::function<bool()>& condition);

}  // namespace frit
