// Messages through NCCL. They go on a stream of their own, so that they overlap the kernels of the caller's.
#include "core/ranks/transport.hpp"

#include <bit>
#include <charconv>

#include "core/runtime/fault.hpp"
#include "nccl/library.hpp"
#include "nccl/watchdog.hpp"

namespace frit::nccl {
namespace {

using cuda::DeviceGuard;

/// Waits for the latest call on a communicator that does not block.
bool settle(ncclComm_t communicator, double timeout, const char* action) {
  return wait_until(timeout, [&] {
    ncclResult_t state = ncclSuccess;
    check(FRIT_NCCL(ncclCommGetAsyncError)(communicator, &state), action);
    check(state, action);
    return state == ncclSuccess;
  });
}

int ask(ncclResult_t (*question)(ncclComm_t, int*), ncclComm_t communicator) {
  int answer = 0;
  check(question(communicator, &answer), "describe a communicator");
  return answer;
}

class Nccl final : public Transport {
 public:
  Nccl(ncclComm_t communicator, bool is_own)
      : communicator_(communicator),
        is_own_(is_own),
        rank_(ask(FRIT_NCCL(ncclCommUserRank), communicator)),
        size_(ask(FRIT_NCCL(ncclCommCount), communicator)),
        ordinal_(ask(FRIT_NCCL(ncclCommCuDevice), communicator)),
        device_(fmt::format("cuda:{}", ordinal_)),
        destroy_(FRIT_NCCL(ncclCommDestroy)) {
    const DeviceGuard guard(ordinal_);
    cuda::create(stream_);
    watchdog_ = std::make_unique<Watchdog>([this, cancel = FRIT_NCCL(ncclCommAbort)] {
      const DeviceGuard its_guard(ordinal_);
      cancel(communicator_);
    });
  }

  ~Nccl() override {
    const DeviceGuard guard(ordinal_);
    cudaStreamSynchronize(stream_.handle);
    const bool was_aborted = watchdog_->has_tripped();
    watchdog_.reset();
    if (is_own_ && !was_aborted) destroy_(communicator_);
    stream_.reset();
  }

  std::string_view name() const override { return "nccl"; }
  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool reaches(Device device) const override { return device == device_; }
  void note_failure() noexcept override { watchdog_->trip(); }

  void start(const Messages& messages, const Run& run, double timeout) override {
    const std::lock_guard lock(mutex_);
    require_usable();
    cuda::follow(stream_.handle, static_cast<cudaStream_t>(run.queue.launch_stream()));
    enqueue(messages, timeout, run.queue.fault_word(), operator_tag(run.called));
  }

  void finish(Queue& queue) override {
    const std::lock_guard lock(mutex_);
    cuda::follow(static_cast<cudaStream_t>(queue.launch_stream()), stream_.handle);
  }

  std::unique_ptr<Transfer> post(const Messages& messages, uint64_t /*channel*/, double timeout) override {
    const std::lock_guard lock(mutex_);
    require_usable();
    return std::make_unique<ThroughDevice>(*this, messages, timeout);
  }

 private:
  /// Host memory goes by way of the GPU's, in a group that has no other transport.
  class ThroughDevice final : public Transfer {
   public:
    ThroughDevice(Nccl& transport, const Messages& messages, double timeout)
        : transport_(transport), on_host_(messages.receives), on_device_(messages) {
      const DeviceGuard guard(transport.ordinal_);
      for (auto* list : {&on_device_.sends, &on_device_.receives}) {
        for (PeerMessage& message : *list) {
          cuda::check(cudaMallocAsync(reinterpret_cast<void**>(&message.data), message.bytes, stream()),
                      "hold a message");
        }
      }
      copy(on_device_.sends, messages.sends);
      transport.enqueue(on_device_, timeout);
    }

    bool has_ended() override {
      if (has_ended_) return true;
      const DeviceGuard guard(transport_.ordinal_);
      const cudaError_t state = cudaStreamQuery(stream());
      transport_.require_usable();
      if (state == cudaErrorNotReady) return false;
      cuda::check(state, "deliver a message");
      copy(on_host_, on_device_.receives);
      for (const auto* list : {&on_device_.sends, &on_device_.receives}) {
        for (const PeerMessage& message : *list) cudaFreeAsync(message.data, stream());
      }
      cuda::check(cudaStreamSynchronize(stream()), "deliver a message");
      return has_ended_ = true;
    }

   private:
    cudaStream_t stream() const { return transport_.stream_.handle; }
    void copy(const std::vector<PeerMessage>& to, const std::vector<PeerMessage>& from) const {
      for (size_t i = 0; i < to.size(); ++i) {
        cuda::check(cudaMemcpyAsync(to[i].data, from[i].data, to[i].bytes, cudaMemcpyDefault, stream()),
                    "copy a message");
      }
    }

    Nccl& transport_;
    std::vector<PeerMessage> on_host_;
    Messages on_device_;
    bool has_ended_ = false;
  };

  void require_usable() const {
    if (watchdog_->has_tripped()) fail(ErrorKind::runtime, "NCCL timed out or failed, and the group is unusable");
  }

  void enqueue(const Messages& messages, double timeout, int64_t* error_word = nullptr, int64_t tag = 0) try {
    watchdog_->arm(stream_.handle, timeout);
    check(FRIT_NCCL(ncclGroupStart)(), "start messages");
    // A mistake in one of these is reported when the group ends.
    for (const PeerMessage& each : messages.sends)
      FRIT_NCCL(ncclSend)(each.data, each.bytes, ncclUint8, each.peer, communicator_, stream_.handle);
    for (const PeerMessage& each : messages.receives)
      FRIT_NCCL(ncclRecv)(each.data, each.bytes, ncclUint8, each.peer, communicator_, stream_.handle);
    const ncclResult_t ended = FRIT_NCCL(ncclGroupEnd)();
    check(ended, "start messages");
    if (ended == ncclInProgress && !settle(communicator_, timeout, "start messages")) {
      fail(ErrorKind::runtime, "timed out after {} s waiting for another rank", timeout);
    }
    watchdog_->disarm(stream_.handle, error_word, fault_word(Fault::peer_timeout, tag, 0));
  } catch (...) {
    note_failure();
    throw;
  }

  ncclComm_t communicator_;
  bool is_own_;
  int rank_;
  int size_;
  int ordinal_;
  Device device_;
  decltype(&ncclCommDestroy) destroy_;
  cuda::OwnedStream stream_;
  std::unique_ptr<Watchdog> watchdog_;
  std::mutex mutex_;
};

std::string new_id() {
  ncclUniqueId id{};
  check(FRIT_NCCL(ncclGetUniqueId)(&id), "make an id");
  std::string text;
  for (const char byte : id.internal) text += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return text;
}

ncclUniqueId parse_id(std::string_view text) {
  ncclUniqueId id{};
  require(text.size() == 2 * sizeof id.internal, "the id has {} characters, expected {}", text.size(),
          2 * sizeof id.internal);
  for (char& byte : id.internal) {
    uint8_t value = 0;
    require(std::from_chars(text.data(), text.data() + 2, value, 16).ptr == text.data() + 2,
            "the id is not hexadecimal");
    byte = static_cast<char>(value);
    text.remove_prefix(2);
  }
  return id;
}

std::shared_ptr<Transport> join(std::string_view id, int rank, int size, Device device, double timeout) {
  const ncclUniqueId parsed = parse_id(id);
  require(device.runtime().backend() == "cuda", "the device is {}, but NCCL needs a CUDA device", device.id());
  const DeviceGuard guard(std::stoi(device.id().substr(device.id().find(':') + 1)));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t communicator = nullptr;
  try {
    check(FRIT_NCCL(ncclCommInitRankConfig)(&communicator, size, parsed, rank, &config), "join the group");
    if (!settle(communicator, timeout, "join the group")) {
      fail(ErrorKind::runtime, "timed out after {} s waiting for the other ranks to join", timeout);
    }
    return std::make_shared<Nccl>(communicator, true);
  } catch (...) {
    if (communicator != nullptr) FRIT_NCCL(ncclCommAbort)(communicator);
    throw;
  }
}

std::shared_ptr<Transport> adopt(uintptr_t handle, double /*timeout*/) {
  require(handle != 0, "the handle is null, expected an ncclComm_t");
  return std::make_shared<Nccl>(std::bit_cast<ncclComm_t>(handle), false);
}

const TransportRegistration registration(
    "nccl", {.require_library = [] { library(); }, .adopt = adopt, .new_id = new_id, .join = join});

}  // namespace
}  // namespace frit::nccl
