// Making tensors, and what can be asked of one. views.cpp has the views.
#include "frit/tensor.hpp"

#include <bit>

#include "core/integers.hpp"
#include "core/tensor/storage.hpp"

namespace frit {

Tensor Tensor::describe(const Shape& shape, DType dtype) {
  require(static_cast<size_t>(dtype) < kDTypes.size(), "{} is not a dtype", static_cast<int>(dtype));
  const DTypeInfo& type = info(dtype);
  shape.elements();
  require(!is_block(dtype) || (shape.rank() > 0 && shape[-1] % type.values == 0),
          "shape {} does not hold whole {} blocks: the last axis must be a multiple of {}", shape, dtype, type.values);
  Tensor tensor;
  tensor.defined_ = true;
  tensor.dtype_ = dtype;
  tensor.shape_ = tensor.byte_strides_ = shape;
  int64_t step = type.bytes;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    tensor.byte_strides_[axis] = step;
    step = checked_product(step, std::max<int64_t>(shape[axis] / (axis == shape.rank() - 1 ? type.values : 1), 1));
  }
  return tensor;
}

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  Tensor tensor = describe(shape, dtype);
  require_dtype(device, dtype);
  tensor.storage_ = Storage::allocate(device, tensor.bytes());
  return tensor;
}

Tensor Tensor::borrow(void* data, const Shape& shape, DType dtype, Device device, const Borrowed& how) {
  Tensor tensor = describe(shape, dtype);
  const int alignment = is_block(dtype) ? 2 : info(dtype).bytes;
  require(data != nullptr || tensor.elements() == 0, "cannot borrow a null pointer for shape {}", shape);
  require(reinterpret_cast<uintptr_t>(data) % alignment == 0, "{} data must be aligned to {} bytes", dtype, alignment);
  if (how.byte_strides) {
    const Shape& strides = *how.byte_strides;
    require(strides.rank() == shape.rank(), "strides {} do not match shape {}", strides, shape);
    require(!is_block(dtype) || strides[-1] == info(dtype).bytes, "the blocks of a {} row must be adjacent", dtype);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      require(strides[axis] % alignment == 0, "byte strides {} are not multiples of {}", strides, alignment);
      checked_product(strides[axis], shape[axis]);
    }
    tensor.byte_strides_ = strides;
  }
  tensor.storage_ = std::make_shared<Storage>(device);
  tensor.storage_->data = static_cast<std::byte*>(data);
  tensor.storage_->owner = how.owner;
  tensor.storage_->read_only = how.read_only;
  return tensor;
}

Tensor Tensor::number(Scalar value) {
  const auto bits = std::make_shared<int64_t>(value.is_real() ? std::bit_cast<int64_t>(value.real()) : value.integer());
  const DType dtype = value.is_real() ? DType::f64 : value.dtype();
  Tensor tensor = borrow(bits.get(), {}, dtype, Device::cpu(), {.owner = bits, .read_only = true});
  tensor.storage_->number = value;
  return tensor;
}

std::optional<Scalar> Tensor::as_number() const { return storage_ != nullptr ? storage_->number : std::nullopt; }

size_t Tensor::bytes() const { return elements() / info(dtype_).values * info(dtype_).bytes; }

Device Tensor::device() const {
  require(storage_ != nullptr, "the tensor has no memory");
  return storage_->device;
}

bool Tensor::is_contiguous() const {
  if (packed_) return false;
  if (elements() == 0) return true;
  int64_t step = info(dtype_).bytes;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    const int64_t extent = shape_[axis] / (axis == rank() - 1 ? info(dtype_).values : 1);
    if (extent != 1 && byte_strides_[axis] != step) return false;
    step *= extent;
  }
  return true;
}

bool Tensor::is_read_only() const { return storage_ != nullptr && storage_->read_only; }

void* Tensor::data() const {
  return storage_ != nullptr && storage_->data != nullptr ? storage_->data + offset_ : nullptr;
}

int Tensor::checked_axis(int64_t axis) const {
  require(axis >= -rank() && axis < rank(), "axis {} is out of range for shape {}", axis, shape_);
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

unsigned Tensor::checked_axes(const std::optional<Shape>& axes) const {
  if (!axes) return (1U << rank()) - 1;
  unsigned chosen = 0;
  for (const int64_t axis : *axes) {
    require((chosen >> checked_axis(axis) & 1) == 0, "axis {} names an axis twice", *axes);
    chosen |= 1U << checked_axis(axis);
  }
  return chosen;
}

}  // namespace frit
