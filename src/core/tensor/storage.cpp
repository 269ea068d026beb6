#include "core/tensor/storage.hpp"

#include "core/graph/recording.hpp"
#include "core/integers.hpp"
#include "core/runtime/backend.hpp"
#include "core/runtime/stream_state.hpp"

namespace frit {

std::shared_ptr<Storage> Storage::allocate(Device device, size_t bytes) {
  auto storage = std::make_shared<Storage>(device);
  const StreamState& stream = current_stream(device).state();
  storage->home_order = stream.order;
  const Pool::Block block = device.runtime().pool().take(bytes, storage->home_order);
  storage->data = block.data;
  storage->pooled_bytes = block.bytes;
  if (Recording* recording = Recording::of(stream)) recording->track(storage, bytes);
  return storage;
}

Storage::~Storage() {
  // The owner of borrowed memory knows nothing of frit's streams, and may reuse it at once.
  if (owner != nullptr) device.runtime().wait_until_idle();
  if (pooled_bytes == 0) return;
  Pool& pool = device.runtime().pool();
  // Constants are weights: nobody will ask for that size again soon.
  if (read_only) {
    pool.discard({data, pooled_bytes});
  } else {
    pool.give_back({data, pooled_bytes}, used_elsewhere ? Pool::kSeveralStreams : home_order);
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

namespace {

/// Axes whose stride is a multiple of `period` are left out, if that is given.
Extent extent_of(const Tensor& tensor, const void* data, int64_t period) {
  if (tensor.elements() == 0) return {};
  const auto start = reinterpret_cast<intptr_t>(data);
  if (tensor.is_packed()) return {start, start + static_cast<intptr_t>(TensorAccess::footprint(tensor))};
  const DTypeInfo& type = info(tensor.dtype());
  Extent extent{start, start + type.bytes};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (period != 0 && tensor.byte_strides()[axis] % period == 0) continue;
    const int64_t steps = tensor.shape()[axis] / (axis == tensor.rank() - 1 ? type.values : 1) - 1;
    const int64_t reach = steps * tensor.byte_strides()[axis];
    (reach < 0 ? extent.first : extent.last) += reach;
  }
  return extent;
}

}  // namespace

Extent extent_at(const Tensor& tensor, const void* start) { return extent_of(tensor, start, 0); }

void require_dtype(Device device, DType dtype) {
  if (dtype != DType::f64 || device.runtime().info().has_f64) return;
  fail(ErrorKind::type, "{} ({}) has no f64, which its driver does not offer: use f32", device.id(), device.name());
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (!extent_at(a, a.data()).meets(extent_at(b, b.data()))) return false;
  if (a.is_packed() || b.is_packed()) return true;
  // They are apart if, for some stride, they keep to different parts of each stretch of that length.
  return std::none_of(a.byte_strides().begin(), a.byte_strides().end(), [&](int64_t stride) {
    const int64_t period = std::abs(stride);
    if (period == 0) return false;
    const Extent part_a = extent_of(a, a.data(), period);
    const Extent part_b = extent_of(b, b.data(), period);
    const int64_t gap = ((part_b.first - part_a.first) % period + period) % period;
    return gap >= part_a.last - part_a.first && gap + part_b.last - part_b.first <= period;
  });
}

}  // namespace frit
