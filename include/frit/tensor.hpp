#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "frit/device.hpp"
#include "frit/dtype.hpp"
#include "frit/scalar.hpp"
#include "frit/shape.hpp"

namespace frit {

struct Storage;

/// A strided view of memory on one device. Copies share the memory, and the last one frees it.
/// A default-constructed tensor stands for "none" wherever an argument is optional.
class FRIT_API Tensor {
 public:
  // A defaulted one makes `Tensor{}` clear its bytes twice.
  Tensor() noexcept {}

  /// Uninitialised, in row-major order.
  static Tensor empty(const Shape& shape, DType dtype, Device device = {});
  /// A copy of row-major host memory.
  static Tensor from_host(const void* data, const Shape& shape, DType dtype, Device device = {});
  template <class T>
  static Tensor from_vector(const std::vector<T>& values, Device device = {}) {
    return from_host(values.data(), {static_cast<int64_t>(values.size())}, dtype_of<T>(), device);
  }

  struct Borrowed {
    std::optional<Shape> byte_strides{};  ///< row-major if absent
    std::shared_ptr<const void> owner{};  ///< kept until the last view is gone
    bool read_only = false;
  };
  /// A view of memory that the caller owns. It must be aligned to the size of an element.
  static Tensor borrow(void* data, const Shape& shape, DType dtype, Device device, const Borrowed& how);

  /// A row-major shape and a dtype, with no memory behind them.
  static Tensor describe(const Shape& shape, DType dtype);

  /// A number, for an operand that takes one. It belongs to no device, and adopts the dtype of the other operands.
  /// Anywhere else it is a read-only CPU tensor of rank 0.
  static Tensor number(Scalar value);
  /// The value, if this is a view of a number.
  std::optional<Scalar> as_number() const;

  explicit operator bool() const { return defined_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  int64_t size(int axis) const { return shape_[checked_axis(axis)]; }
  int64_t elements() const { return shape_.elements(); }
  /// The size of a row-major copy.
  size_t bytes() const;
  DType dtype() const { return dtype_; }
  Device device() const;
  /// In a block format, the last axis steps from block to block.
  const Shape& byte_strides() const { return byte_strides_; }
  /// In elements.
  int64_t stride(int axis) const { return byte_strides_[checked_axis(axis)] / info(dtype_).bytes; }
  bool is_contiguous() const;
  bool is_read_only() const;
  /// Whether `pack` laid it out. Such a tensor only slices by rows, from a multiple of eight.
  bool is_packed() const { return packed_; }
  /// The first element's address on its device.
  void* data() const;
  /// `axis` counted from the start. An axis out of range is an error.
  int checked_axis(int64_t axis) const;
  /// One bit for each of `axes`, or for every axis. Naming one twice is an error.
  unsigned checked_axes(const std::optional<Shape>& axes) const;

  // Views, which share memory with this tensor.

  /// The elements `start`, `start + step`, ... before `stop`. A negative step walks down; -1 then stops after 0.
  Tensor slice(int axis, int64_t start, int64_t stop, int64_t step = 1) const;
  /// One entry of `axis`, which is dropped.
  Tensor select(int axis, int64_t index) const;
  Tensor permute_dims(const Shape& axes) const;
  Tensor swap_axes(int first, int second) const;
  /// Swaps the last two axes.
  Tensor matrix_transpose() const;
  /// Reverses the order along `axes`, or along every axis.
  Tensor flip(const std::optional<Shape>& axes = {}) const;
  /// Drops `axes`, each of which has an extent of 1.
  Tensor squeeze(const Shape& axes) const;
  Tensor expand_dims(int axis) const;
  Tensor broadcast_to(const Shape& shape) const;
  /// The same elements in another shape, or none if the strides cannot express it. One extent may be -1.
  Tensor try_reshape(const Shape& shape) const;
  /// The blocks of a block-format tensor, as rows of u8.
  Tensor block_bytes() const;

  // These return this very tensor when it already is what they ask for, and otherwise copy.

  Tensor reshape(const Shape& shape) const;
  Tensor contiguous() const;
  Tensor astype(DType dtype) const;
  Tensor to(Device device) const;

  /// Waits for the current stream and copies the elements, in row-major order, to the host.
  void read(void* host, size_t bytes) const;
  /// Overwrites the elements from row-major host memory, in the current stream's order.
  void write(const void* host, size_t bytes) const;
  /// The elements, converted to `T`.
  template <class T>
  std::vector<T> to_vector() const {
    std::vector<T> values(elements());
    astype(dtype_of<T>()).read(values.data(), values.size() * sizeof(T));
    return values;
  }

 private:
  friend struct TensorAccess;

  void require_plain(const char* action) const;

  std::shared_ptr<Storage> storage_;
  int64_t offset_ = 0;
  Shape shape_;
  Shape byte_strides_;
  DType dtype_ = DType::f32;
  bool defined_ = false;
  bool packed_ = false;
};

/// A tensor or a number.
struct Operand : Tensor {
  Operand() = default;
  Operand(Tensor tensor) : Tensor(std::move(tensor)) {}
  Operand(std::convertible_to<Scalar> auto value) : Tensor(number(value)) {}
};

/// The dtype that an elementwise operator brings these operands to. Absent ones do not count.
FRIT_API DType result_type(std::span<const Tensor> operands);

/// Whether two tensors may have a byte in common. Views that interleave along one axis are told apart.
FRIT_API bool may_overlap(const Tensor& a, const Tensor& b);

}  // namespace frit
