// Messages that go through host memory, whichever device they are on. All that is for one peer is copied into one
// buffer. That holds on the CPU too: a transfer that has timed out cannot be called back, so it must never point into
// a caller's memory. Each thread has its own transfers.
#pragma once

#include "core/ranks/group_state.hpp"

namespace frit {

/// Waits for the queue's earlier work, and starts the messages. Their peers are other ranks of the group.
void start_messages(const Group& group, const Messages& messages, Queue& queue, double timeout);
/// Waits for all that was sent off, and puts what came into the queue's order.
void wait_for_messages(Queue& queue);
/// Some libraries move messages only inside their own calls, so a long computation calls this now and then.
void progress_messages() noexcept;
/// After an error: what is still under way makes its groups unusable.
void cancel_messages(std::string_view reason) noexcept;

/// Puts each rank's `bytes` at its place in `all`. It uses another channel than the operators' data.
void gather_bytes(const Group& group, void* all, size_t bytes, double timeout);

template <class T>
std::vector<T> gather_values(const Group& group, const T& mine, double timeout) {
  std::vector<T> all(group.size(), mine);
  gather_bytes(group, all.data(), sizeof(T), timeout);
  return all;
}

}  // namespace frit
