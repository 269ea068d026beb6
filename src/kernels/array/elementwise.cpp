#include "kernels/array/elementwise.hpp"

#include "args/ops/astype.hpp"
#include "core/dispatch/registry.hpp"
#include "core/tensor/promotion.hpp"
#include "kernels/array/chain.hpp"
#include "kernels/array/comparisons.hpp"
#include "kernels/formats/number.hpp"

namespace frit::kernels {
namespace {

DType common_type_of_inputs(Operands operands) {
  CommonType common;
  for (int k = 1; k < operands.size(); ++k) common.add(operands[k]);
  return common.dtype();
}

/// A test of an integer that the tensors' dtype cannot hold goes on in a wider one.
DType compared_in(Operands operands) {
  DType dtype = common_type_of_inputs(operands);
  for (int k = 1; k < operands.size(); ++k) {
    const Scalar* number = TensorAccess::number(operands[k]);
    if (number != nullptr && !number->fits(dtype)) dtype = result_type(dtype, number->dtype());
  }
  return dtype;
}

/// A quicker function with the same meaning, or the one that a boolean needs.
Function simplified(Function function, Operands operands) {
  if (function == Function::bitwise_invert && operands[0].dtype() == DType::boolean) return Function::logical_not;
  const std::optional<Scalar> power = function == Function::pow ? operands[2].as_number() : std::nullopt;
  return !power ? function : power->real() == 2 ? Function::square : power->real() == 0.5 ? Function::sqrt : function;
}

void plan_function(Function function, Operands operands, MapPlanner planner, PlanBuilder& plan) {
  if (describes_steps()) describe_map(function, operands, planner, plan);
  planner(Map(function, operands), plan);
}

/// False if an optional input is absent.
bool plan_call(const Schema& schema, const void* arguments, int function, MapPlanner planner, PlanBuilder& plan) {
  const auto locate = [arguments](const Field& field) { return field.locate(const_cast<void*>(arguments)); };
  Operands operands(*static_cast<const Tensor*>(locate(schema.fields.back())));
  for (const Field& field : schema.fields.first(schema.fields.size() - 1)) {
    const void* value = locate(field);
    if (field.kind == FieldKind::choice) {
      const auto chosen =
          std::find(field.choices.begin(), field.choices.end(), *static_cast<const std::string*>(value));
      function += static_cast<int>(chosen - field.choices.begin());
    } else if (const Tensor& input = *static_cast<const Tensor*>(value)) {
      operands.push_back(input);
    } else {
      return false;
    }
  }
  if (plan_mixed_comparison(static_cast<Function>(function), operands, planner, plan)) return true;
  plan_function(simplified(static_cast<Function>(function), operands), operands, planner, plan);
  return true;
}

}  // namespace

MapForm::MapForm(Function chosen, Operands operands)
    : function(chosen), dtype(operands[0].dtype()), walk(Walk::in_memory_order(operands)) {
  if (traits(function).is_predicate) dtype = compared_in(operands);
  if (function == Function::identity && !operands[1].as_number()) dtype = operands[1].dtype();
  for (int k = 0; k < count(); ++k) {
    const Scalar* number = TensorAccess::number(operands[k]);
    dtypes[k] = number != nullptr ? dtype : operands[k].dtype();
    if (number != nullptr) numbers[k] = element_bits(*number, dtype);
  }
  if (is_copy()) dtype = dtypes[0] = dtypes[1] = bits_of(dtype);
}

Map::Places Map::places() const {
  Places places;
  for (int k = 0; k < count(); ++k) places[k] = TensorAccess::place_of(operands[k]);
  return places;
}

ElementwiseRegistration::ElementwiseRegistration(KernelTable& table, MapPlanner planner) {
  for (int function = 0; function < kFunctions; ++function) {
    const std::string_view name = ops::kFunctions[function].name;
    if (name.empty()) continue;
    const Schema* schema = find_built_in(name);
    table[schema] = {kStorable, [=](const void* arguments, PlanBuilder& plan) {
                       return plan_call(*schema, arguments, function, planner, plan);
                     }};
  }
  enter_kernel<ops::Astype>(table, kStorable, [=](const ops::Astype& op, PlanBuilder& plan) {
    plan_function(Function::identity, {op.y, op.x}, planner, plan);
    return true;
  });
}

}  // namespace frit::kernels
