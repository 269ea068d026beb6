// Starting and ending MPI.
#pragma once

namespace frit::mpi {

/// Starts MPI, unless the program has. frit then ends it too, when the process exits.
void start(double timeout);
bool is_running();
/// From now on, the process waits only briefly for the others as it exits.
void note_failure() noexcept;

}  // namespace frit::mpi
