#include "shared/elementwise.hpp"

#include "args/movement.hpp"
#include "shared/number.hpp"

namespace frit::shared {
namespace {

/// A comparison with an integer that the tensors' dtype cannot hold goes on in a wider one.
DType compared_in(std::span<const Tensor> inputs) {
  DType dtype = result_type(inputs);
  for (const Tensor& input : inputs) {
    const std::optional<Scalar> number = input.as_number();
    if (number && !number->fits(dtype)) dtype = result_type(dtype, number->dtype());
  }
  return dtype;
}

/// A quicker function with the same meaning, or the one that a boolean needs.
Function simplified(Function function, const std::array<Tensor, kMaxOperands>& operands) {
  if (function == Function::bitwise_invert && operands[0].dtype() == DType::boolean) return Function::logical_not;
  const std::optional<Scalar> power = function == Function::pow ? operands[2].as_number() : std::nullopt;
  return !power ? function : power->real() == 2 ? Function::square : power->real() == 0.5 ? Function::sqrt : function;
}

/// False if an optional input is absent.
bool plan_call(const Schema& schema, const void* arguments, int function, MapPlanner planner, PlanBuilder& plan) {
  std::array<Tensor, kMaxOperands> operands;
  int inputs = 0;
  for (const Field& field : schema.fields) {
    const void* value = field.locate(const_cast<void*>(arguments));
    if (field.kind == FieldKind::choice) {
      const auto chosen =
          std::find(field.choices.begin(), field.choices.end(), *static_cast<const std::string*>(value));
      function += static_cast<int>(chosen - field.choices.begin());
    } else if (!(operands[field.kind == FieldKind::output ? 0 : ++inputs] = *static_cast<const Tensor*>(value))) {
      return false;
    }
  }
  const Function chosen = simplified(static_cast<Function>(function), operands);
  planner(Map(chosen, std::move(operands)), plan);
  return true;
}

}  // namespace

Map::Map(Function chosen, std::array<Tensor, kMaxOperands> tensors)
    : function(chosen), operands(std::move(tensors)), dtype(operands[0].dtype()) {
  const auto used = std::span(operands).first(count());
  if (traits(function).is_predicate) dtype = compared_in(used.subspan(1));
  if (function == Function::identity && !operands[1].as_number()) dtype = operands[1].dtype();
  for (int k = 0; k < count(); ++k) {
    const std::optional<Scalar> number = operands[k].as_number();
    dtypes[k] = number ? dtype : operands[k].dtype();
    // Where only f64 was wide enough, it would round 2^63 - 1 up to the number 2^63.
    const bool beyond = number && traits(function).is_predicate && !number->fits(result_type(used.subspan(1)));
    if (number) numbers[k] = element_bits(beyond && is_float(dtype) ? 2 * number->real() : *number, dtype);
  }
  if (is_copy()) dtype = dtypes[0] = dtypes[1] = bits_of(dtype);
  walk = Walk::in_memory_order(used);
}

ElementwiseRegistration::ElementwiseRegistration(KernelTable& table, MapPlanner planner) {
  for (int function = 0; function < kFunctions; ++function) {
    const std::string_view name = ops::kFunctions[function].name;
    if (name.empty()) continue;
    const Schema* schema = &find_operator(name);
    table[schema] = {kElements, [=](const void* arguments, PlanBuilder& plan) {
                       return plan_call(*schema, arguments, function, planner, plan);
                     }};
  }
  enter_kernel<ops::Astype>(table, kElements, [=](const ops::Astype& op, PlanBuilder& plan) {
    planner(Map(Function::identity, {op.y, op.x}), plan);
    return true;
  });
}

}  // namespace frit::shared
