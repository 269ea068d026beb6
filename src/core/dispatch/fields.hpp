// The value of a field, whatever its type, and as C passes it.
#pragma once

#include <deque>

#include "core/c_api/bridge.hpp"
#include "frit/operators.h"

namespace frit {

/// Calls `body` with the `std::type_identity` of what the field holds in an argument struct.
template <class Body>
auto with_field_type(const Field& field, const Body& body) {
  const auto attribute = [&]<class T>(std::type_identity<T> plain) {
    return field.optional ? body(std::type_identity<std::optional<T>>()) : body(plain);
  };
  switch (field.kind) {
    case FieldKind::inputs: return body(std::type_identity<std::vector<Tensor>>());
    case FieldKind::boolean: return attribute(std::type_identity<bool>());
    case FieldKind::integer: return attribute(std::type_identity<int64_t>());
    case FieldKind::real: return attribute(std::type_identity<double>());
    case FieldKind::scalar: return attribute(std::type_identity<Scalar>());
    case FieldKind::ints: return attribute(std::type_identity<Shape>());
    case FieldKind::pairs: return attribute(std::type_identity<std::vector<int64_t>>());
    case FieldKind::dtype: return attribute(std::type_identity<DType>());
    case FieldKind::device: return body(std::type_identity<std::optional<Device>>());
    case FieldKind::group: return body(std::type_identity<std::optional<Group>>());
    case FieldKind::choice: return body(std::type_identity<std::string>());
    default: return body(std::type_identity<Tensor>());
  }
}

/// As a declaration writes it.
std::string_view kind_name(FieldKind kind);

/// Sets one field of an argument struct.
void set_field(const Field& field, void* arguments, const frit_argument& given);
/// The operator's argument struct. What is not given has its default.
std::shared_ptr<void> arguments_from_c(const Schema& schema, std::span<const frit_argument> given);
/// The caller asks for every output of the operator, or for none.
void check_output_count(const Schema& schema, frit_tensor** outputs, size_t count);
/// Makes a handle for each of the first `count` outputs.
void give_outputs(const Schema& schema, void* arguments, frit_tensor** outputs, size_t count);

/// Every field of an argument struct, which outlives this.
class ArgumentsForC {
 public:
  ArgumentsForC(const Schema& schema, const void* arguments);

  const frit_argument* data() const { return list_.data(); }
  size_t size() const { return list_.size(); }

 private:
  template <class T>
  frit_argument convert(const char* name, const T& value);

  std::deque<frit_tensor> tensors_;
  std::deque<frit_group> groups_;
  std::deque<std::vector<const frit_tensor*>> lists_;
  std::vector<frit_argument> list_;
};

}  // namespace frit
