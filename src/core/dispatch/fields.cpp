#include "core/dispatch/fields.hpp"

#include "core/dispatch/check.hpp"

namespace frit {
namespace {

template <class T>
constexpr bool kIsOptional = false;
template <class T>
constexpr bool kIsOptional<std::optional<T>> = true;

bool leaves_default(const frit_argument& given) {
  return (given.kind == FRIT_ARGUMENT_TENSOR && given.value.tensor == nullptr) ||
         (given.kind == FRIT_ARGUMENT_TEXT && given.value.text == nullptr) ||
         (given.kind == FRIT_ARGUMENT_GROUP && given.value.group == nullptr) ||
         (given.kind == FRIT_ARGUMENT_DTYPE && given.value.dtype == FRIT_DTYPE_DEFAULT);
}

/// Nothing if the argument is of another kind.
template <class T>
std::optional<T> value_of(const frit_argument& given) {
  const auto& value = given.value;
  const bool is_integer = given.kind == FRIT_ARGUMENT_SCALAR && value.scalar.is_integer;
  if constexpr (std::is_same_v<T, Tensor>) {
    if (given.kind == FRIT_ARGUMENT_TENSOR) return c::from_c(value.tensor);
  } else if constexpr (std::is_same_v<T, std::vector<Tensor>>) {
    if (given.kind == FRIT_ARGUMENT_TENSORS) return c::from_c(value.tensors);
  } else if constexpr (std::is_integral_v<T>) {
    if (is_integer && static_cast<T>(value.scalar.integer) == value.scalar.integer) return value.scalar.integer;
  } else if constexpr (std::is_same_v<T, double>) {
    if (given.kind == FRIT_ARGUMENT_SCALAR) return c::from_c(value.scalar).real();
  } else if constexpr (std::is_same_v<T, Scalar>) {
    if (given.kind == FRIT_ARGUMENT_SCALAR) return c::from_c(value.scalar);
  } else if constexpr (std::is_same_v<T, Shape>) {
    if (given.kind == FRIT_ARGUMENT_INTS || is_integer)
      return is_integer ? Shape{value.scalar.integer} : c::from_c(value.ints);
  } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
    if (given.kind == FRIT_ARGUMENT_INTS) return c::pairs_from_c(value.ints);
  } else if constexpr (std::is_same_v<T, DType>) {
    if (given.kind == FRIT_ARGUMENT_DTYPE) return c::dtype_from_c(value.dtype);
  } else if constexpr (std::is_same_v<T, Group>) {
    if (given.kind == FRIT_ARGUMENT_GROUP) return value.group->group;
  } else {
    if (given.kind == FRIT_ARGUMENT_TEXT) return T(value.text);
  }
  return std::nullopt;
}

template <class T>
T checked_value(const Field& field, const frit_argument& given) {
  if constexpr (kIsOptional<T>) {
    return checked_value<typename T::value_type>(field, given);
  } else {
    std::optional<T> value = with_subject(field.name, [&] { return value_of<T>(given); });
    if (!value) fail(ErrorKind::type, "{} is given a value of another type than {}", field.name, kind_name(field.kind));
    return std::move(*value);
  }
}

std::span<const Field> outputs_of(const Schema& schema) {
  const auto is_output = [](const Field& field) { return field.kind == FieldKind::output; };
  return {std::find_if(schema.fields.begin(), schema.fields.end(), is_output), schema.fields.end()};
}

}  // namespace

std::string_view kind_name(FieldKind kind) {
  constexpr std::array kNames{"tensor", "tensor", "tensor", "tensors", "bool",   "int",    "float",
                              "scalar", "ints",   "pairs",  "dtype",   "device", "choice", "group"};
  return kNames[static_cast<size_t>(kind)];
}

void set_field(const Field& field, void* arguments, const frit_argument& given) {
  if (leaves_default(given)) return;
  require(given.kind != FRIT_ARGUMENT_NONE || field.optional, "{} is not optional", field.name);
  with_field_type(field, [&]<class T>(std::type_identity<T>) {
    *static_cast<T*>(field.locate(arguments)) = given.kind == FRIT_ARGUMENT_NONE ? T() : checked_value<T>(field, given);
  });
}

std::shared_ptr<void> arguments_from_c(const Schema& schema, std::span<const frit_argument> given) {
  std::shared_ptr<void> arguments = schema.make(schema, nullptr);
  uint32_t named = 0;
  uint32_t valued = 0;
  for (const frit_argument& each : given) {
    const Field& field = find_field(schema, c::text_of(each.name, "an argument's name"));
    const uint32_t bit = 1U << (&field - schema.fields.data());
    require((named & bit) == 0, "{}: {} is given twice", schema.name, field.name);
    named |= bit;
    valued |= leaves_default(each) ? 0 : bit;
    with_subject(schema.name, [&] { set_field(field, arguments.get(), each); });
  }
  require_attributes(schema, valued);
  return arguments;
}

void check_output_count(const Schema& schema, frit_tensor** outputs, size_t count) {
  require(outputs != nullptr || count == 0, "{}: outputs is NULL", schema.name);
  require(count == 0 || count == outputs_of(schema).size(), "{}: output_count is {}, expected {}", schema.name, count,
          outputs_of(schema).size());
}

void give_outputs(const Schema& schema, void* arguments, frit_tensor** outputs, size_t count) {
  std::vector<std::unique_ptr<frit_tensor>> handles;
  for (const Field& field : outputs_of(schema).first(count)) {
    handles.push_back(std::make_unique<frit_tensor>(frit_tensor{tensor_at(field, arguments)}));
  }
  for (auto& handle : handles) *outputs++ = handle.release();
}

template <class T>
frit_argument ArgumentsForC::convert(const char* name, const T& value) {
  if constexpr (kIsOptional<T>) {
    return value ? convert(name, *value) : frit_no_argument(name);
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return value ? frit_tensor_argument(name, &tensors_.emplace_back(frit_tensor{value})) : frit_no_argument(name);
  } else if constexpr (std::is_same_v<T, std::vector<Tensor>>) {
    std::vector<const frit_tensor*>& list = lists_.emplace_back();
    for (const Tensor& each : value) list.push_back(&tensors_.emplace_back(frit_tensor{each}));
    return frit_tensors_argument(name, {list.data(), list.size()});
  } else if constexpr (std::is_convertible_v<T, Scalar>) {
    const Scalar number(value);
    require(number.dtype() != DType::u64, "{} is {}, more than a signed 64-bit integer holds", name, number.real());
    return number.is_real() ? frit_real_argument(name, number.real()) : frit_int_argument(name, number.integer());
  } else if constexpr (std::is_same_v<T, Shape>) {
    return frit_ints_argument(name, c::to_c(value));
  } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
    return frit_ints_argument(name, {value.data(), value.size()});
  } else if constexpr (std::is_same_v<T, DType>) {
    return frit_dtype_argument(name, static_cast<frit_dtype>(value));
  } else if constexpr (std::is_same_v<T, Device>) {
    return frit_text_argument(name, value.id().c_str());
  } else if constexpr (std::is_same_v<T, Group>) {
    return frit_group_argument(name, &groups_.emplace_back(frit_group{value}));
  } else {
    return frit_text_argument(name, value.c_str());
  }
}

ArgumentsForC::ArgumentsForC(const Schema& schema, const void* arguments) {
  for (const Field& field : schema.fields) {
    // A field's name views a whole C string.
    list_.push_back(with_field_type(field, [&]<class T>(std::type_identity<T>) {
      return convert(field.name.data(), *static_cast<const T*>(field.locate(const_cast<void*>(arguments))));
    }));
  }
}

}  // namespace frit
