// Between C's handles and values and the C++ ones. Generated entry points use this.
#pragma once

#include <cstring>

#include "core/dispatch/dispatch.hpp"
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
struct frit_group {
  frit::Group group;
};

namespace frit::c {

/// These keep a message, or that of the exception now being handled, for `frit_last_error`.
frit_status record(const char* message, frit_status status) noexcept;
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

/// Sets `*result` to what `make` returns, or to NULL if that fails.
template <class T, class Make>
frit_status made(T** result, const char* name, const Make& make) noexcept {
  return guarded([&] {
    required(result, name) = nullptr;
    if constexpr (std::is_pointer_v<decltype(make())>) {
      *result = make();
    } else {
      *result = new T{make()};  // NOLINT(bugprone-unhandled-exception-at-new): `guarded` handles it
    }
  });
}

template <class T>
std::span<const T> span_of(const T* values, size_t count, const char* name) {
  require(values != nullptr || count == 0, "{} is NULL, but its length is {}", name, count);
  return {values, count};
}
auto span_of(const auto& list) { return span_of(list.values, list.count, "a list"); }

inline const Tensor& tensor_of(const frit_tensor* tensor) { return required(tensor, "tensor").tensor; }
inline std::string_view text_of(const char* text, const char* name) { return &required(text, name); }

/// For `frit_free`. A zero byte follows the copy.
void* copy_for_c(const void* data, size_t bytes);
inline char* to_c(std::string_view text) { return static_cast<char*>(copy_for_c(text.data(), text.size())); }
inline frit_ints to_c(const Shape& values) { return {values.begin(), static_cast<size_t>(values.rank())}; }

/// The caller's struct of options, as far as its `struct_size` reaches. The rest is zero, which is each default.
template <class Options>
Options options_from_c(const Options* given) {
  Options options{};
  if (given == nullptr) return options;
  require(given->struct_size >= sizeof given->struct_size, "the options' struct_size is {}: set it to their sizeof",
          given->struct_size);
  const auto* bytes = reinterpret_cast<const char*>(given);
  const size_t known = std::min(given->struct_size, sizeof options);
  require(std::all_of(bytes + known, bytes + given->struct_size, [](char byte) { return byte == 0; }),
          "the options set something that frit {} does not have", version());
  std::memcpy(&options, given, known);
  return options;
}

inline Tensor from_c(const frit_tensor* tensor) { return tensor != nullptr ? tensor->tensor : Tensor(); }
inline Scalar from_c(frit_scalar value) { return value.is_integer ? Scalar(value.integer) : Scalar(value.real); }
inline bool from_c(bool value) { return value; }
inline int64_t from_c(int64_t value) { return value; }
inline double from_c(double value) { return value; }
inline std::optional<Group> from_c(const frit_group* group) {
  return group != nullptr ? std::optional(group->group) : std::nullopt;
}
Shape from_c(frit_ints values);
std::vector<int64_t> pairs_from_c(frit_ints values);
std::vector<Tensor> from_c(frit_tensors tensors);
DType dtype_from_c(frit_dtype dtype);
Device device_from_c(const char* id);
/// The stream, which must be on `device`, or the current one there.
Stream stream_from_c(const frit_stream* stream, Device device);

template <class T>
auto optional_from_c(const T* value) {
  return value != nullptr ? std::optional(from_c(*value)) : std::nullopt;
}

/// Plans a call for C, where the caller supplies every output.
void make_plan(const Schema& schema, void* arguments, size_t* workspace_bytes, frit_plan** plan);

}  // namespace frit::c
