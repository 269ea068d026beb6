// Tensors, their views, and files of them.
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "bindings.hpp"
#include "frit/files.hpp"

namespace frit::python {
namespace {

using MaybeDevice = const std::optional<DeviceLike>&;
template <class Byte>
using HostBytes = nb::ndarray<Byte, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Element types take NumPy's names.
std::string python_name(DType dtype) {
  std::string text(name(dtype));
  if (dtype == DType::boolean || is_block(dtype)) return text;
  const size_t digits = text.find_first_of("1368");
  const std::map<std::string, std::string> kinds{{"u", "uint"}, {"i", "int"}, {"f", "float"}, {"bf", "bfloat"}};
  return kinds.at(text.substr(0, digits)) + text.substr(digits);
}

nb::typed<nb::tuple, int64_t, nb::ellipsis> to_tuple(const Shape& shape) {
  return nb::tuple(nb::cast(std::vector(shape.begin(), shape.end())));
}

/// NumPy's basic indexing: integers, slices, None and one ellipsis.
Tensor index(Tensor view, nb::handle key) {
  const nb::tuple keys = nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  int unindexed = view.rank();
  for (const nb::handle each : keys) unindexed -= each.is_none() || each.is(nb::ellipsis()) ? 0 : 1;
  if (unindexed < 0) throw nb::index_error(("too many indices for shape " + view.shape().str()).c_str());
  int axis = 0;
  for (const nb::handle each : keys) {
    int64_t position = 0;
    if (each.is_none()) {
      view = view.expand_dims(axis++);
    } else if (each.is(nb::ellipsis())) {
      axis += std::exchange(unindexed, 0);
    } else if (nb::isinstance<nb::slice>(each)) {
      const auto [start, stop, step, length] = nb::borrow<nb::slice>(each).compute(view.size(axis));
      view = length == 0 ? view.slice(axis, 0, 0) : view.slice(axis, start, stop, step);
      ++axis;
    } else if (nb::isinstance<nb::bool_>(each) || !nb::try_cast(each, position)) {
      throw nb::type_error("a tensor is indexed by integers, slices, None and ...");
    } else if (position < -view.size(axis) || position >= view.size(axis)) {
      throw nb::index_error(
          ("index " + std::to_string(position) + " is out of range for an axis of " + std::to_string(view.size(axis)))
              .c_str());
    } else {
      view = view.select(axis, position);
    }
  }
  return view;
}

std::string describe(const Tensor& x) {
  return "Tensor(shape=" + std::string(nb::repr(to_tuple(x.shape())).c_str()) + ", dtype=" + python_name(x.dtype()) +
         ", device='" + x.device().id() + (x.is_packed() ? "', packed=True)" : "')");
}

void bind_tensor_class(nb::module_& module) {
  const auto to_numpy = [](nb::pointer_and_handle<Tensor> x) { return call_arrays("to_numpy", x.h); };
  const auto as_array = [](nb::pointer_and_handle<Tensor> x, nb::handle dtype, nb::handle copy) {
    if (copy.is(Py_False)) throw nb::value_error("a tensor becomes a NumPy array only by a copy");
    const nb::object array = call_arrays("to_numpy", x.h);
    return dtype.is_none() ? array : array.attr("astype")(dtype);
  };
  nb::class_<Tensor>(module, "Tensor", "A strided view of memory on one device.")
      .def_prop_ro("shape", [](const Tensor& x) { return to_tuple(x.shape()); })
      .def_prop_ro("ndim", &Tensor::rank)
      .def_prop_ro("size", &Tensor::elements)
      .def_prop_ro("nbytes", &Tensor::bytes)
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("device", &Tensor::device)
      .def(
          "to", [](const Tensor& x, const DeviceLike& device) { return x.to(to_device(device)); }, "device"_a,
          WithoutGil(), "This tensor if it is on `device` already, else a copy there.")
      .def("astype", &Tensor::astype, "dtype"_a, WithoutGil(),
           "This tensor if it has `dtype` already, else a conversion.")
      .def("numpy", to_numpy, nb::sig("def numpy(self) -> numpy.typing.NDArray[typing.Any]"),
           "A copy on the host, after waiting for the current stream. bfloat16 needs the ml_dtypes package.")
      .def("__array__", as_array, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__bool__", [to_numpy](nb::pointer_and_handle<Tensor> x) { return nb::bool_(to_numpy(x)); })
      .def("__getitem__", index, "key"_a.none())
      .def("__repr__", describe);
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType", "An element type, or a block format of GGUF.");
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    dtypes.value(python_name(static_cast<DType>(i)).c_str(), static_cast<DType>(i));
  }
  bind_tensor_class(module);

  const auto empty = [](const Ints& shape, std::optional<DType> dtype, MaybeDevice device) {
    return Tensor::empty(to_shape(shape), dtype.value_or(DType::f32), to_device(device));
  };
  module.def("empty", empty, "shape"_a, nb::kw_only(), "dtype"_a = nb::none(), "device"_a = nb::none(),
             "An uninitialised tensor, float32 by default.");
  module.def(
      "reshape", [](const Tensor& x, const Ints& shape) { return x.reshape(to_shape(shape)); }, "x"_a, "shape"_a,
      WithoutGil(), "The same elements in another shape: a view where the strides allow it. One extent may be -1.");
  module.def(
      "permute_dims", [](const Tensor& x, const Ints& axes) { return x.permute_dims(to_shape(axes)); }, "x"_a, "axes"_a,
      "A view with its axes in another order.");
  module.def(
      "broadcast_to", [](const Tensor& x, const Ints& shape) { return x.broadcast_to(to_shape(shape)); }, "x"_a,
      "shape"_a, "A view that repeats `x`.");

  const auto from_host = [empty](const HostBytes<const uint8_t>& bytes, const Ints& shape, DType dtype,
                                 MaybeDevice device) {
    Tensor tensor = empty(shape, dtype, device);
    tensor.write(bytes.data(), bytes.size());
    return tensor;
  };
  module.def("from_host", from_host, "bytes"_a, "shape"_a, "dtype"_a, "device"_a.none(), WithoutGil());
  module.def(
      "read_into", [](const Tensor& x, const HostBytes<uint8_t>& bytes) { x.read(bytes.data(), bytes.size()); }, "x"_a,
      "bytes"_a.noconvert(), WithoutGil());

  using Path = const std::filesystem::path&;
  module.def(
      "load", [](Path path, MaybeDevice device) { return load(path, to_device(device)); }, "path"_a,
      "device"_a = nb::none(), WithoutGil(), "The tensors of a GGUF or safetensors file, by name.");
  const auto save_file = [](Path path, const TensorMap& tensors, bool overwrite,
                            const std::map<std::string, std::string>& metadata) {
    save(path, tensors, {overwrite, metadata});
  };
  module.def("save", save_file, WithoutGil());
}

}  // namespace frit::python
