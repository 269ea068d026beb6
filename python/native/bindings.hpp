// The parts of the module frit._core, and the conversions that they share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "frit/error.hpp"
#include "frit/tensor.hpp"

namespace frit::python {

namespace nb = nanobind;
using namespace nb::literals;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

using DeviceLike = std::variant<std::string, Device>;

inline Device to_device(const std::optional<DeviceLike>& given) {
  return given ? std::visit([](const auto& value) { return Device(value); }, *given) : Device();
}

using Ints = std::variant<int64_t, std::vector<int64_t>>;

inline Shape to_shape(const Ints& given) {
  const auto* one = std::get_if<int64_t>(&given);
  return one != nullptr ? Shape{*one} : Shape(std::get<std::vector<int64_t>>(given));
}

/// Calls a function of frit._arrays, where NumPy is handled.
template <class... Args>
nb::object call_arrays(const char* function, Args&&... arguments) {
  return nb::module_::import_("frit._arrays").attr(function)(std::forward<Args>(arguments)...);
}

void bind_devices(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_models(nb::module_& module);

}  // namespace frit::python
