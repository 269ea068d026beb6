// Messages through MPI. No call here waits, and the communicators return their errors.
#include "core/ranks/transport.hpp"

#include <mpi.h>

#include <mutex>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "mpi/lifetime.hpp"

namespace frit::mpi {
namespace {

/// MPI counts in `int`, so a longer message goes in parts.
constexpr size_t kPartBytes = 1 << 30;

/// A program that starts MPI with plain `MPI_Init` promises to call it from that thread alone.
void require_allowed_thread() {
  int level = 0;
  int is_main = 0;
  MPI_Query_thread(&level);
  if (level >= MPI_THREAD_SERIALIZED || (MPI_Is_thread_main(&is_main) == MPI_SUCCESS && is_main != 0)) return;
  fail(ErrorKind::runtime,
       "MPI was started with {}, so only the thread that started it may use the group: "
       "ask MPI_Init_thread for MPI_THREAD_SERIALIZED",
       level == MPI_THREAD_FUNNELED ? "MPI_THREAD_FUNNELED" : "MPI_THREAD_SINGLE");
}

/// Holds off the other threads. It refuses to go on once the program has ended MPI, or on a thread that MPI forbids.
std::unique_lock<std::mutex> lock_mpi() {
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  if (!is_running()) fail(ErrorKind::runtime, "MPI is not running");
  require_allowed_thread();
  return lock;
}

void check(int status, const char* action) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail(ErrorKind::runtime, "MPI could not {}: {}", action, text.data());
}

class Requests final : public Transfer {
 public:
  void add(const PeerMessage& message, bool is_receive, int tag, MPI_Comm communicator) {
    for (size_t done = 0; done < message.bytes; done += kPartBytes) {
      const int bytes = static_cast<int>(std::min(kPartBytes, message.bytes - done));
      MPI_Request* request = &open_.emplace_back(Open{MPI_REQUEST_NULL, message.peer, is_receive ? bytes : 0}).request;
      check(is_receive ? MPI_Irecv(message.data + done, bytes, MPI_BYTE, message.peer, tag, communicator, request)
                       : MPI_Isend(message.data + done, bytes, MPI_BYTE, message.peer, tag, communicator, request),
            "start a message");
    }
  }

  bool has_ended() override {
    const auto turn = lock_mpi();
    while (first_ < open_.size() && has_ended(open_[first_])) ++first_;
    return first_ == open_.size();
  }

  std::optional<int> awaited() const override { return open_[first_].peer; }

 private:
  struct Open {
    MPI_Request request;
    int peer;
    /// 0 for a message that is being sent.
    int expected_bytes;
  };

  static bool has_ended(Open& open) {
    int ended = 0;
    int bytes = 0;
    MPI_Status status{};
    const int result = MPI_Test(&open.request, &ended, &status);
    if (result != MPI_ERR_TRUNCATE) check(result, "deliver a message");
    if (ended != 0 && open.expected_bytes > 0) MPI_Get_count(&status, MPI_BYTE, &bytes);
    if (result == MPI_ERR_TRUNCATE || (ended != 0 && bytes != open.expected_bytes)) {
      fail(ErrorKind::runtime, "a message has another size than planned: the ranks are running different operators");
    }
    return ended != 0;
  }

  std::vector<Open> open_;
  size_t first_ = 0;
};

/// A duplicate, whose messages cannot be taken for the program's own.
MPI_Comm duplicate(MPI_Comm original, double timeout) {
  struct Pending {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  const auto pending = std::make_shared<Pending>();
  {
    const auto turn = lock_mpi();
    int joins_two_groups = 0;
    check(MPI_Comm_test_inter(original, &joins_two_groups), "look at a communicator");
    require(joins_two_groups == 0, "the handle is that of an intercommunicator, expected one of a single group");
    check(MPI_Comm_idup(original, &pending->copy, &pending->request), "duplicate a communicator");
  }
  const auto has_ended = [&] {
    const auto turn = lock_mpi();
    int ended = 0;
    check(MPI_Test(&pending->request, &ended, MPI_STATUS_IGNORE), "duplicate a communicator");
    return ended != 0;
  };
  if (wait_until(timeout, has_ended)) return pending->copy;
  const auto turn = lock_mpi();
  static auto* const still_in_use = new std::vector<std::shared_ptr<Pending>>;
  still_in_use->push_back(pending);
  note_failure();
  fail(ErrorKind::runtime, "timed out after {} s waiting for the other ranks to make the group", timeout);
}

class Mpi final : public Transport {
 public:
  Mpi(MPI_Comm original, double timeout) : communicator_(duplicate(original, timeout)) {
    const auto turn = lock_mpi();
    check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN), "have errors returned");
    check(MPI_Comm_rank(communicator_, &rank_), "tell the rank");
    check(MPI_Comm_size(communicator_, &size_), "count the ranks");
    int* highest = nullptr;
    int is_known = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&highest), &is_known);
    if (is_known != 0) tags_ = *highest;
  }

  ~Mpi() override {
    try {
      const auto turn = lock_mpi();
      MPI_Comm_free(&communicator_);
    } catch (const std::exception&) {
      return;  // MPI frees it when it ends.
    }
  }

  std::string_view name() const override { return "mpi"; }
  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void note_failure() noexcept override { mpi::note_failure(); }

  std::unique_ptr<Transfer> post(const Messages& messages, uint64_t channel, double /*timeout*/) override {
    const auto turn = lock_mpi();
    const auto tag = static_cast<int>(channel % tags_);
    auto requests = std::make_unique<Requests>();
    for (const PeerMessage& message : messages.receives) requests->add(message, true, tag, communicator_);
    for (const PeerMessage& message : messages.sends) requests->add(message, false, tag, communicator_);
    return requests;
  }

 private:
  MPI_Comm communicator_;
  int rank_ = 0;
  int size_ = 0;
  /// The standard promises this many.
  int tags_ = 32767;
};

std::shared_ptr<Transport> launched(double timeout) {
  start(timeout);
  auto world = std::make_shared<Mpi>(MPI_COMM_WORLD, timeout);
  // Under another MPI's launcher, each process would take itself for the only one.
  const std::string started = environment("PMI_SIZE");
  if (!started.empty() && started != std::to_string(world->size())) {
    fail(ErrorKind::runtime, "{} processes were started, but MPI sees {}: use the launcher of the MPI that frit has",
         started, world->size());
  }
  return world;
}

std::shared_ptr<Transport> adopt(uintptr_t handle, double timeout) {
  if (!is_running()) fail(ErrorKind::runtime, "MPI is not running, so the handle {} is no communicator", handle);
  require_allowed_thread();
  MPI_Comm given = handle <= UINT32_MAX ? MPI_Comm_f2c(static_cast<MPI_Fint>(handle)) : MPI_COMM_NULL;
  require(given != MPI_COMM_NULL && given != MPI_Comm{},
          "the handle {} is no communicator: pass what MPI_Comm_c2f gives", handle);
  return std::make_shared<Mpi>(given, timeout);
}

const TransportRegistration registration("mpi", {.launched = launched, .adopt = adopt});

}  // namespace
}  // namespace frit::mpi
