// MPI_Init and MPI_Finalize wait for every process without limit, and belong on one thread. So they get a thread of
// their own, which the program can stop waiting for.
#include "mpi/lifetime.hpp"

#include <mpi.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <thread>

#include "core/fail.hpp"
#include "core/ranks/transport.hpp"

namespace frit::mpi {
namespace {

enum class Phase : uint8_t { unused, starting, running, ending, ended };

std::atomic<Phase> phase = Phase::unused;
std::atomic<bool> has_failed = false;
pid_t owner = 0;

void start_and_end() {
  int provided = 0;
  if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided) == MPI_SUCCESS) {
    phase = Phase::running;
    phase.wait(Phase::running);
    if (is_running()) MPI_Finalize();
  }
  phase = Phase::ended;
}

/// A process that fails leaves without a word, and the launcher then stops the others.
void at_exit(int status, void* /*unused*/) {
  constexpr double kGraceSeconds = 10;
  if (status != 0 || getpid() != owner || phase != Phase::running) return;
  phase = Phase::ending;
  phase.notify_all();
  if (wait_until(has_failed ? kGraceSeconds : INFINITY, [] { return phase == Phase::ended; })) return;
  // The other thread is still inside MPI, so no destructor may run.
  std::fflush(nullptr);
  _exit(status);
}

}  // namespace

bool is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

void start(double timeout) {
  int started = 0;
  if (phase == Phase::unused && MPI_Initialized(&started) == MPI_SUCCESS && started == 0) {
    phase = Phase::starting;
    owner = getpid();
    std::thread(start_and_end).detach();
  }
  if (!wait_until(timeout, [] { return phase != Phase::starting; })) {
    fail(ErrorKind::runtime, "timed out after {} s waiting for the other ranks to start MPI", timeout);
  }
  if (!is_running()) fail(ErrorKind::runtime, "MPI has ended, or could not start");
  // After MPI_Init, so that this runs before whatever the libraries that it loaded do at exit.
  if (owner != 0) on_exit(at_exit, nullptr);
}

void note_failure() noexcept { has_failed = true; }

}  // namespace frit::mpi
