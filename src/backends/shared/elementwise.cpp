#include "shared/elementwise.hpp"

#include "args/activation.hpp"
#include "args/elementwise.hpp"

namespace frit::shared {
namespace {

Map describe(const Schema& schema, const void* arguments, Function function) {
  Map map{function, {}};
  int inputs = 0;
  for (const Field& field : schema.fields) {
    if (!field.is_tensor()) continue;
    const auto& tensor = *static_cast<const Tensor*>(field.locate(const_cast<void*>(arguments)));
    map.operands[field.kind == FieldKind::output ? 0 : ++inputs] = tensor;
  }
  return map;
}

/// An operator with an `approximate` attribute has a second function.
template <class Op>
void enter(KernelTable& table, MapPlanner planner, Function exact, Function approximate = {}) {
  const auto plan = [=](const void* arguments, PlanBuilder& builder) {
    Function function = exact;
    if constexpr (requires { Op::approximate; }) {
      if (static_cast<const Op*>(arguments)->approximate != "none") function = approximate;
    }
    planner(describe(Op::schema, arguments, function), builder);
    return true;
  };
  table[&Op::schema] = {kFloats, plan};
}

}  // namespace

ElementwiseRegistration::ElementwiseRegistration(KernelTable& table, MapPlanner planner) {
  enter<ops::Add>(table, planner, Function::add);
  enter<ops::Subtract>(table, planner, Function::subtract);
  enter<ops::Multiply>(table, planner, Function::multiply);
  enter<ops::Divide>(table, planner, Function::divide);
  enter<ops::Pow>(table, planner, Function::pow);
  enter<ops::Maximum>(table, planner, Function::maximum);
  enter<ops::Less>(table, planner, Function::less);
  enter<ops::Where>(table, planner, Function::where);
  enter<ops::Exp>(table, planner, Function::exp);
  enter<ops::Tanh>(table, planner, Function::tanh);
  enter<ops::Erf>(table, planner, Function::erf);
  enter<ops::Rsqrt>(table, planner, Function::rsqrt);
  enter<ops::Sin>(table, planner, Function::sin);
  enter<ops::Cos>(table, planner, Function::cos);
  enter<ops::Sigmoid>(table, planner, Function::sigmoid);
  enter<ops::SiluMul>(table, planner, Function::silu_mul);
  enter<ops::AddRelu>(table, planner, Function::add_relu);
  enter<ops::Gelu>(table, planner, Function::gelu, Function::gelu_tanh);
  enter<ops::BiasGelu>(table, planner, Function::bias_gelu, Function::bias_gelu_tanh);
}

}  // namespace frit::shared
