// Bringing any view into the layout that a kernel or a decomposition wants. Each of these gives a view where it can,
// and otherwise goes through the workspace. An absent optional tensor stays absent.
#pragma once

#include "core/dispatch/plan_builder.hpp"

namespace frit::ops {

/// Copies, and converts to the dtype of `to`.
FRIT_API void copy_into(PlanBuilder& plan, const Tensor& from, const Tensor& to);
FRIT_API Tensor as_dtype(PlanBuilder& plan, const Tensor& x, DType dtype);
inline Tensor widened(PlanBuilder& plan, const Tensor& x) { return as_dtype(plan, x, DType::f32); }
/// Booleans as 0 and 1, whatever their bytes, so that their bits sort as they do. Any other `x` as it is.
FRIT_API Tensor sortable(PlanBuilder& plan, const Tensor& x);
FRIT_API Tensor reshaped(PlanBuilder& plan, const Tensor& x, const Shape& shape);

/// For judging alignment. A temporary has no address yet, but the workspace is aligned, so its offset serves.
inline uintptr_t address_bits(const Tensor& x) {
  return reinterpret_cast<uintptr_t>(TensorAccess::storage(x)->data) + TensorAccess::offset(x);
}

/// Whether the last axis is dense, and each of its runs starts at a multiple of `alignment` bytes.
FRIT_API bool has_dense_rows(const Tensor& x, int alignment = 1);
/// `x` with dense rows. A copy pads them to the alignment.
FRIT_API Tensor dense_rows(PlanBuilder& plan, const Tensor& x, int alignment = 1);
FRIT_API Tensor contiguous(PlanBuilder& plan, const Tensor& x);

/// [the product of the axes before `axis`, its extent, the product of those after it]
FRIT_API Shape around(const Tensor& x, int axis);
/// [the product of all axes but the last, the last]
FRIT_API Shape row_shape(const Tensor& x);
/// `x` as a matrix of `row_shape` with dense rows.
FRIT_API Tensor input_rows(PlanBuilder& plan, const Tensor& x, int alignment = 1);

/// For kernels: somewhere to write `y` in `shape` with dense rows. A temporary is copied to `y` after the kernel.
FRIT_API Tensor output_as(PlanBuilder& plan, const Tensor& y, const Shape& shape, int alignment = 1);
/// The same, for a kernel that takes any strides.
FRIT_API Tensor output_reshaped(PlanBuilder& plan, const Tensor& y, const Shape& shape);
inline Tensor output_rows(PlanBuilder& plan, const Tensor& y, int alignment = 1) {
  return output_as(plan, y, row_shape(y), alignment);
}

}  // namespace frit::ops
