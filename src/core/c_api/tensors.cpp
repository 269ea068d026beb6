// The C functions on tensors.
#include "core/c_api/bridge.hpp"
#include "core/runtime/backend.hpp"

using namespace frit;
using namespace frit::c;

frit_status frit_tensor_create(frit_ints shape, frit_dtype dtype, const char* device, frit_tensor** tensor) {
  return made(tensor, "tensor",
              [&] { return Tensor::empty(from_c(shape), dtype_from_c(dtype), device_from_c(device)); });
}

frit_status frit_tensor_borrow(void* data, frit_ints shape, const int64_t* byte_strides, frit_dtype dtype,
                               const char* device, frit_tensor** tensor) {
  return made(tensor, "tensor", [&] {
    const Device home = device_from_c(device);
    require(data == nullptr || home.runtime().reaches(data), "data is not memory that {} can borrow", home.id());
    Tensor::Borrowed how;
    if (byte_strides != nullptr) how.byte_strides = from_c(frit_ints{byte_strides, shape.count});
    return Tensor::borrow(data, from_c(shape), dtype_from_c(dtype), home, how);
  });
}

frit_status frit_tensor_describe(frit_ints shape, frit_dtype dtype, frit_tensor** tensor) {
  return made(tensor, "tensor", [&] { return Tensor::describe(from_c(shape), dtype_from_c(dtype)); });
}

frit_status frit_tensor_number(frit_scalar value, frit_tensor** tensor) {
  return made(tensor, "tensor", [&] { return Tensor::number(from_c(value)); });
}

frit_status frit_tensor_write(frit_tensor* tensor, const void* host, size_t bytes, frit_stream* stream) {
  return guarded([&] {
    const StreamScope scope(stream_from_c(stream, tensor_of(tensor).device()));
    tensor->tensor.write(host, bytes);
  });
}

frit_status frit_tensor_read(const frit_tensor* tensor, void* host, size_t bytes, frit_stream* stream) {
  return guarded([&] {
    const StreamScope scope(stream_from_c(stream, tensor_of(tensor).device()));
    tensor->tensor.read(host, bytes);
  });
}

frit_status frit_tensor_to(const frit_tensor* tensor, const char* device, frit_tensor** moved) {
  return made(moved, "moved", [&] { return tensor_of(tensor).to(device_from_c(device)); });
}

frit_status frit_tensor_share(const frit_tensor* tensor, frit_tensor** view) {
  return made(view, "view", [&] { return tensor_of(tensor); });
}

frit_status frit_tensor_slice(const frit_tensor* tensor, int axis, int64_t start, int64_t stop, int64_t step,
                              frit_tensor** view) {
  return made(view, "view", [&] { return tensor_of(tensor).slice(axis, start, stop, step); });
}

frit_status frit_tensor_permute_dims(const frit_tensor* tensor, frit_ints axes, frit_tensor** view) {
  return made(view, "view", [&] { return tensor_of(tensor).permute_dims(from_c(axes)); });
}

frit_status frit_tensor_broadcast_to(const frit_tensor* tensor, frit_ints shape, frit_tensor** view) {
  return made(view, "view", [&] { return tensor_of(tensor).broadcast_to(from_c(shape)); });
}

frit_status frit_tensor_reshape(const frit_tensor* tensor, frit_ints shape, frit_tensor** view) {
  return made(view, "view", [&] {
    const Tensor& whole = tensor_of(tensor);
    Tensor reshaped = whole.try_reshape(from_c(shape));
    require(static_cast<bool>(reshaped), "shape {} with byte strides {} has no view of shape {}: copy it first",
            whole.shape(), whole.byte_strides(), from_c(shape));
    return reshaped;
  });
}

frit_ints frit_tensor_shape(const frit_tensor* tensor) {
  return tensor != nullptr ? to_c(tensor->tensor.shape()) : frit_ints{};
}

frit_ints frit_tensor_byte_strides(const frit_tensor* tensor) {
  return tensor != nullptr ? to_c(tensor->tensor.byte_strides()) : frit_ints{};
}

frit_dtype frit_tensor_dtype(const frit_tensor* tensor) {
  return tensor != nullptr ? static_cast<frit_dtype>(tensor->tensor.dtype()) : FRIT_DTYPE_DEFAULT;
}

size_t frit_tensor_bytes(const frit_tensor* tensor) { return tensor != nullptr ? tensor->tensor.bytes() : 0; }

const char* frit_tensor_device(const frit_tensor* tensor) {
  const Storage* storage = tensor != nullptr ? TensorAccess::storage(tensor->tensor) : nullptr;
  return storage != nullptr ? storage->device.id().c_str() : nullptr;
}

void* frit_tensor_data(const frit_tensor* tensor) { return tensor != nullptr ? tensor->tensor.data() : nullptr; }

void frit_tensor_destroy(frit_tensor* tensor) { delete tensor; }
