// Operators as data: what the generator knows of each, and calls by name.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "frit/group.hpp"
#include "frit/plan.hpp"
#include "frit/scalar.hpp"

namespace frit {

class Check;
class PlanBuilder;

/// What a field holds. The first three are a `Tensor`; `updated` is an input that the operator writes to.
/// `inputs` is a `std::vector` of tensors, `ints` a `Shape`, and `pairs` a `std::vector` of integers.
// clang-format off
enum class FieldKind : uint8_t {
  input, updated, output, inputs, boolean, integer, real, scalar, ints, pairs, dtype, device, choice, group,
};
// clang-format on

struct Field {
  std::string_view name;
  FieldKind kind;
  /// An optional tensor may be left undefined. An optional attribute is held in a `std::optional`.
  bool optional;
  /// The field's place in the operator's argument struct.
  size_t offset;
  /// A tensor's dtype is one of `dtypes`, or equals that of the field numbered `same_dtype_as`. A list that names
  /// itself there has one dtype throughout.
  DTypeSet dtypes{};
  int same_dtype_as = -1;
  /// One bit for each field that this output may be identical to, or that this updated input may overlap at all.
  uint32_t may_alias = 0;
  std::span<const std::string_view> choices{};
  /// An input that may be a `Tensor::number`.
  bool takes_number = false;
  /// An attribute's default as text, or empty if it has none.
  std::string_view usual{};
  /// Whether the C++ and Python functions take it by position.
  bool positional = false;
  /// The version of the operator that added it.
  int since = 1;
  /// The version from which it may be left without a value, if it is optional.
  int optional_since = 1;

  void* locate(void* arguments) const { return static_cast<std::byte*>(arguments) + offset; }
  bool is_required() const { return !optional && usual.empty(); }
  bool is_tensor() const { return kind <= FieldKind::output; }
};

struct Schema {
  std::string_view name;
  std::string_view doc{};
  /// Inputs, then attributes, then outputs. An operator that a tailored build leaves out has only its name.
  std::span<const Field> fields{};
  /// The field whose dtype decides whether a backend has a kernel.
  int principal = 0;
  /// A copy of `arguments`, or the defaults if that is null.
  std::shared_ptr<void> (*make)(const Schema& schema, const void* arguments) = nullptr;
  void (*infer)(const Schema& schema, void* arguments, Check& check) = nullptr;
  /// Null for a primitive.
  void (*decompose)(const Schema& schema, const void* arguments, PlanBuilder& plan) = nullptr;
  std::string_view family{};
  /// "public", "inner" or "custom": how much of its C interface is generated.
  std::string_view c_api{};
  /// The operators that its decomposition and its kernels plan, with spaces between them.
  std::string_view uses{};
  /// Every rank of its groups calls it. Its first group is by default the world, and any other this process alone.
  bool communicates = false;
  /// The package that brought it, or "frit".
  std::string_view vendor = "frit";
};

/// Every operator, frit's own and those of the loaded packages, sorted by name.
FRIT_API std::span<const Schema* const> operators();
/// A name such as "acme.swish" is that vendor's, even if frit has since gained a `swish`.
FRIT_API const Schema& find_operator(std::string_view name);
/// JSON that describes every operator, or those of one vendor. It loads the backends, but needs no device.
FRIT_API std::string describe_operators(std::string_view vendor = {});

enum class Support : uint8_t { unsupported, decomposed, kernel };

/// How `device` runs the operator when its principal field has `dtype`. A kernel may still leave an unusual layout
/// to the decomposition.
FRIT_API Support support(const Schema& schema, Device device, DType dtype);

/// While set, this thread plans every operator that has a decomposition through it. Returns the earlier setting.
FRIT_API bool force_decompositions(bool forced);

/// The arguments of one operator, set by name.
class FRIT_API Call {
 public:
  explicit Call(const Schema& schema) : schema_(&schema), arguments_(schema.make(schema, nullptr)) {}
  explicit Call(std::string_view name) : Call(find_operator(name)) {}

  /// `T` is the field's type: Tensor, bool, int64_t, double, Scalar, Shape, DType, Device, Group, std::string or a
  /// vector.
  template <class T>
  Call& set(const Field& field, T value) {
    void* slot = locate(field, kind_of<T>());
    if (field.optional && !field.is_tensor()) {
      *static_cast<std::optional<T>*>(slot) = std::move(value);
    } else {
      *static_cast<T*>(slot) = std::move(value);
    }
    given_ |= 1U << (&field - schema_->fields.data());
    return *this;
  }
  template <class T>
  Call& set(std::string_view name, T value) {
    return set(field(name), std::move(value));
  }

  template <class T>
  Call& set(std::string_view name, std::optional<T> value) {
    return value ? set(name, std::move(*value)) : clear(field(name));
  }

  /// Takes the value, and so any default, from an optional field.
  Call& clear(const Field& field);

  /// Both allocate the outputs that were not set.
  void run();
  Plan plan();
  /// Checks the arguments, whose tensors need no memory, and describes the outputs that were not set.
  void infer();
  /// In place of those three, when an argument could not be set: the other ranks of its groups get this error.
  void withdraw(const std::exception& reason) noexcept;

  const Schema& schema() const { return *schema_; }
  const Field& field(std::string_view name) const;
  const Tensor& tensor(const Field& field) const { return *static_cast<Tensor*>(locate(field, FieldKind::input)); }
  const Tensor& tensor(std::string_view name) const { return tensor(field(name)); }
  /// Moves a tensor out, and leaves its field unset.
  Tensor take(const Field& field) { return std::exchange(*static_cast<Tensor*>(locate(field, FieldKind::input)), {}); }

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
    else if constexpr (std::is_same_v<T, Group>)
      return FieldKind::group;
    else {
      static_assert(std::is_same_v<T, std::string>, "no field has this type");
      return FieldKind::choice;
    }
  }
  void* locate(const Field& field, FieldKind kind) const;
  void* complete_arguments() const;

  const Schema* schema_;
  std::shared_ptr<void> arguments_;
  /// One bit for each field that has been set.
  uint32_t given_ = 0;
};

}  // namespace frit
