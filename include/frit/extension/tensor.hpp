// Tensors and errors, as a package sees them.
#pragma once

#include <functional>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "frit/error.hpp"
#include "frit/package.h"
#include "frit/scalar.hpp"

namespace frit::extension {

using frit::DType, frit::Error, frit::ErrorKind, frit::Scalar;
using Shape = std::vector<int64_t>;
/// An id, such as "cuda:0".
using Device = std::string;

/// A value error unless `condition` holds. frit puts the operator's name in front.
inline void require(bool condition, const std::string& message) {
  if (!condition) throw Error(ErrorKind::value, message);
}

namespace bridge {

inline const frit_host* host = nullptr;

inline void rethrow(frit_status status) {
  if (status != FRIT_OK) throw Error(static_cast<ErrorKind>(status), host->last_error());
}

/// No exception may cross into frit, which another compiler may have built.
template <class Body>
frit_status guarded(const Body& body) noexcept {
  try {
    body();
    return FRIT_OK;
  } catch (const Error& error) {
    return host->fail(error.what(), static_cast<frit_status>(error.kind()));
  } catch (const std::exception& error) {
    return host->fail(error.what(), FRIT_ERROR_RUNTIME);
  } catch (...) {
    return host->fail("its package threw an exception", FRIT_ERROR_RUNTIME);
  }
}

inline frit_ints to_c(const Shape& values) { return {values.data(), values.size()}; }
inline Shape from_c(frit_ints values) { return {values.values, values.values + values.count}; }
inline frit_scalar to_c(Scalar value) { return {!value.is_real(), value.integer(), value.real()}; }

}  // namespace bridge

/// It is valid while the rule or the planner runs that was given it.
struct Group {
  int rank() const { return bridge::host->group_rank(handle); }
  int size() const { return bridge::host->group_size(handle); }

  const frit_group* handle = nullptr;
};

/// A strided view of memory on the plan's device. A default one stands for "none".
class Tensor {
 public:
  Tensor() = default;
  /// Owns the handle that `function` makes of the arguments.
  template <class Function, class... Arguments>
  static Tensor made_by(Function function, Arguments... arguments) {
    frit_tensor* handle = nullptr;
    bridge::rethrow(function(arguments..., &handle));
    return Tensor(handle);
  }
  explicit Tensor(frit_tensor* owned)
      : handle_(owned, bridge::host->tensor_destroy), shape_(bridge::from_c(bridge::host->tensor_shape(owned))) {}
  /// For an operand that takes a number.
  static Tensor number(Scalar value) { return made_by(bridge::host->tensor_number, bridge::to_c(value)); }

  explicit operator bool() const { return handle_ != nullptr; }
  const frit_tensor* handle() const { return handle_.get(); }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size(int64_t axis) const { return shape_[checked_axis(axis)]; }
  int64_t elements() const { return std::accumulate(shape_.begin(), shape_.end(), int64_t{1}, std::multiplies()); }
  DType dtype() const { return *this ? static_cast<DType>(bridge::host->tensor_dtype(handle())) : DType::f32; }
  /// In elements.
  int64_t stride(int64_t axis) const {
    return bridge::host->tensor_byte_strides(handle()).values[checked_axis(axis)] / info(dtype()).bytes;
  }
  bool is_contiguous() const {
    int64_t step = 1;
    for (int axis = rank() - 1; axis >= 0; --axis) {
      if (size(axis) > 1 && stride(axis) != step) return false;
      step *= size(axis) / (axis == rank() - 1 ? info(dtype()).values : 1);
    }
    return true;
  }
  /// `axis` counted from the start.
  int checked_axis(int64_t axis) const {
    if (axis >= -rank() && axis < rank()) return static_cast<int>(axis < 0 ? axis + rank() : axis);
    throw Error(ErrorKind::value,
                "axis " + std::to_string(axis) + " is out of range for rank " + std::to_string(rank()));
  }

  // Views. A reshape that would take a copy is an error.

  Tensor slice(int axis, int64_t start, int64_t stop, int64_t step = 1) const {
    return made_by(bridge::host->tensor_slice, handle(), axis, start, stop, step);
  }
  Tensor permute_dims(const Shape& axes) const { return viewed(bridge::host->tensor_permute_dims, axes); }
  Tensor broadcast_to(const Shape& shape) const { return viewed(bridge::host->tensor_broadcast_to, shape); }
  Tensor reshape(const Shape& shape) const { return viewed(bridge::host->tensor_reshape, shape); }
  Tensor swap_axes(int first, int second) const {
    Shape axes(rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::swap(axes[checked_axis(first)], axes[checked_axis(second)]);
    return permute_dims(axes);
  }

 private:
  Tensor viewed(decltype(frit_host::tensor_reshape) function, const Shape& values) const {
    return made_by(function, handle(), bridge::to_c(values));
  }

  std::shared_ptr<frit_tensor> handle_;
  Shape shape_;
};

}  // namespace frit::extension
