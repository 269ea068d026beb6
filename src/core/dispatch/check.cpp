#include "core/dispatch/check.hpp"

#include "core/tensor/promotion.hpp"
#include "core/tensor/storage.hpp"

namespace frit {

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) return std::nullopt;
    result[axis] = a[axis] == 1 ? b[axis] : a[axis];
  }
  return result;
}

std::span<const Tensor> tensors_of(const Field& field, const void* arguments) {
  if (field.kind > FieldKind::inputs) return {};
  const void* slot = field.locate(const_cast<void*>(arguments));
  if (field.kind == FieldKind::inputs) return *static_cast<const std::vector<Tensor>*>(slot);
  const auto* tensor = static_cast<const Tensor*>(slot);
  return {tensor, *tensor ? 1U : 0U};
}

void Check::run() {
  for (const Field& field : schema_.fields) {
    if (field.kind == FieldKind::choice) check_choice(field);
    if (field.kind == FieldKind::inputs) check_list(field);
    if (field.kind != FieldKind::input && field.kind != FieldKind::updated) continue;
    const Tensor& argument = tensor(field);
    require(argument || field.optional, "{} is required", field.name);
    // Where operands are promoted, it is the dtype that they meet in that must be a declared one.
    if (argument && (!field.takes_number || is_block(argument.dtype()))) check_dtype(field, argument.dtype());
  }
  schema_.infer(schema_, arguments_, *this);
}

void Check::check_list(const Field& field) const {
  require(!tensors_of(field, arguments_).empty(), "{} is empty, expected at least one tensor", field.name);
  for (const Tensor& each : tensors_of(field, arguments_)) {
    require(static_cast<bool>(each), "{} has an undefined tensor in it", field.name);
    check_dtype(field, each.dtype());
    if (field.same_dtype_as != &field - schema_.fields.data() || each.dtype() == leading_dtype(field)) continue;
    fail(ErrorKind::type, "{} has dtypes {} and {}, expected one", field.name, leading_dtype(field), each.dtype());
  }
}

DType Check::leading_dtype(const Field& field) const {
  const std::span<const Tensor> leaders = tensors_of(schema_.fields[field.same_dtype_as], arguments_);
  require(!leaders.empty(), "{} follows the dtype of a tensor that is absent", field.name);
  return leaders[0].dtype();
}

void Check::check_dtype(const Field& field, DType dtype) const {
  if (field.dtypes.contains(dtype)) return;
  DTypeSet allowed = field.dtypes;
  std::string reason;
  if (field.same_dtype_as >= 0 && &schema_.fields[field.same_dtype_as] != &field) {
    if (leading_dtype(field) == dtype) return;
    allowed = allowed | DTypeSet{leading_dtype(field)};
    reason = fmt::format(" ({} has dtype {})", schema_.fields[field.same_dtype_as].name, leading_dtype(field));
  }
  fail(ErrorKind::type, "{} has dtype {}, expected {}{}", field.name, dtype, allowed.str(), reason);
}

void Check::check_choice(const Field& field) const {
  const std::string& chosen = *static_cast<std::string*>(field.locate(arguments_));
  if (std::find(field.choices.begin(), field.choices.end(), chosen) != field.choices.end()) return;
  std::string known;
  for (const std::string_view choice : field.choices)
    known += fmt::format("{}'{}'", known.empty() ? "" : " or ", choice);
  fail(ErrorKind::value, "{} is '{}', expected {}", field.name, chosen, known);
}

const Field& Check::field_of(const Tensor& argument) const {
  for (const Field& field : schema_.fields) {
    if (field.locate(arguments_) == &argument) return field;
  }
  fail(ErrorKind::runtime, "the shape rule checks a tensor that is not an argument");
}

void Check::shape(const Tensor& argument, const Shape& expected, std::string_view reason) const {
  if (!argument || argument.shape() == expected) return;
  fail(ErrorKind::value, "{} has shape {}, expected {} ({})", name_of(argument), argument.shape(), expected, reason);
}

void Check::rank(const Tensor& argument, int expected, std::string_view axes) const {
  if (!argument || argument.rank() == expected) return;
  fail(ErrorKind::value, "{} has shape {}, expected {}", name_of(argument), argument.shape(), axes);
}

void Check::min_rank(const Tensor& argument, int least, std::string_view axes) const {
  rank(argument, std::max(least, argument.rank()), axes);
}

void Check::broadcasts(const Tensor& argument, const Shape& to) const {
  if (!argument || broadcast_shapes(argument.shape(), to) == to) return;
  fail(ErrorKind::value, "{} has shape {}, which does not broadcast to {}", name_of(argument), argument.shape(), to);
}

void Check::output(Tensor& argument, const Shape& shape) const {
  const Field& field = field_of(argument);
  if (field.same_dtype_as >= 0) return output(argument, shape, leading_dtype(field));
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (field.dtypes == DTypeSet{static_cast<DType>(i)}) return output(argument, shape, static_cast<DType>(i));
  }
  fail(ErrorKind::runtime, "its shape rule must state the dtype of {}, which may be {}", field.name,
       field.dtypes.str());
}

void Check::output(Tensor& argument, const Shape& shape, DType dtype) const {
  output(argument, Tensor::describe(shape, dtype));
}

void Check::output(Tensor& argument, Tensor described) const {
  const Field& field = field_of(argument);
  check_dtype(field, described.dtype());
  if (!argument) {
    allocate_(described);
    argument = std::move(described);
    return;
  }
  if (argument.dtype() != described.dtype()) {
    fail(ErrorKind::type, "output {} has dtype {}, expected {}", field.name, argument.dtype(), described.dtype());
  }
  require(argument.shape() == described.shape(), "output {} has shape {}, expected {}", field.name, argument.shape(),
          described.shape());
  require(argument.is_packed() == described.is_packed(), "output {} {} be a packed weight", field.name,
          described.is_packed() ? "must" : "cannot");
}

DType Check::promoted_dtype(bool numbers_must_fit) const {
  CommonType common;
  for (const Field& field : schema_.fields) {
    if (field.takes_number) common.add(tensor(field));
  }
  const DType dtype = common.dtype();
  const DTypeSet& allowed = schema_.fields[schema_.principal].dtypes;
  if (!allowed.contains(dtype)) fail(ErrorKind::type, "it is not defined for {}, only for {}", dtype, allowed.str());
  for (const Field& field : schema_.fields) {
    const Scalar* number = field.takes_number ? TensorAccess::number(tensor(field)) : nullptr;
    if (number != nullptr && numbers_must_fit) require_fit(*number, dtype);
  }
  return dtype;
}

void Check::broadcast_inputs(Promotion promotion) const {
  Shape joint;
  for (const Field& field : schema_.fields) {
    if (field.kind != FieldKind::input) continue;
    if (tensor(field).shape() == joint) continue;
    const std::optional<Shape> wider = broadcast_shapes(joint, tensor(field).shape());
    require(wider.has_value(), "{} has shape {}, which does not broadcast with {}", field.name, tensor(field).shape(),
            joint);
    joint = *wider;
  }
  const Field& result = schema_.fields.back();
  if (promotion == Promotion::none) return output(tensor(result), joint);
  const bool predicate = !result.dtypes.contains(DType::i64) && !result.dtypes.contains(DType::f64);
  const DType dtype = promoted_dtype(!predicate && promotion == Promotion::same);
  output(tensor(result), joint, predicate ? DType::boolean : promotion == Promotion::real ? real_type(dtype) : dtype);
}

}  // namespace frit
