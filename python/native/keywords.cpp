// Names a misspelt keyword. A call goes ahead unchecked, and frit._keywords looks at its keywords only once it has
// raised TypeError.
#include <Python.h>
#include <structmember.h>

#include <string_view>
#include <unordered_map>

#include "bindings.hpp"

namespace frit::python {
namespace {

/// Passes on the result of a call, but puts a clearer error in place of that of an unknown keyword.
PyObject* explained(PyObject* result, PyObject* function, PyObject* keywords) {
  if (result != nullptr || keywords == nullptr || PyErr_ExceptionMatches(PyExc_TypeError) == 0) return result;
  nb::python_error original;
  try {
    python_function("frit._keywords", "check")(nb::handle(function), nb::handle(keywords));
    original.restore();
  } catch (nb::python_error& clearer) {
    clearer.restore();
  }
  return nullptr;
}

/// Python's `vectorcallfunc`, which the stable ABI of 3.11 lacks.
using Vectorcall = PyObject* (*)(PyObject*, PyObject* const*, size_t, PyObject*);

/// Never destroyed, as the functions may be called until the process ends.
auto& native_entries = *new std::unordered_map<PyObject*, Vectorcall>;

PyObject* call_native(PyObject* function, PyObject* const* arguments, size_t count, PyObject* keywords) {
  return explained(native_entries.at(function)(function, arguments, count, keywords), function, keywords);
}

/// Nanobind has no hook for a call that fits no overload, so this takes the function's vectorcall slot (PEP 590).
/// The stable ABI hides the type's fields, but its members give the slot's offset too.
void watch_native(nb::handle function) {
  const auto* member = static_cast<PyMemberDef*>(PyType_GetSlot(Py_TYPE(function.ptr()), Py_tp_members));
  for (; member != nullptr && member->name != nullptr; ++member) {
    if (std::string_view(member->name) != "__vectorcalloffset__") continue;
    auto* slot = reinterpret_cast<Vectorcall*>(reinterpret_cast<char*>(function.ptr()) + member->offset);
    if (native_entries.emplace(function.ptr(), *slot).second) *slot = call_native;
  }
}

/// The functions of a module or a class, and of the classes in it. Operators such as `+` never get keywords.
void watch_members(nb::handle scope) {
  for (const nb::handle item : scope.attr("__dict__").attr("items")()) {
    const auto name = nb::cast<std::string>(item[0]);
    const nb::object member = item[1];
    if (name.starts_with('_') && name != "__init__") continue;
    if (member.is_type()) {
      watch_members(member);
    } else if (nb::hasattr(member, "__nb_signature__")) {
      watch_native(member);
    }
  }
}

}  // namespace

void bind_keywords(nb::module_& module) { watch_members(module); }

}  // namespace frit::python
