#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>

#include "core/backend.hpp"

namespace frit {

/// Steps and the workspace that they need.
struct Program {
  std::vector<Step> steps;
  size_t workspace_bytes = 0;
};

/// Temporaries start at multiples of this, counted from an address that is one too.
inline constexpr size_t kWorkspaceAlignment = 256;

struct FRIT_API StreamState {
  StreamState(Device owner_device, std::optional<uintptr_t> handle);
  ~StreamState();
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;

  /// Runs the program, or records it while capturing. A graph brings its own workspace.
  void submit(const Program& program, void* workspace);
  /// The same, with workspace from the pool.
  void submit(const Program& program);

  void upload(const Tensor& contiguous, const void* host);
  void download(const Tensor& contiguous, void* host);
  void synchronize();
  void refuse_while_capturing(const char* action) const;

  Device device;
  std::unique_ptr<Queue> queue;
  /// Streams with the same number see each other's work as finished.
  uint64_t order;

  bool capturing() const { return capturer == std::this_thread::get_id(); }
  std::atomic<std::thread::id> capturer;
  /// Only the capturing thread touches it.
  Program captured;
};

}  // namespace frit
