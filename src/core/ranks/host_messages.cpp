#include "core/ranks/host_messages.hpp"

#include <utility>

#include "core/fail.hpp"
#include "core/runtime/stream_state.hpp"

namespace frit {
namespace {

/// The pieces for one peer, or from it, and their copy.
struct PeerBuffer {
  std::vector<PeerMessage> pieces;
  size_t bytes = 0;
  std::shared_ptr<Storage> copy;

  void for_each_piece(const auto& move) const {
    std::byte* place = copy->data;
    for (const PeerMessage& piece : pieces) move(piece, std::exchange(place, place + piece.bytes));
  }
  bool has_pieces_of(const PeerBuffer& other) const {
    return std::ranges::equal(pieces, other.pieces, [](const PeerMessage& a, const PeerMessage& b) {
      return a.data == b.data && a.bytes == b.bytes;
    });
  }
};

struct Delivery {
  Group group;
  double timeout;
  std::map<int, PeerBuffer> outgoing;
  std::map<int, PeerBuffer> incoming;
  std::unique_ptr<Transfer> transfer{};
  std::exception_ptr failure{};
};

thread_local std::vector<std::unique_ptr<Delivery>> under_way;

std::map<int, PeerBuffer> by_peer(const std::vector<PeerMessage>& messages) {
  std::map<int, PeerBuffer> buffers;
  for (const PeerMessage& message : messages) {
    buffers[message.peer].pieces.push_back(message);
    buffers[message.peer].bytes += message.bytes;
  }
  return buffers;
}

void post(const Group& group, const Messages& messages, Queue& queue, uint64_t channel, double timeout) {
  GroupState& state = group.state();
  state.require_usable();
  Delivery& delivery = *under_way.emplace_back(
      std::make_unique<Delivery>(Delivery{group, timeout, by_peer(messages.sends), by_peer(messages.receives)}));
  Messages whole;
  const PeerBuffer* previous = nullptr;
  for (auto& [peer, buffer] : delivery.outgoing) {
    if (previous != nullptr && buffer.has_pieces_of(*previous)) {
      buffer.copy = previous->copy;
    } else {
      buffer.copy = Storage::allocate(Device::cpu(), buffer.bytes);
      buffer.for_each_piece(
          [&](const PeerMessage& piece, std::byte* to) { queue.download(to, piece.data, piece.bytes); });
    }
    whole.sends.push_back({state.members[peer].address, buffer.copy->data, buffer.bytes});
    previous = &buffer;
  }
  for (auto& [peer, buffer] : delivery.incoming) {
    buffer.copy = Storage::allocate(Device::cpu(), buffer.bytes);
    whole.receives.push_back({state.members[peer].address, buffer.copy->data, buffer.bytes});
  }
  delivery.transfer = state.carrier->post(whole, channel, timeout);
}

[[noreturn]] void report_lateness(const Delivery& delivery) {
  const auto& members = delivery.group.state().members;
  const auto late = std::ranges::find(members, delivery.transfer->awaited().value_or(-1), &GroupState::Member::address);
  fail(ErrorKind::runtime, "timed out after {} s waiting for {}", delivery.timeout,
       late == members.end() ? "another rank" : fmt::format("rank {}", late - members.begin()));
}

}  // namespace

void start_messages(const Group& group, const Messages& messages, Queue& queue, double timeout) {
  post(group, messages, queue, group.state().channel, timeout);
}

void wait_for_messages(Queue& queue) {
  for (; !under_way.empty(); under_way.erase(under_way.begin())) {
    const Delivery& delivery = *under_way.front();
    if (delivery.failure) std::rethrow_exception(delivery.failure);
    if (!wait_until(delivery.timeout, [&] { return delivery.transfer->has_ended(); })) report_lateness(delivery);
    for (const auto& [peer, buffer] : delivery.incoming) {
      buffer.for_each_piece(
          [&](const PeerMessage& piece, std::byte* from) { queue.upload(piece.data, from, piece.bytes); });
    }
  }
}

void progress_messages() noexcept {
  for (const auto& delivery : under_way) {
    try {
      if (!delivery->failure) delivery->transfer->has_ended();
    } catch (...) {
      delivery->failure = std::current_exception();
    }
  }
}

void cancel_messages(std::string_view reason) noexcept {
  static std::atomic<Delivery*> kept_for_ever;
  for (auto& delivery : under_way) {
    delivery->group.state().give_up(reason);
    kept_for_ever = delivery.release();
  }
  under_way.clear();
}

void gather_bytes(const Group& group, void* all, size_t bytes, double timeout) {
  const auto place = [&](int rank) { return static_cast<std::byte*>(all) + rank * bytes; };
  Messages messages;
  for (int peer = 0; peer < group.size(); ++peer) {
    if (peer == group.rank()) continue;
    messages.sends.push_back({peer, place(group.rank()), bytes});
    messages.receives.push_back({peer, place(peer), bytes});
  }
  if (messages.sends.empty()) return;
  Queue& host = *Stream::current(Device::cpu()).state().queue;
  try {
    post(group, messages, host, group.state().channel + 1, timeout);
    wait_for_messages(host);
  } catch (const std::exception& error) {
    cancel_messages(error.what());
    throw;
  }
}

}  // namespace frit
