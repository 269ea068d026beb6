// Between an operator's generated struct and the named arguments of C.
#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <span>

#include "frit/extension/tensor.hpp"

namespace frit::extension {

struct Signature {
  const char* name;
  int version;
  size_t outputs;
  /// One bit for each field that came after version 1.
  uint32_t later;
};

namespace bridge {

inline bool has_dtypes(const Tensor& x, uint64_t bits) { return !x || (bits >> static_cast<int>(x.dtype()) & 1) != 0; }
inline bool has_dtypes(const std::vector<Tensor>& list, uint64_t bits) {
  return std::all_of(list.begin(), list.end(), [bits](const Tensor& x) { return has_dtypes(x, bits); });
}

template <class T>
void read(const frit_argument& given, T& value) {
  value = T();
  if (given.kind == FRIT_ARGUMENT_NONE) return;
  if constexpr (requires { value.emplace(); }) {
    read(given, value.emplace());
  } else if constexpr (std::is_same_v<T, Tensor>) {
    value = Tensor::made_by(host->tensor_share, given.value.tensor);
  } else if constexpr (std::is_same_v<T, std::vector<Tensor>>) {
    for (const frit_tensor* each : std::span(given.value.tensors.values, given.value.tensors.count)) {
      value.push_back(Tensor::made_by(host->tensor_share, each));
    }
  } else if constexpr (std::is_same_v<T, Shape>) {
    value = from_c(given.value.ints);
  } else if constexpr (std::is_same_v<T, DType>) {
    value = static_cast<DType>(given.value.dtype);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = given.value.text;
  } else if constexpr (std::is_same_v<T, Group>) {
    value.handle = given.value.group;
  } else {
    value = given.value.scalar.is_integer ? T(given.value.scalar.integer) : T(given.value.scalar.real);
  }
}

/// By name, because a later frit may have added fields to its own operators.
template <class Op>
Op read_all(const frit_argument* arguments, size_t count) {
  Op op;
  Op::visit(op, [&](std::string_view name, auto& value) {
    for (const frit_argument& given : std::span(arguments, count)) {
      if (name == given.name) read(given, value);
    }
  });
  return op;
}

/// Collects the fields that it is shown, which outlive it.
class Arguments {
 public:
  template <class T>
  void operator()(const char* name, const T& value) {
    if constexpr (requires { value.has_value(); }) {
      if (value) {
        (*this)(name, *value);
      } else {
        list.push_back(frit_no_argument(name));
      }
    } else if constexpr (std::is_same_v<T, Tensor>) {
      list.push_back(frit_tensor_argument(name, value.handle()));
    } else if constexpr (std::is_same_v<T, std::vector<Tensor>>) {
      std::vector<const frit_tensor*>& handles = handles_.emplace_back();
      for (const Tensor& each : value) handles.push_back(each.handle());
      list.push_back(frit_tensors_argument(name, {handles.data(), handles.size()}));
    } else if constexpr (std::is_same_v<T, Shape>) {
      list.push_back(frit_ints_argument(name, to_c(value)));
    } else if constexpr (std::is_same_v<T, DType>) {
      list.push_back(frit_dtype_argument(name, static_cast<frit_dtype>(value)));
    } else if constexpr (std::is_same_v<T, std::string>) {
      list.push_back(frit_text_argument(name, value.c_str()));
    } else if constexpr (std::is_same_v<T, Group>) {
      list.push_back(frit_group_argument(name, value.handle));
    } else {
      list.push_back(frit_scalar_argument(name, to_c(Scalar(value))));
    }
  }

  /// Drops the later fields that have their defaults, so that an earlier frit takes the call.
  template <class Op>
  void drop_unused() {
    const Op defaults;
    Arguments usual;
    Op::visit(defaults, usual);
    for (size_t i = list.size(); i-- > 0;) {
      if ((Op::schema.later >> i & 1) != 0 && frit_same_value(&list[i], &usual.list[i]))
        list.erase(list.begin() + static_cast<ptrdiff_t>(i));
    }
  }

  std::vector<frit_argument> list;

 private:
  std::deque<std::vector<const frit_tensor*>> handles_;
};

}  // namespace bridge
}  // namespace frit::extension
