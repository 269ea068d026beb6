// Operators as data: what the generator knows of each, and calls by name.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "frit/plan.hpp"
#include "frit/scalar.hpp"

namespace frit {

class Check;
class PlanBuilder;

/// What a field holds. The first three are a `Tensor`; `updated` is an input that the operator writes to.
/// `inputs` is a `std::vector` of tensors, `ints` a `Shape`, and `pairs` a `std::vector` of integers.
// clang-format off
enum class FieldKind : uint8_t {
  input, updated, output, inputs, boolean, integer, real, scalar, ints, pairs, dtype, device, choice,
};
// clang-format on

struct Field {
  std::string_view name;
  FieldKind kind;
  /// An optional tensor may be left undefined. An optional attribute is held in a `std::optional`.
  bool optional;
  /// The field's address inside the operator's argument struct.
  void* (*locate)(void* arguments);
  /// A tensor's dtype is one of `dtypes`, or equals that of the field numbered `same_dtype_as`.
  DTypeSet dtypes{};
  int same_dtype_as = -1;
  /// One bit for each field that this output may be identical to, or that this updated input may overlap at all.
  uint32_t may_alias = 0;
  std::span<const std::string_view> choices{};
  /// An input that may be a `Tensor::number`.
  bool takes_number = false;
  /// An attribute's default as text, or empty if it has none.
  std::string_view usual{};

  bool is_required() const { return !optional && usual.empty(); }
  bool is_tensor() const { return kind <= FieldKind::output; }
};

struct Schema {
  std::string_view name;
  std::string_view doc;
  /// Inputs, then attributes, then outputs.
  std::span<const Field> fields;
  /// The field whose dtype decides whether a backend has a kernel.
  int principal;
  /// A copy of `arguments`, or the defaults if that is null.
  std::shared_ptr<void> (*make)(const void* arguments);
  void (*infer)(void* arguments, Check& check);
  /// Null for a primitive.
  void (*decompose)(const void* arguments, PlanBuilder& plan);
};

/// Every operator, sorted by name.
FRIT_API std::span<const Schema* const> operators();
FRIT_API const Schema& find_operator(std::string_view name);

enum class Support : uint8_t { unsupported, decomposed, kernel };

/// How `device` runs the operator when its principal field has `dtype`. A kernel may still leave an unusual layout
/// to the decomposition.
FRIT_API Support support(const Schema& schema, Device device, DType dtype);

/// While set, this thread plans every operator that has a decomposition through it. Returns the earlier setting.
FRIT_API bool force_decompositions(bool forced);

/// The arguments of one operator, set by name.
class FRIT_API Call {
 public:
  explicit Call(const Schema& schema) : schema_(&schema), arguments_(schema.make(nullptr)) {}
  explicit Call(std::string_view name) : Call(find_operator(name)) {}

  /// `T` is the field's type: Tensor, bool, int64_t, double, Scalar, Shape, DType, Device, std::string or a vector.
  template <class T>
  Call& set(const Field& field, T value) {
    void* slot = locate(field, kind_of<T>());
    if (field.optional && !field.is_tensor()) {
      *static_cast<std::optional<T>*>(slot) = std::move(value);
    } else {
      *static_cast<T*>(slot) = std::move(value);
    }
    return *this;
  }
  template <class T>
  Call& set(std::string_view name, T value) {
    return set(field(name), std::move(value));
  }

  /// Takes the value, and so the default, from an optional integer.
  Call& clear(const Field& field);

  /// Both allocate the outputs that were not set.
  void run();
  Plan plan();

  const Schema& schema() const { return *schema_; }
  const Field& field(std::string_view name) const;
  const Tensor& tensor(const Field& field) const { return *static_cast<Tensor*>(locate(field, FieldKind::input)); }
  const Tensor& tensor(std::string_view name) const { return tensor(field(name)); }

 private:
  template <class T>
  static constexpr FieldKind kind_of() {
    if constexpr (std::is_same_v<T, Tensor>)
      return FieldKind::input;
    else if constexpr (std::is_same_v<T, std::vector<Tensor>>)
      return FieldKind::inputs;
    else if constexpr (std::is_same_v<T, std::vector<int64_t>>)
      return FieldKind::pairs;
    else if constexpr (std::is_same_v<T, bool>)
      return FieldKind::boolean;
    else if constexpr (std::is_same_v<T, int64_t>)
      return FieldKind::integer;
    else if constexpr (std::is_same_v<T, double>)
      return FieldKind::real;
    else if constexpr (std::is_same_v<T, Scalar>)
      return FieldKind::scalar;
    else if constexpr (std::is_same_v<T, Shape>)
      return FieldKind::ints;
    else if constexpr (std::is_same_v<T, DType>)
      return FieldKind::dtype;
    else if constexpr (std::is_same_v<T, Device>)
      return FieldKind::device;
    else {
      static_assert(std::is_same_v<T, std::string>, "no field has this type");
      return FieldKind::choice;
    }
  }
  void* locate(const Field& field, FieldKind kind) const;

  const Schema* schema_;
  std::shared_ptr<void> arguments_;
};

}  // namespace frit
