// Devices, streams and graphs.
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>

#include <list>

#include "bindings.hpp"
#include "frit/stream.hpp"

namespace frit::python {
namespace {

/// This thread's open `with stream:` blocks.
thread_local std::list<StreamScope> open_scopes;

void bind_device(nb::module_& module) {
  const auto memory = [](const Device& device) {
    const MemoryUse use = device.memory();
    return std::map<std::string, size_t>{
        {"in_use", use.in_use}, {"reserved", use.reserved}, {"peak", use.peak}, {"limit", use.limit}};
  };
  const auto equal = [](const Device& device, nb::handle other) {
    return nb::isinstance<Device>(other) ? device == nb::cast<Device>(other) : nb::cast(device.id()).equal(other);
  };
  nb::class_<Device>(module, "Device", "A place where tensors live and operators run.")
      .def(nb::init<std::string>(), "id"_a, R"("cpu", "cuda:0", or "auto" for the fastest GPU, else the CPU.)")
      .def_prop_ro("id", &Device::id)
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("features", &Device::features)
      .def_prop_ro("total_memory", &Device::total_memory)
      .def("memory", memory, "The bytes that frit holds on it: in_use, reserved, peak and limit.")
      .def("set_memory_limit", &Device::set_memory_limit, "bytes"_a, "Past this, an allocation raises MemoryError.")
      .def("trim", &Device::trim, "Give cached memory back to the system.")
      .def("__eq__", equal, "other"_a.none())
      .def("__hash__", [](const Device& device) { return nb::hash(nb::cast(device.id())); })
      .def("__str__", &Device::id)
      .def("__repr__", [](const Device& device) { return "Device('" + device.id() + "')"; });

  module.def("devices", devices, WithoutGil(), "Every usable device, the CPU first.");
  const auto absent = [] {
    std::map<std::string, std::string> reasons;
    for (const auto& [name, reason] : absent_backends()) reasons[name] = reason;
    return reasons;
  };
  module.def("absent_backends", absent, "The backends that offer no device here, and why.");
  module.def("thread_count", thread_count, "The threads that CPU operators use.");
  module.def("set_thread_count", set_thread_count, "count"_a);
}

void bind_stream(nb::module_& module) {
  nb::class_<Graph>(module, "Graph", "Captured operators. It keeps every tensor that they use alive.")
      .def("replay", &Graph::replay, WithoutGil(), "Enqueue the operators on the stream that captured them.");

  using MaybeDevice = const std::optional<DeviceLike>&;
  const auto enter = [](const Stream& stream) {
    open_scopes.emplace_back(stream);
    return stream;
  };
  const auto leave = [](const Stream& stream, const nb::args&) {
    // Generators and coroutines need not leave their blocks in the order that they entered them.
    const auto mine = std::find_if(open_scopes.rbegin(), open_scopes.rend(), [&](const StreamScope& scope) {
      return &scope.stream().state() == &stream.state();
    });
    if (mine != open_scopes.rend()) open_scopes.erase(std::next(mine).base());
  };
  nb::class_<Stream>(module, "Stream", "An ordered queue of work. `with stream:` makes it current on this thread.")
      .def(
          "__init__", [](Stream* self, MaybeDevice device) { new (self) Stream(to_device(device)); },
          "device"_a = nb::none())
      .def_static(
          "current", [](MaybeDevice device) { return Stream::current(to_device(device)); }, "device"_a = nb::none())
      .def_prop_ro("device", &Stream::device)
      .def("synchronize", &Stream::synchronize, WithoutGil(),
           "Wait for its work, and raise any fault that a kernel met.")
      .def("wait_for", &Stream::wait_for, "other"_a, WithoutGil(), "Make later work wait for that now on `other`.")
      .def("capture", &Stream::capture, "body"_a, "Call `body`, and record its operators instead of running them.")
      .def("__enter__", enter)
      .def("__exit__", leave);
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_device(module);
  bind_stream(module);
}

}  // namespace frit::python
