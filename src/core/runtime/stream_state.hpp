#pragma once

#include <unistd.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>

#include "core/runtime/backend.hpp"
#include "core/runtime/fault.hpp"

namespace frit {

/// Steps and the workspace that they need.
struct Program {
  std::vector<PlannedStep> steps;
  size_t workspace_bytes = 0;
  /// The places of the steps that the host does itself. A graph is built of the stretches between them.
  std::vector<size_t> host_steps;
};

/// Temporaries start at multiples of this, counted from an address that is one too.
inline constexpr size_t kWorkspaceAlignment = 256;

struct FRIT_API StreamState : std::enable_shared_from_this<StreamState> {
  StreamState(Device owner_device, std::optional<uintptr_t> handle);
  ~StreamState();
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;

  /// Runs the program, with a workspace that need not be aligned.
  void submit(const Program& program, void* workspace);
  /// The same, with workspace from the pool.
  void submit(const Program& program);
  void run(const Program& program, std::byte* workspace);
  /// Calls `body`, which runs a whole operator or graph. On the CPU its work is then done, so its fault is raised.
  void raising_faults(const auto& body) {
    if (!is_cpu()) return body();
    try {
      body();
    } catch (...) {
      queue->take_fault();
      throw;
    }
    if (const int64_t word = queue->take_fault()) raise_fault(word);
  }

  void upload(const Tensor& contiguous, const void* host);
  void download(const Tensor& contiguous, void* host);
  void synchronize();
  void refuse_while_capturing(const char* action) const;

  Device device;
  std::unique_ptr<Queue> queue;
  /// Streams with the same number see each other's work as finished.
  uint64_t order;
  /// A forked child lacks the memory that a GPU's driver has mapped, such as the error word.
  pid_t creator = getpid();

  bool is_cpu() const { return order == 0; }

  bool capturing() const { return capturer == std::this_thread::get_id(); }
  std::atomic<std::thread::id> capturer;
  /// Only the capturing thread touches it.
  Program captured;
};

/// `Stream::current` without the copy. The reference lasts until this thread opens or closes a scope.
const Stream& current_stream(Device device);

}  // namespace frit
