// Between C's handles and values and the C++ ones. Generated entry points use this.
#pragma once

#include "core/dispatch.hpp"
#include "core/fail.hpp"
#include "frit/runtime.h"

struct frit_tensor {
  frit::Tensor tensor;
};
struct frit_stream {
  frit::Stream stream;
};
struct frit_plan {
  frit::Plan plan;
};
struct frit_graph {
  frit::Graph graph;
};

namespace frit::c {

/// Keeps the exception now being handled for `frit_last_error`.
frit_status record_exception() noexcept;

template <class Body>
frit_status guarded(const Body& body) noexcept {
  try {
    body();
    return FRIT_OK;
  } catch (...) {
    return record_exception();
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorKind::value, "{} is NULL", name);
  return *pointer;
}

inline Tensor from_c(const frit_tensor* tensor) { return tensor != nullptr ? tensor->tensor : Tensor(); }
inline Scalar from_c(frit_scalar value) { return value.is_integer ? Scalar(value.integer) : Scalar(value.real); }
inline int64_t from_c(int64_t value) { return value; }
inline double from_c(double value) { return value; }
Shape from_c(frit_ints values);
std::vector<int64_t> pairs_from_c(frit_ints values);
std::vector<Tensor> from_c(frit_tensors tensors);
DType dtype_from_c(frit_dtype dtype);

template <class T>
auto optional_from_c(const T* value) {
  return value != nullptr ? std::optional(from_c(*value)) : std::nullopt;
}

/// Plans a call for C, where the caller supplies every output.
void make_plan(const Schema& schema, void* arguments, size_t* workspace_bytes, frit_plan** plan);

}  // namespace frit::c
