#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "frit/device.hpp"

namespace frit {

struct GroupState;

/// The items from `first` up to `last`, which is not one of them.
struct Share {
  int64_t first = 0;
  int64_t last = 0;

  int64_t size() const { return last - first; }
};

/// Processes, or ranks, that run operators together. Copies refer to the same group.
///
/// Unless it says otherwise, a function that makes a group is called by all of its ranks. They all plan, and run, a
/// group's operators in the same order.
class FRIT_API Group {
 public:
  /// This process alone.
  Group();
  explicit Group(std::shared_ptr<GroupState> state) : state_(std::move(state)) {}
  /// The processes that a launcher such as `mpirun` started. Without one it is this process, and MPI is not loaded.
  static Group world();
  /// The ranks of the caller's own communicator. The handle is what `MPI_Comm_c2f` gives for "mpi", and the
  /// `ncclComm_t` for "nccl", which must outlive the group.
  static Group adopt(std::string_view transport, uintptr_t handle);
  /// One rank makes an id, and hands it to the others by any means. Then they all `join`. Only "nccl" has ids.
  static std::string new_id(std::string_view transport);
  static Group join(std::string_view transport, std::string_view id, int rank, int size, Device device);

  /// The same ranks, whose tensors on `device` go straight through `transport`, such as "nccl".
  Group over(std::string_view transport, Device device) const;
  /// The ranks that give the same `color`, in the order of their keys, and then of their ranks.
  Group split(int64_t color, int64_t key = 0) const;
  /// The other ranks, in order. Nothing is sent, so those left out need not call, and this group may have timed out.
  Group without(std::span<const int> ranks) const;

  int rank() const;
  int size() const;
  /// Among the ranks on this host.
  int local_rank() const;
  int local_size() const;
  /// This rank's part of `count` rows or experts. Parts follow each other, and the first ranks get any that are over.
  Share share(int64_t count) const;
  /// The name of what carries tensors on `device`, or "" if nothing has to.
  std::string_view transport(Device device) const;

  /// How many seconds a rank waits for another. It starts as `FRIT_TIMEOUT` or 600, and derived groups inherit it.
  double timeout() const;
  void set_timeout(double seconds) const;

  GroupState& state() const { return *state_; }

 private:
  std::shared_ptr<GroupState> state_;
};

}  // namespace frit
