// Releasing and taking the GIL, in a way that is safe while Python exits.
//
// Once Python is finalising, it ends any other thread that asks for the GIL with `pthread_exit`. That unwinds the
// stack, which through C++ frames drops references without the GIL and then aborts. So wherever we enter Python, such
// a thread is parked for good instead, as Python itself does from 3.14 on.
#pragma once

#include <Python.h>

#include <exception>

namespace frit::python {

/// Use this in place of nanobind's `gil_scoped_release`.
class ReleasedGil {
 public:
  ReleasedGil();
  ~ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
};

/// Use this in place of nanobind's `gil_scoped_acquire`.
class HeldGil {
 public:
  HeldGil();
  ~HeldGil();
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;

 private:
  bool was_released_;
  PyGILState_STATE before_{};
};

[[noreturn]] void park_thread();

/// Calls `body`, which runs Python code and so may lose the GIL for a while.
template <class Body>
auto enter_python(const Body& body) {
  // `pthread_exit` unwinds the stack without an exception of C++.
  struct Watch {
    ~Watch() {
      if (!has_returned && std::uncaught_exceptions() == exceptions) park_thread();
    }
    int exceptions = std::uncaught_exceptions();
    bool has_returned = false;
  } watch;
  auto result = body();
  watch.has_returned = true;
  return result;
}

/// Has the process wait, as it exits, for the threads that are still working without the GIL. They may be using any
/// static object, of frit or of a driver.
void guard_exit();

}  // namespace frit::python
