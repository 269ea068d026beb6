#pragma once

#include <functional>

#include "core/fail.hpp"
#include "frit/schema.hpp"

namespace frit {

class Negotiation;

inline Tensor& tensor_at(const Field& field, void* arguments) { return *static_cast<Tensor*>(field.locate(arguments)); }

/// What a shape rule works with. It knows each argument's name from its address, so messages need no labels.
class FRIT_API Check {
 public:
  /// Gives memory to an output that the caller did not supply.
  using Allocator = std::function<void(Tensor& described)>;

  Check(const Schema& schema, void* arguments, Device device, const Allocator& allocate, Negotiation& negotiation)
      : schema_(schema), arguments_(arguments), device_(device), allocate_(allocate), negotiation_(negotiation) {}

  /// Checks presence, dtypes and choices as the declaration gives them, then applies the shape rule.
  void run();

  /// These pass an absent optional tensor.
  void shape(const Tensor& argument, const Shape& expected, std::string_view reason) const;
  void rank(const Tensor& argument, int expected, std::string_view axes) const;
  void min_rank(const Tensor& argument, int least, std::string_view axes) const;
  void broadcasts(const Tensor& argument, const Shape& to) const;

  /// States an output's shape. Its dtype must be named unless the declaration leaves only one.
  void output(Tensor& argument, const Shape& shape) const;
  void output(Tensor& argument, const Shape& shape, DType dtype) const;
  void output(Tensor& argument, Tensor described) const;
  /// The dtype asked for, else that of the caller's output, else the usual one.
  void output(Tensor& argument, const Shape& shape, std::optional<DType> asked, DType usual) const {
    output(argument, shape, asked.value_or(argument ? argument.dtype() : usual));
  }

  enum class Promotion : uint8_t {
    none,  ///< the dtypes are as declared
    same,  ///< the operands that take numbers meet in their `result_type`
    real,  ///< likewise, but integers and booleans go on to f64
  };
  /// The shared rule of elementwise operators: the output has the shape that all inputs broadcast to.
  void broadcast_inputs(Promotion promotion) const;

  std::string_view name_of(const Tensor& argument) const { return field_of(argument).name; }
  Device device() const { return device_; }
  Negotiation& negotiation() const { return negotiation_; }

 private:
  const Field& field_of(const Tensor& argument) const;
  Tensor& tensor(const Field& field) const { return tensor_at(field, arguments_); }
  void check_dtype(const Field& field, DType dtype) const;
  void check_choice(const Field& field) const;
  void check_list(const Field& field) const;
  /// That of the tensor, or of the first in the list, that `same_dtype_as` names.
  DType leading_dtype(const Field& field) const;
  DType promoted_dtype(bool numbers_must_fit) const;

  const Schema& schema_;
  void* arguments_;
  Device device_;
  const Allocator& allocate_;
  Negotiation& negotiation_;
};

/// The tensor that a field holds, or its list of them. Any other field holds none.
FRIT_API std::span<const Tensor> tensors_of(const Field& field, const void* arguments);

/// The dtype of a result that is a real number even when the input is not.
constexpr DType real_type(DType dtype) { return is_float(dtype) ? dtype : DType::f64; }

/// The shape that both broadcast to, by NumPy's rule.
FRIT_API std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace frit
