// From tensors to the plain views that kernels take. An absent tensor gives a view that is false.
#pragma once

#include "core/runtime/backend.hpp"
#include "kernels/formats/element.hpp"

namespace frit::kernels {

inline Floats floats(const Run& run, const Tensor& x) { return {run.data(x), x.dtype()}; }
inline Rows rows(const Run& run, const Tensor& matrix) { return {floats(run, matrix), matrix ? matrix.stride(0) : 0}; }
inline Indices indices(const Run& run, const Tensor& x) { return {run.data(x), x.dtype() == DType::i64}; }
inline Faults faults(const Run& run) { return {run.queue.fault_word(), operator_tag(run.called)}; }

inline Seed bind_seed(const Run& run, std::optional<int64_t> given) {
  return given ? Seed{static_cast<uint64_t>(*given)} : run.queue.fresh_seed();
}

}  // namespace frit::kernels
