#pragma once

#include <nanobind/stl/function.h>

#include "bindings.hpp"
#include "frit/progress.hpp"

namespace frit::python {

using Watcher = std::optional<std::function<void(std::string_view, int64_t, int64_t)>>;

/// Long work runs without the GIL. This lets Ctrl-C end it, with KeyboardInterrupt.
inline Progress interruptible(const Watcher& watcher = {}) {
  return [watcher](std::string_view task, int64_t done, int64_t total) {
    if (watcher) (*watcher)(task, done, total);
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return true;
  };
}

}  // namespace frit::python
