#include "core/storage.hpp"

#include "core/backend.hpp"
#include "core/integers.hpp"
#include "core/stream_state.hpp"

namespace frit {

std::shared_ptr<Storage> Storage::allocate(Device device, size_t bytes) {
  auto storage = std::make_shared<Storage>(device);
  storage->home_order = Stream::current(device).state().order;
  const Pool::Block block = device.runtime().pool().take(bytes, storage->home_order);
  storage->data = block.data;
  storage->pooled_bytes = block.bytes;
  return storage;
}

Storage::~Storage() {
  if (pooled_bytes == 0) return;
  Pool& pool = device.runtime().pool();
  // Constants are weights: nobody will ask for that size again soon.
  if (read_only || used_elsewhere) {
    pool.discard({data, pooled_bytes});
  } else {
    pool.give_back({data, pooled_bytes}, home_order);
  }
}

Tensor TensorAccess::describe_packed(const Shape& shape, DType dtype, Device device) {
  Tensor tensor = Tensor::describe(shape, dtype);
  tensor.byte_strides_[0] = device.runtime().packed_row_bytes(dtype, shape[1]);
  tensor.packed_ = true;
  return tensor;
}

size_t TensorAccess::footprint(const Tensor& tensor) {
  if (!tensor.packed_) return tensor.bytes();
  return checked_product(round_up(tensor.size(0), kPanelRows), tensor.byte_strides_[0]);
}

Extent extent_of(const Tensor& tensor) {
  if (tensor.elements() == 0) return {};
  const auto start = reinterpret_cast<intptr_t>(tensor.data());
  if (tensor.is_packed()) return {start, start + static_cast<intptr_t>(TensorAccess::footprint(tensor))};
  const DTypeInfo& type = info(tensor.dtype());
  Extent extent{start, start + type.bytes};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t steps = tensor.shape()[axis] / (axis == tensor.rank() - 1 ? type.values : 1) - 1;
    const int64_t reach = steps * tensor.byte_strides()[axis];
    (reach < 0 ? extent.first : extent.last) += reach;
  }
  return extent;
}

}  // namespace frit
