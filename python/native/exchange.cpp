// Sharing memory with other libraries: the buffer protocol and DLPack. frit._exchange orders the streams.
#include <nanobind/ndarray.h>

#include <bit>

#include "bindings.hpp"
#include "frit/stream.hpp"

namespace frit::python {
namespace {

static_assert(std::is_same_v<Py_ssize_t, int64_t>);

/// The `struct` module's letter for each element type. It has none for bf16 or 8-bit floats.
const char* buffer_format(DType dtype) {
  const auto by_width = [&](std::array<const char*, 4> letters) {
    return letters[std::countr_zero(unsigned(info(dtype).bytes))];
  };
  if (is_float(dtype)) return by_width({nullptr, "e", "f", "d"});
  if (is_unsigned(dtype)) return by_width({"B", "H", "I", "L"});
  if (is_integer(dtype)) return by_width({"b", "h", "i", "l"});
  return "?";
}

const char* why_no_buffer(const Tensor& x, int flags) {
  if (!x.device().is_cpu()) return "the tensor is not on the CPU: call to('cpu') or numpy() first";
  if (is_block(x.dtype()) || is_float8(x.dtype()) || x.dtype() == DType::bf16)
    return "the buffer protocol has no format for this dtype";
  if ((flags & PyBUF_WRITABLE) != 0 && x.is_read_only()) return "the tensor is read-only";
  if (Stream::current(x.device()).is_capturing()) return "the stream is capturing a graph";
  return nullptr;
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const auto refuse = [view](const char* reason) {
    view->obj = nullptr;
    PyErr_SetString(PyExc_BufferError, reason);
    return -1;
  };
  if (!nb::inst_ready(self)) return refuse("the tensor has not been made");
  const Tensor& x = *nb::inst_ptr<Tensor>(self);
  if (const char* reason = why_no_buffer(x, flags)) return refuse(reason);
  // A tensor's shape and strides never change, and the view keeps it alive.
  *view = {.buf = x.data(),
           .obj = self,
           .len = static_cast<Py_ssize_t>(x.bytes()),
           .itemsize = info(x.dtype()).bytes,
           .readonly = x.is_read_only() ? 1 : 0,
           .ndim = x.rank(),
           .format = const_cast<char*>(buffer_format(x.dtype())),
           .shape = const_cast<int64_t*>(x.shape().begin()),
           .strides = const_cast<int64_t*>(x.byte_strides().begin()),
           .suboffsets = nullptr,
           .internal = nullptr};
  const auto asks = [flags](int request) { return (flags & request) == request; };
  const char order = asks(PyBUF_F_CONTIGUOUS) ? 'F' : asks(PyBUF_ANY_CONTIGUOUS) ? 'A' : 'C';
  const bool needs_order = !asks(PyBUF_STRIDES) || asks(PyBUF_C_CONTIGUOUS) || order != 'C';
  if (needs_order && PyBuffer_IsContiguous(view, order) == 0) return refuse("the tensor is not contiguous");
  if (!asks(PyBUF_FORMAT)) view->format = nullptr;
  if (!asks(PyBUF_STRIDES)) view->strides = nullptr;
  if (!asks(PyBUF_ND)) view->shape = nullptr, view->ndim = 1;
  Py_INCREF(self);
  return 0;
}

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = dtype == DType::boolean   ? Code::Bool
                    : dtype == DType::bf16    ? Code::Bfloat
                    : dtype == DType::f8_e4m3 ? Code::Float8_E4M3FN
                    : dtype == DType::f8_e5m2 ? Code::Float8_E5M2
                    : is_float(dtype)         ? Code::Float
                    : is_unsigned(dtype)      ? Code::UInt
                                              : Code::Int;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * info(dtype).bytes), 1};
}

/// An object whose `__dlpack__` makes capsules of this very memory.
nb::object export_tensor(Self x, int device_type, int device_id) {
  if (is_block(x.p->dtype())) throw nb::buffer_error("DLPack has no block formats: call dequantize or to_blocks first");
  Stream::current(x.p->device()).lend(*x.p);
  std::array<size_t, kMaxRank> shape{};
  std::array<int64_t, kMaxRank> strides{};
  for (int axis = 0; axis < x.p->rank(); ++axis) {
    shape[axis] = x.p->size(axis);
    strides[axis] = x.p->stride(axis);
  }
  const auto as = [&]<class... Traits>() -> nb::object {
    return nb::ndarray<nb::array_api, Traits...>(x.p->data(), x.p->rank(), shape.data(), x.h, strides.data(),
                                                 dlpack_dtype(x.p->dtype()), device_type, device_id)
        .cast(nb::rv_policy::reference);
  };
  return x.p->is_read_only() ? as.operator()<nb::ro>() : as.operator()<>();
}

/// Tells the consumer that the memory is its alone. A capsule from before DLPack 1.0 has no flags.
void mark_as_copied(const nb::capsule& capsule) {
  struct VersionedHeader {
    uint32_t version[2];
    void* manager;
    void (*deleter)(void*);
    uint64_t flags;
  };
  constexpr uint64_t kIsCopied = 1 << 1;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") == 0) return;
  static_cast<VersionedHeader*>(capsule.data())->flags |= kIsCopied;
}

Tensor borrow(uintptr_t data, std::span<const int64_t> shape, std::span<const int64_t> strides, DType dtype,
              Device device, Tensor::Borrowed how) {
  how.byte_strides.emplace();
  for (const int64_t stride : strides) how.byte_strides->push_back(stride * info(dtype).bytes);
  return Tensor::borrow(std::bit_cast<void*>(data), Shape(shape), dtype, device, how);
}

Tensor import_capsule(nb::handle capsule, Device device) {
  nb::ndarray<> writable;
  const std::shared_ptr<nb::ndarray<nb::ro>> array(new nb::ndarray<nb::ro>, [](nb::ndarray<nb::ro>* dropped) {
    // The last tensor may go where the GIL is released, or after Python has ended.
    if (!nb::is_alive()) return;
    const HeldGil held;
    delete dropped;
  });
  const bool read_only = !nb::try_cast(capsule, writable, false);
  if (!read_only) *array = nb::ndarray<nb::ro>(writable);
  if (read_only && !nb::try_cast(capsule, *array, false))
    throw nb::buffer_error("this is not a DLPack capsule that can be read");
  const auto* known = std::ranges::find_if(kDTypes, [&](const DTypeInfo& each) {
    return !is_block(each.dtype) && dlpack_dtype(each.dtype) == array->dtype();
  });
  if (known == kDTypes.end()) {
    throw nb::type_error(nb::str("frit has no dtype for DLPack's type {} of {} bits")
                             .format(array->dtype().code, array->dtype().bits)
                             .c_str());
  }
  const DType dtype = known->dtype;
  return borrow(reinterpret_cast<uintptr_t>(array->data()), {array->shape_ptr(), array->ndim()},
                {array->stride_ptr(), array->ndim()}, dtype, device, {.owner = array, .read_only = read_only});
}

}  // namespace

const PyType_Slot kBufferSlots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {0, nullptr}};

void bind_exchange(nb::module_& module, TensorClass& tensor) {
  const auto to_dlpack = [](Self x, const nb::kwargs& options) {
    return python_function("frit._exchange", "to_dlpack")(x.h, **options);
  };
  const auto device = [](const Tensor& x) { return python_function("frit._exchange", "dlpack_device")(x.device()); };
  tensor.def("__dlpack__", to_dlpack, nb::sig("def __dlpack__(self, **options: typing.Any) -> typing.Any"))
      .def("__dlpack_device__", device, nb::sig("def __dlpack_device__(self) -> tuple[int, int]"));
  module.def("export_tensor", export_tensor,
             nb::sig("def export_tensor(x: Tensor, device_type: int, device_id: int, /) -> typing.Any"));
  module.def("mark_as_copied", mark_as_copied, nb::sig("def mark_as_copied(capsule: typing.Any, /) -> None"));
  module.def("import_capsule", import_capsule);
  module.def("borrow", [](uintptr_t data, const std::vector<int64_t>& shape, const std::vector<int64_t>& strides,
                          DType dtype, Device on) { return borrow(data, shape, strides, dtype, on, {}); });
}

}  // namespace frit::python
