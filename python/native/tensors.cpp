// Tensors: what they are, and their values on the host.
#include <nanobind/ndarray.h>

#include <map>

#include "frit/ops/movement.hpp"
#include "frit/stream.hpp"
#include "operands.hpp"

namespace frit::python {
namespace {

template <class Byte>
using HostBytes = nb::ndarray<Byte, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class T>
T only_value(const Tensor& x, DType dtype = dtype_of<T>()) {
  const ReleasedGil released;
  T value{};
  x.astype(dtype).read(&value, sizeof value);
  return value;
}

nb::any item(const Tensor& x) {
  if (x.elements() != 1) {
    throw Error(ErrorKind::value, "a tensor of shape " + x.shape().str() +
                                      " is not one number or truth value: reduce it first, as with any or all");
  }
  return nb::borrow<nb::any>(x.dtype() == DType::boolean ? nb::cast(only_value<uint8_t>(x, DType::boolean) != 0)
                             : is_float(x.dtype())       ? nb::cast(only_value<double>(x))
                             : is_unsigned(x.dtype())    ? nb::cast(only_value<uint64_t>(x))
                                                         : nb::cast(only_value<int64_t>(x)));
}

void bind_values(TensorClass& tensor) {
  const auto in_python = [](const char* name) {
    return [name](Self x) { return python_function("frit._arrays", name)(x.h); };
  };
  const auto as_array = [](Self x, nb::handle dtype, nb::handle copy) {
    return python_function("frit._arrays", "as_numpy")(x.h, dtype, copy);
  };
  const auto as_index = [](const Tensor& x) {
    if (!is_integer(x.dtype()) || x.rank() != 0) throw nb::type_error("only an integer tensor of rank 0 is an index");
    return nb::int_(item(x));
  };
  const auto format = [](Self x, const nb::str& style) {
    return nb::len(style) == 0 ? nb::str(x.h) : nb::str(item(*x.p).attr("__format__")(style));
  };
  tensor
      .def("numpy", in_python("to_numpy"), nb::sig("def numpy(self) -> numpy.ndarray[typing.Any, typing.Any]"),
           "A copy on the host, after waiting for the current stream. bfloat16 and float8 need the ml_dtypes package.")
      .def("tolist", in_python("to_list"), nb::sig("def tolist(self) -> typing.Any"), "The values as nested lists.")
      .def("item", item, "The one element, as a Python number.")
      .def("__array__", as_array, "dtype"_a = nb::none(), "copy"_a = nb::none(),
           nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None) -> "
                   "numpy.ndarray[typing.Any, typing.Any]"))
      .def("__bool__", [](const Tensor& x) { return nb::bool_(item(x)); })
      .def("__int__", [](const Tensor& x) { return nb::int_(item(x)); })
      .def("__float__", [](const Tensor& x) { return nb::float_(item(x)); })
      .def(
          "__complex__", [](const Tensor& x) { return python_function("builtins", "complex")(item(x)); },
          nb::sig("def __complex__(self) -> complex"))
      .def("__index__", as_index)
      .def("__format__", format)
      .def("__reduce__", in_python("reduce"), nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"))
      .def("__repr__", in_python("describe"), nb::sig("def __repr__(self) -> str"));
}

TensorClass bind_tensor_class(nb::module_& module) {
  const auto to = [](const Tensor& x, const DeviceLike& device) { return x.to(to_device(device)); };
  const auto to_in_order = [to](const Tensor& x, const DeviceLike& device, const std::optional<Stream>& stream) {
    std::optional<StreamScope> scope;
    if (stream) scope.emplace(*stream);
    return to(x, device);
  };
  const auto convert = [](const Tensor& x, nb::handle given, bool copy) {
    const DType dtype = to_dtype(given);
    const ReleasedGil released;
    return copy && dtype == x.dtype() ? frit::copy(x) : x.astype(dtype);
  };
  const std::string conversion =
      std::string("def astype(self, dtype: ") + kDTypeLike + ", *, copy: bool = False) -> Tensor";
  TensorClass tensor(module, "Tensor", "A strided view of memory on one device.", nb::type_slots(kBufferSlots),
                     nb::is_weak_referenceable(), nb::pooled());
  tensor.def_prop_ro("shape", [](const Tensor& x) { return to_tuple(x.shape()); })
      .def_prop_ro(
          "strides", [](const Tensor& x) { return to_tuple(x.byte_strides()); }, "In bytes.")
      .def_prop_ro("ndim", &Tensor::rank)
      .def_prop_ro("size", &Tensor::elements)
      .def_prop_ro("nbytes", &Tensor::bytes)
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("device", &Tensor::device)
      .def_prop_ro("is_read_only", &Tensor::is_read_only)
      .def_prop_ro("is_packed", &Tensor::is_packed)
      .def("to", to, "device"_a, WithoutGil(), "This tensor if it is on `device` already, else a copy there.")
      .def("to_device", to_in_order, "device"_a, nb::kw_only(), "stream"_a = nb::none(), WithoutGil(),
           "The array API standard's name for `to`. `stream` is current meanwhile.")
      .def("astype", convert, "dtype"_a, nb::kw_only(), "copy"_a = false, nb::sig(conversion.c_str()),
           "A conversion. Without `copy`, it is this tensor if that has `dtype` already.");
  bind_values(tensor);
  return tensor;
}

}  // namespace

TensorClass bind_tensors(nb::module_& module) {
  TensorClass tensor = bind_tensor_class(module);

  const auto empty = [](const Ints& shape, nb::handle dtype, MaybeDevice device) {
    return Tensor::empty(to_shape(shape), dtype.is_none() ? DType::f32 : to_dtype(dtype), to_device(device));
  };
  const std::string signature = std::string("def empty(shape: int | collections.abc.Sequence[int], *, dtype: ") +
                                kDTypeLike + " | None = None, device: str | Device | None = None) -> Tensor";
  module.def("empty", empty, "shape"_a, nb::kw_only(), "dtype"_a = nb::none(), "device"_a = nb::none(),
             nb::sig(signature.c_str()), "An uninitialised tensor, float32 by default.");

  const auto from_host = [](const HostBytes<const uint8_t>& bytes, const Ints& shape, DType dtype, MaybeDevice device) {
    Tensor tensor = Tensor::empty(to_shape(shape), dtype, to_device(device));
    tensor.write(bytes.data(), bytes.size());
    return tensor;
  };
  module.def("from_host", from_host, "bytes"_a, "shape"_a, "dtype"_a, "device"_a.none(), WithoutGil());
  module.def(
      "read_into", [](const Tensor& x, const HostBytes<uint8_t>& bytes) { x.read(bytes.data(), bytes.size()); }, "x"_a,
      "bytes"_a.noconvert(), WithoutGil());

  return tensor;
}

}  // namespace frit::python
