// The memory behind tensors.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>

#include "frit/tensor.hpp"

namespace frit {

struct FRIT_API Storage {
  explicit Storage(Device owner_device) : device(owner_device) {}
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  /// Memory from the device's pool, ordered on the current stream.
  static std::shared_ptr<Storage> allocate(Device device, size_t bytes);

  void note_use(uint64_t stream_order) {
    if (stream_order != home_order) used_elsewhere.store(true, std::memory_order_relaxed);
  }

  Device device;
  std::byte* data = nullptr;
  /// The size of the pool's block, or 0 for borrowed memory.
  size_t pooled_bytes = 0;
  std::shared_ptr<const void> owner;
  /// The stream that allocated it may reuse it without waiting, unless another stream used it too.
  uint64_t home_order = 0;
  std::atomic<bool> used_elsewhere = false;
  bool read_only = false;
  /// Offsets count from the workspace, whose address is not known until the plan runs.
  bool in_workspace = false;
  /// Set if this holds a number, which goes to kernels by value.
  std::optional<Scalar> number;
};

/// Where a tensor starts. It is all that a step needs to keep of one whose layout it has worked out.
struct Place {
  std::shared_ptr<Storage> storage;
  int64_t offset = 0;
};

/// A packed weight interleaves the rows of each panel.
inline constexpr int kPanelRows = 8;

/// The parts of a tensor that only the library's own code touches.
struct FRIT_API TensorAccess {
  static Storage* storage(const Tensor& tensor) { return tensor.storage_.get(); }
  static int64_t offset(const Tensor& tensor) { return tensor.offset_; }
  static Place place_of(const Tensor& tensor) { return {tensor.storage_, tensor.offset_}; }
  /// The value, if the tensor is a view of a number, and otherwise null.
  static const Scalar* number(const Tensor& tensor) {
    return tensor.storage_ != nullptr && tensor.storage_->number ? &*tensor.storage_->number : nullptr;
  }
  /// Gives memory to a tensor that was only described.
  static void place(Tensor& tensor, std::shared_ptr<Storage> storage, int64_t offset = 0) {
    tensor.storage_ = std::move(storage);
    tensor.offset_ = offset;
  }
  /// Any view of the same memory, starting at the same element. The caller keeps it within bounds.
  static Tensor restrided(Tensor tensor, const Shape& shape, const Shape& byte_strides) {
    tensor.shape_ = shape;
    tensor.byte_strides_ = byte_strides;
    return tensor;
  }
  /// The first element's bytes, as the start of a view of u8.
  static Tensor bytes_of(Tensor tensor, const Shape& shape, const Shape& byte_strides) {
    tensor.dtype_ = DType::u8;
    tensor.packed_ = false;
    return restrided(std::move(tensor), shape, byte_strides);
  }
  /// A matrix in a block format, in the layout that `device` multiplies fastest.
  static Tensor describe_packed(const Shape& shape, DType dtype, Device device);
  /// The bytes that a described tensor needs.
  static size_t footprint(const Tensor& tensor);
};

/// Addresses, as [first, last).
struct Extent {
  intptr_t first = 0;
  intptr_t last = 0;

  bool meets(const Extent& other) const { return first < other.last && other.first < last; }
};

/// What a tensor's elements span, if its first is at `start`.
FRIT_API Extent extent_at(const Tensor& tensor, const void* start);

/// Refuses a dtype that the device cannot compute with.
void require_dtype(Device device, DType dtype);

}  // namespace frit
