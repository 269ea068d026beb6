#include "kernels/projection.hpp"

#include "args/linear.hpp"
#include "core/runtime/backend.hpp"

namespace frit::kernels {
namespace {

// A tailored build may have none of these operators.

[[maybe_unused]] Projection as_projection(const ops::Linear& op) {
  return {.x = op.x, .matrices = {{op.weight, op.bias, op.y}}};
}

[[maybe_unused]] Projection as_projection(const ops::LinearAdd& op) {
  return {
      .x = op.x, .matrices = {{op.weight, op.bias, op.y}}, .epilogue = Epilogue::add_residual, .residual = op.residual};
}

[[maybe_unused]] Projection as_projection(const ops::NormLinear& op) {
  return {op.x, op.norm_weight, op.eps, {{op.weight, {}, op.y}}};
}

[[maybe_unused]] Projection as_projection(const ops::NormGateUp& op) {
  return {.x = op.x,
          .norm_weight = op.norm_weight,
          .eps = op.eps,
          .matrices = {{op.gate_weight, {}, op.y}, {op.up_weight}},
          .epilogue = Epilogue::gate,
          .activation = GatedActivation::called(op.activation, op.limit)};
}

[[maybe_unused]] Projection as_projection(const ops::NormQkvRope& op) {
  return {.x = op.x,
          .norm_weight = op.norm_weight,
          .eps = op.eps,
          .matrices = {{op.q_weight, op.q_bias, op.q}, {op.k_weight, op.k_bias}, {op.v_weight, op.v_bias}},
          .epilogue = Epilogue::rope_and_cache,
          .attention = op};
}

template <class... Ops>
void enter_projections(KernelTable& table, ProjectionPlanner planner) {
  const auto enter = [&]<class Op>(const Op* /*type*/) {
    if constexpr (Op::is_built) {
      table[&Op::schema] = {kWeights, [planner](const void* op, PlanBuilder& plan) {
                              Projection call = as_projection(*static_cast<const Op*>(op));
                              call.precision = precision_called(static_cast<const Op*>(op)->precision);
                              return (call.tokens() > 0 || !call.attention) && planner(call, plan);
                            }};
    }
  };
  (enter(static_cast<const Ops*>(nullptr)), ...);
}

}  // namespace

Precision precision_called(std::string_view name) {
  return name == "low" ? Precision::low : name == "high" ? Precision::high : Precision::usual;
}

GatedActivation GatedActivation::called(std::string_view name, double limit) {
  constexpr std::array kNames{"silu", "gelu", "gelu_tanh", "clamped_swiglu"};
  return {static_cast<Activation>(std::ranges::find(kNames, name) - kNames.begin()), static_cast<float>(limit)};
}

Projection Projection::with_separate_norm(PlanBuilder& plan) const {
  Projection rest = *this;
  if (norm_weight) rest.x = ops::normalised_input(plan, x, std::exchange(rest.norm_weight, {}), eps);
  return rest;
}

Projection Projection::with_separate_rope(PlanBuilder& plan) const {
  Projection products = *this;
  products.epilogue = Epilogue::store;
  products.matrices[0].y = ops::query_buffer(plan, *attention);
  for (Matrix& matrix : std::span(products.matrices).subspan(1)) {
    matrix.y = plan.temporary(x.shape().with(-1, matrix.weight.size(0)), DType::f32);
  }
  return products;
}

void Projection::finish_rope_and_cache(PlanBuilder& plan) const {
  ops::rotate_and_store(plan, *attention, matrices[0].y, matrices[1].y, matrices[2].y);
}

ProjectionRegistration::ProjectionRegistration(KernelTable& table, ProjectionPlanner planner) {
  enter_projections<ops::Linear, ops::LinearAdd, ops::NormLinear, ops::NormGateUp, ops::NormQkvRope>(table, planner);
}

}  // namespace frit::kernels
